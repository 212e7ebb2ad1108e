"""Training and exporting."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from ohai.capi import handles, importing
from ohai.capi.arguments import read_content, read_path
from ohai.capi.boundary import Refusal, Status, export, read_string, required
from ohai.capi.building import build, check_model_type
from ohai.capi.model import Model
from ohai.capi.native import CData, ffi, lib, malloc_array, malloc_string, read_items
from ohai.capi.settings import TrainConfig
from ohai.capi.tensor_lists import read_tensors
from ohai.errors import InputError
from ohai.support.text import decode

if TYPE_CHECKING:
    from ohai.capi.instance import Instance
    from ohai.capi.training import TrainingInstance

_SCHEMES: dict[int, bool | str] = {lib.OH_AI_WEIGHT_QUANT: "weights", lib.OH_AI_FULL_QUANT: "full"}


@export
def OH_AI_TrainCfgCreate() -> int:
    return TrainConfig().handle


@export
def OH_AI_TrainCfgDestroy(variable: CData) -> None:
    handles.destroy(variable, TrainConfig)


@export
def OH_AI_TrainCfgGetLossName(handle: int, count: CData) -> CData:
    names = handles.get(handle, TrainConfig).loss_names
    required(count, "the place for the count")[0] = len(names)
    return malloc_array("char *", [malloc_string(name) for name in names])


@export
def OH_AI_TrainCfgSetLossName(handle: int, names: CData, count: int) -> None:
    config = handles.get(handle, TrainConfig)
    config.loss_names = _read_names(required(names, "the list of names"), count)


@export
def OH_AI_TrainCfgGetOptimizationLevel(handle: int) -> int:
    return handles.get(handle, TrainConfig).optimization_level


@export
def OH_AI_TrainCfgSetOptimizationLevel(handle: int, level: int) -> None:
    handles.get(handle, TrainConfig).optimization_level = level


@export
def OH_AI_TrainModelBuild(
    handle: int, data: CData, size: int, model_type: int, context: int, config: int
) -> None:
    _build(handle, read_content(data, size), model_type, context, config)


@export
def OH_AI_TrainModelBuildFromFile(
    handle: int, path: CData, model_type: int, context: int, config: int
) -> None:
    name = read_path(path)
    if os.path.isfile(_with_suffix(name)):  # That is where an export to this path went.
        name = _with_suffix(name)
    _build(handle, name, model_type, context, config)


@export
def OH_AI_RunStep(handle: int, before: CData, after: CData) -> None:
    with _turn(handle) as instance:
        instance.run(instance.inputs.tensors, instance.outputs.tensors, before, after)


@export
def OH_AI_ModelSetTrainMode(handle: int, training: bool) -> None:
    with _turn(handle, Status.UNINITIALIZED_OBJ) as instance:
        if training or instance.can_train:
            importing.call(lambda: _for_training(instance).set_training(training))


@export
def OH_AI_ModelGetTrainMode(handle: int) -> bool:
    instance = handles.get(handle, Model).built()
    return instance.can_train and _for_training(instance).engine.training


@export
def OH_AI_ModelSetLearningRate(handle: int, rate: float) -> None:
    with _turn(handle) as instance:
        _for_training(instance).engine.learning_rate = rate


@export
def OH_AI_ModelGetLearningRate(handle: int) -> float:
    instance = handles.get(handle, Model).built()
    return _for_training(instance).engine.learning_rate if instance.can_train else 0.0


@export
def OH_AI_ModelSetupVirtualBatch(
    handle: int, multiplier: int, rate: float, momentum: float
) -> None:
    with _turn(handle) as instance:
        trainer = _for_training(instance).engine
        importing.call(lambda: trainer.set_virtual_batch(multiplier, rate, momentum))


@export
def OH_AI_ModelGetWeights(handle: int) -> CData:
    listed = [tensor.handle for tensor in handles.get(handle, Model).built().weights]
    return len(listed), malloc_array("OH_AI_TensorHandle", listed) if listed else ffi.NULL


@export
def OH_AI_ModelUpdateWeights(handle: int, weights: CData) -> None:
    with _turn(handle) as instance:
        if weights.handle_num == 0:
            raise Refusal(Status.INPUT_PARAM_INVALID, "no weights were given")
        tensors = read_tensors(weights, "weight", Status.NULLPTR)
        importing.call(lambda: _for_training(instance).update_weights(tensors))


@export
def OH_AI_ExportModel(
    handle: int,
    model_type: int,
    path: CData,
    quantization: int,
    inference_only: bool,
    outputs: CData,
    count: int,
) -> None:
    name = _with_suffix(read_path(path, Status.PARAM_INVALID))
    content = _export(handle, model_type, quantization, inference_only, outputs, count)
    from ohai.train.export import save  # Loaded with the trainer.

    save(name, content)


@export
def OH_AI_ExportModelBuffer(
    handle: int,
    model_type: int,
    data: CData,
    size: CData,
    quantization: int,
    inference_only: bool,
    outputs: CData,
    count: int,
) -> None:
    place = ffi.cast("char **", required(data, "the place for the data", Status.PARAM_INVALID))
    place[0] = ffi.NULL
    required(size, "the place for the size", Status.PARAM_INVALID)
    content = _export(handle, model_type, quantization, inference_only, outputs, count)
    place[0], size[0] = malloc_array("char", content), len(content)


@export
def OH_AI_ExportWeightsCollaborateWithMicro(
    handle: int,
    model_type: int,
    path: CData,
    is_inference: bool,
    fp16: bool,
    changeable: CData,
    count: int,
) -> None:
    name = read_path(path, Status.PARAM_INVALID)
    names = [decode(name) for name in _read_names(changeable, count)]
    with _turn(handle, Status.ERROR) as instance:
        trainer = _for_training(instance).engine
        check_model_type(model_type)
        if not is_inference:
            raise Refusal(Status.NOT_SUPPORT, "only the weights for inference can be exported")
        importing.call(lambda: trainer.export_micro_weights(name, fp16=fp16, changeable=names))


def _export(
    handle: int, model_type: int, quantization: int, inference_only: bool, names: CData, count: int
) -> bytes:
    outputs = [decode(name) for name in _read_names(names, count)]
    quantize = _SCHEMES.get(quantization, False)
    with _turn(handle, Status.ERROR) as instance:
        write = _for_training(instance).engine.export_bytes
        check_model_type(model_type)
        return importing.call(
            lambda: write(inference_only=inference_only, quantize=quantize, outputs=outputs)
        )


@contextlib.contextmanager
def _turn(handle: int, status_if_unbuilt: int = Status.NULLPTR) -> Iterator[Instance]:
    model = handles.get(handle, Model, Status.PARAM_INVALID)
    with model.turn():
        yield model.built(status_if_unbuilt)


def _for_training(instance: Instance) -> TrainingInstance:
    if not instance.can_train:
        raise InputError("the model is for inference; build a training file with TrainModelBuild")
    return cast("TrainingInstance", instance)


def _build(
    handle: int, source: str | memoryview, model_type: int, context: int, config: int
) -> None:
    settings = handles.find(config, TrainConfig)
    loss_names = [decode(name) for name in (settings or TrainConfig).loss_names]
    build(handle, source, model_type, context, loss_names)
    if settings:
        settings.has_built = True


def _read_names(names: CData, count: int) -> tuple[bytes, ...]:
    if not count:
        return ()
    what = "the list of names"
    listed = enumerate(read_items(required(names, what, Status.PARAM_INVALID), count, what))
    return tuple(read_string(name, f"name {i}", Status.PARAM_INVALID) for i, name in listed)


def _with_suffix(path: str) -> str:
    """An empty path and a folder stay as they are, so that they fail."""
    return path if not path or path.endswith(".ms") or os.path.isdir(path) else path + ".ms"
