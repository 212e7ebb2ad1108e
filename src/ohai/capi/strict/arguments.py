"""Arguments that ohai refuses or ignores, and that a phone takes on trust."""

from __future__ import annotations

from ohai.capi import handles
from ohai.capi.boundary import forgive, note
from ohai.capi.misuse import Rule
from ohai.capi.native import CData, can_read, lib
from ohai.capi.strict.registry import before
from ohai.capi.tensor import NdkTensor

_PADDED_FORMATS = {
    getattr(lib, f"OH_AI_FORMAT_{name}"): name for name in ("NHWC4", "HW4", "NC4", "NC4HW4")
}


def _crashes_on(what: str, rule: Rule = "null-argument") -> None:
    note(rule, f"a phone would crash, because {what}")


@before("OH_AI_(TensorGetShape|ContextGetThreadAffinityCoreList|TrainCfgGetLossName)")
def getter_with_a_count(handle: int, count: CData) -> None:
    if count and handle not in handles.live:
        note("null-argument", "a phone would leave the count uninitialised, because the call fails")


@before("OH_AI_TensorGetShape")
def shape_without_a_rank(handle: int, rank: CData) -> None:
    if not rank and (tensor := handles.peek(handle, NdkTensor)):
        _crashes_on(f"the place for the rank of {tensor} is NULL")


@before("OH_AI_TensorSetFormat")
def format_that_is_more_than_a_label(handle: int, format: int) -> None:
    tensor = handles.peek(handle, NdkTensor)
    if tensor is None or format == tensor.state.format:
        return
    if format in _PADDED_FORMATS:
        forgive(
            "format", f"on a phone, {_PADDED_FORMATS[format]} would change the size of {tensor}"
        )
    elif tensor.belongs_to_model:
        forgive(
            "format", f"on a phone, another format for {tensor} could change the model's results"
        )


@before("OH_AI_Model(Predict|PredictWithConfig|Resize)")
def unreadable_inputs(handle: int, inputs: CData, *_: object) -> None:
    if inputs.handle_num and not can_read(inputs.handle_list, inputs.handle_num):
        _crashes_on("the list of inputs is NULL or cannot be read")


@before("OH_AI_ModelPredict(WithConfig)?")
def no_place_for_outputs(handle: int, inputs: CData, outputs: CData, *_: object) -> None:
    if not outputs:
        _crashes_on("the place for the outputs is NULL")


@before("OH_AI_ModelResize")
def bad_resize(handle: int, inputs: CData, shapes: CData, count: int) -> None:
    if can_read(inputs.handle_list, inputs.handle_num):
        for index in range(inputs.handle_num):
            if not inputs.handle_list[index]:
                _crashes_on(f"input {index} is NULL")
    for index in range(count if can_read(shapes, count) else 0):
        if shapes[index].shape_num > lib.OH_AI_MAX_SHAPE_NUM:
            _crashes_on(f"shape {index} has {shapes[index].shape_num} dimensions", "rank")


@before("OH_AI_ModelGetLearningRate")
def rate_of_no_model(handle: int) -> None:
    if not handle:
        note(
            "null-argument",
            "a phone would give an error code as the rate, because the model is NULL",
        )


@before("OH_AI_Export(Model|WeightsCollaborateWithMicro)")
def export_without_a_path(handle: int, model_type: int, path: CData, *_: object) -> None:
    if not path:
        _crashes_on("the path is NULL")


@before("OH_AI_ExportModelBuffer")
def export_without_a_place(handle: int, kind: int, data: CData, size: CData, *_: object) -> None:
    if not (data and size):
        _crashes_on("the place for the data or for its size is NULL")


@before("OH_AI_Export.*")
def export_without_names(*given: CData) -> None:
    names, count = given[-2:]
    if count and not names:
        _crashes_on(f"the list of {count} names is NULL")
