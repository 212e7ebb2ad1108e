"""Building, resizing and running models."""

from __future__ import annotations

from ohai.capi import handles, importing, memory
from ohai.capi.arguments import read_content, read_path, read_shapes
from ohai.capi.boundary import Refusal, Status, export, forgive, read_string, required
from ohai.capi.building import build
from ohai.capi.model import Model
from ohai.capi.native import CData, address_of, ffi
from ohai.capi.shortcut import Side
from ohai.capi.tensor_lists import read_tensors, supplied_outputs
from ohai.errors import InputError
from ohai.runtime.config_file import read_config_file
from ohai.support.text import decode, quoted


@export
def OH_AI_ModelCreate() -> int:
    return Model().handle


@export
def OH_AI_ModelDestroy(variable: CData) -> None:
    handles.destroy(variable, Model)
    memory.empty_free_lists()


@export
def OH_AI_ModelLoadConfig(handle: int, path: CData) -> None:
    model, name = handles.get(handle, Model), read_path(path)
    with model.turn():
        if model.instance:
            raise InputError("the model is already built; load the configuration first")
        model.config = read_config_file(name)


@export
def OH_AI_ModelBuild(handle: int, data: CData, size: int, model_type: int, context: int) -> None:
    build(handle, read_content(data, size), model_type, context)


@export
def OH_AI_ModelBuildFromFile(handle: int, path: CData, model_type: int, context: int) -> None:
    build(handle, read_path(path), model_type, context)


@export
def OH_AI_ModelGetInputs(handle: int) -> CData:
    inputs = handles.get(handle, Model).built().inputs
    inputs.mend()
    return inputs.array


@export
def OH_AI_ModelGetOutputs(handle: int) -> CData:
    outputs = handles.get(handle, Model).built().outputs
    outputs.mend()
    return outputs.array


@export
def OH_AI_ModelGetInputByTensorName(handle: int, name: CData) -> int:
    return _named(handles.get(handle, Model).built().inputs, name, "input")


@export
def OH_AI_ModelGetOutputByTensorName(handle: int, name: CData) -> int:
    return _named(handles.get(handle, Model).built().outputs, name, "output")


def _named(side: Side, name: CData, what: str) -> int:
    wanted = read_string(name, "the name")
    for tensor in side.tensors:
        if tensor.name == wanted:
            return tensor.handle
    names = ", ".join(quoted(decode(tensor.name)) for tensor in side.tensors)
    raise InputError(f"there is no {what} {quoted(decode(wanted))}; the model has {names}")


@export
def OH_AI_ModelResize(handle: int, inputs: CData, shape_infos: CData, count: int) -> None:
    model = handles.get(handle, Model)
    asked = read_shapes(shape_infos, count)
    with model.turn():
        instance = model.built()
        own = instance.inputs
        if not count == inputs.handle_num == len(own.tensors):
            raise Refusal(
                Status.INPUT_PARAM_INVALID,
                f"{inputs.handle_num} tensors and {count} shapes were given "
                f"for {len(own.tensors)} inputs",
            )
        if read_tensors(inputs, "input", Status.NULLPTR) != own.tensors:
            raise Refusal(Status.PARAM_INVALID, "the tensors must be the model's inputs, in order")
        if any(info.shape and not shape for shape, info in zip(asked, own.infos, strict=True)):
            forgive("rank", "a shape with no dimensions is taken to keep its input's shape")
        shapes = [shape or info.shape for shape, info in zip(asked, own.infos, strict=True)]
        importing.call(lambda: instance.resize(shapes))


@export
def OH_AI_ModelPredict(
    handle: int, inputs: CData, outputs: CData, before: CData, after: CData
) -> None:
    _predict(handles.get(handle, Model), inputs, outputs, before, after)


@export
def OH_AI_ModelPredictWithConfig(
    handle: int, inputs: CData, outputs: CData, config: CData, before: CData, after: CData
) -> None:
    text = decode(read_string(config, "the configuration", Status.PARAM_INVALID))
    if not text:
        raise Refusal(Status.PARAM_INVALID, "the configuration is empty; use OH_AI_ModelPredict")
    _predict(handles.get(handle, Model), inputs, outputs, before, after, text)


def _predict(
    model: Model,
    inputs: CData,
    outputs: CData,
    before: CData,
    after: CData,
    preprocessing: str | None = None,
) -> None:
    required(outputs, "the place for the outputs")
    with model.turn():
        # An unbuilt model takes no inputs, and a wrong count outranks its being unbuilt.
        instance = model.built(Status.ERROR if inputs.handle_num else Status.NULLPTR)
        if inputs.handle_num != len(instance.inputs.tensors):
            wanted = len(instance.inputs.tensors)
            raise InputError(f"{inputs.handle_num} inputs were given; the model takes {wanted}")
        tensors, own = read_tensors(inputs, "input", Status.ERROR), instance.outputs
        supplied = supplied_outputs(outputs, inputs, own)
        instance.run(tensors, supplied or own.tensors, before, after, preprocessing)
        if supplied is None:
            own.restore()
            outputs[0] = own.array if model.is_live else (0, ffi.NULL)


@export
def OH_AI_ModelCalcWorkspaceSize(handle: int) -> int:
    return handles.get(handle, Model).built().engine.workspace_size


@export
def OH_AI_ModelSetWorkspace(handle: int, workspace: CData, size: int) -> None:
    model = handles.get(handle, Model)
    with model.turn():
        if model.instance:
            model.instance.set_workspace(address_of(workspace), size)
        else:
            model.early_workspace = address_of(workspace), size


@export
def OH_AI_ModelRunStep(handle: int, before: CData, after: CData) -> None:
    raise Refusal(Status.NOT_SUPPORT, "use OH_AI_RunStep")


@export
def OH_AI_ModelExportWeight(handle: int, path: CData) -> None:
    raise Refusal(Status.NOT_SUPPORT, "use OH_AI_ExportModel")
