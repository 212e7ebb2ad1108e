"""What a run reads and where it writes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.capi import handles
from ohai.capi.boundary import forgive
from ohai.capi.model import Model
from ohai.capi.native import CData, can_read, front
from ohai.capi.shortcut import is_library_array
from ohai.capi.strict.buffers import GuardedBuffer, check_end, check_written
from ohai.capi.strict.lifetimes import check_release, destroyed_tensors
from ohai.capi.strict.registry import before
from ohai.capi.tensor import NdkTensor

if TYPE_CHECKING:
    from ohai.capi.instance import Instance

_kept_through_resize: weakref.WeakSet[NdkTensor] = weakref.WeakSet()
_ran_with_config: weakref.WeakSet[Instance] = weakref.WeakSet()


@before("OH_AI_TensorGetMutableData")
def new_buffer(handle: int) -> None:
    tensor = handles.peek(handle, NdkTensor)
    if tensor and tensor.has_size and not tensor.address and tensor.buffer is None:
        tensor.ensure_data()
        if isinstance(tensor.buffer, GuardedBuffer):
            tensor.buffer.mark_unwritten()


@before("OH_AI_Tensor(GetMutableData|SetData|SetUserData)")
def data_renewed(handle: int, *_: object) -> None:
    if tensor := handles.peek(handle, NdkTensor):
        _kept_through_resize.discard(tensor)


@before("OH_AI_ModelResize")
def data_lost_in_resize(handle: int, inputs: CData, shapes: CData, count: int) -> None:
    instance = _instance(handle)
    if instance and shapes and count == len(instance.inputs.tensors):
        check_release(instance.inputs.tensors)
        _kept_through_resize.update(instance.inputs.tensors)


@before("OH_AI_ModelPredict(WithConfig)?")
def prediction(handle: int, inputs: CData, outputs: CData, *_: object) -> None:
    if instance := _instance(handle):
        _check_tensors(_live_tensors(inputs), instance.outputs.tensors)
        if outputs:
            _check_outputs(outputs, instance.outputs.tensors)


@before("OH_AI_RunStep")
def training_step(handle: int, *_: object) -> None:
    if instance := _instance(handle):
        _check_tensors(instance.inputs.tensors, instance.outputs.tensors)


@before("OHAI_Manager(Run|Submit)")
def request(manager: int, model_id: int, inputs: CData, *_: object) -> None:
    _check_tensors(_live_tensors(inputs), ())


@before("OH_AI_ModelUpdateWeights")
def new_weights(handle: int, weights: CData) -> None:
    _check_tensors(_live_tensors(weights), ())


@before("OH_AI_ModelPredictWithConfig")
def run_with_config(handle: int, inputs: CData, outputs: CData, config: CData, *_: object) -> None:
    if config and config[0] != b"\0" and (instance := _instance(handle)):
        _ran_with_config.add(instance)


@before("OH_AI_ModelPredict")
def plain_run_after_config(handle: int, *_: object) -> None:
    if (instance := _instance(handle)) and instance in _ran_with_config:
        forgive(
            "stale-config",
            "a phone would still use the text that OH_AI_ModelPredictWithConfig was given",
        )


def _check_tensors(inputs: Sequence[NdkTensor], outputs: Sequence[NdkTensor]) -> None:
    for tensor in (*inputs, *outputs):
        check_end(tensor)
    for tensor in inputs:
        check_written(tensor)
        if tensor.address and tensor in _kept_through_resize:
            forgive(
                "data-after-resize",
                f"on a phone, OH_AI_ModelResize has freed the data of {tensor}; fill it again",
            )


def _check_outputs(outputs: CData, own: Sequence[NdkTensor]) -> None:
    """The run itself reports a list of the right length that holds something else."""
    listed = outputs.handle_list
    if outputs.handle_num == len(own) and listed:
        is_readable = can_read(listed, len(own)) and not front.is_below_caller(listed)
        for index in range(len(own) if is_readable else 0):
            if listed[index] in destroyed_tensors:
                forgive("dead-handle", f"output {index} is a tensor that was destroyed")
        for tensor in _live_tensors(outputs):
            check_end(tensor)
            if tensor not in own and not tensor.byte_size:
                forgive(
                    "sizeless-output",
                    f"{tensor} has no size, and a phone would not give it its result's",
                )
    elif outputs.handle_num and not is_library_array(listed):
        forgive(
            "uninitialised-outputs",
            "*outputs is uninitialised, and a phone may take it for a list; zero it first",
        )


def _instance(handle: int) -> Instance | None:
    model = handles.peek(handle, Model)
    return model.instance if model else None


def _live_tensors(array: CData) -> list[NdkTensor]:
    count = array.handle_num if can_read(array.handle_list, array.handle_num) else 0
    found = (handles.peek(array.handle_list[index], NdkTensor) for index in range(count))
    return [tensor for tensor in found if tensor]
