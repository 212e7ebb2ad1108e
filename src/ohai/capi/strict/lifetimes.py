"""Objects and memory that ohai keeps alive, and that a phone has freed or is going to."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterable

from ohai.capi import handles, memory
from ohai.capi.boundary import forgive
from ohai.capi.model import Model
from ohai.capi.native import CData, address_of
from ohai.capi.settings import Context, TrainConfig
from ohai.capi.strict.buffers import check_end
from ohai.capi.strict.registry import before
from ohai.capi.tensor import NdkTensor

_given_by_set_data: weakref.WeakSet[NdkTensor] = weakref.WeakSet()
_first_models: weakref.WeakKeyDictionary[Context, int] = weakref.WeakKeyDictionary()
_forgotten_allocators: set[int] = set()
# The latest handles, which tell a list of outputs that was kept too long from one never set.
destroyed_tensors: collections.deque[int] = collections.deque(maxlen=1024)


@before("OH_AI_Tensor(?!Create|Destroy).*")
def tensor_of_a_callback(handle: int, *_: object) -> None:
    tensor = handles.peek(handle, NdkTensor)
    if tensor and tensor.is_of_callback:
        forgive(
            "callback-tensor",
            f"{tensor} was passed to a callback, and on a phone such a handle dangles",
        )


@before("OH_AI_TensorSetData")
def data_handed_over(handle: int, data: CData) -> None:
    tensor = handles.peek(handle, NdkTensor)
    if tensor is None:
        return
    is_own = tensor.buffer is not None and tensor.buffer.address == address_of(data)
    if is_own and tensor in _given_by_set_data:
        forgive(
            "set-data", f"{tensor} is given back its own buffer, which a phone has freed by now"
        )
    if is_own:
        _given_by_set_data.discard(tensor)
    else:
        _given_by_set_data.add(tensor)


@before("OH_AI_TensorSetUserData")
def data_lent(handle: int, *_: object) -> None:
    if tensor := handles.peek(handle, NdkTensor):
        _given_by_set_data.discard(tensor)


@before("OH_AI_TensorDestroy")
def end_of_a_tensor(variable: CData) -> None:
    tensor = handles.peek(variable[0], NdkTensor) if variable else None
    if tensor is None or tensor.belongs_to_model:
        return
    destroyed_tensors.append(tensor.handle)
    # A phone leaves the data of a tensor that the caller made, until that is given an allocator.
    if tensor.state.allocator:
        check_release([tensor])
    else:
        check_end(tensor)


@before("OH_AI_ModelDestroy")
def end_of_a_model(variable: CData) -> None:
    model = handles.peek(variable[0], Model) if variable else None
    if model is None:
        return
    _forgotten_allocators.add(memory.allocator_for(None).handle)
    for side in (model.instance.inputs, model.instance.outputs) if model.instance else ():
        check_release(side.tensors)
        for index, own in enumerate(side.tensors):
            if side.handle_list[index] not in (0, own.handle):
                forgive(
                    "model-tensor",
                    f"a phone would destroy the tensor that was stored in the place of {own}",
                )


def check_release(tensors: Iterable[NdkTensor]) -> None:
    """Of tensors whose data a phone frees now."""
    for tensor in tensors:
        check_end(tensor)
        if tensor in _given_by_set_data and tensor.is_borrowed:
            forgive(
                "set-data",
                f"a phone would free the memory that OH_AI_TensorSetData gave to {tensor}; "
                "lend it with OH_AI_TensorSetUserData",
            )


@before("OH_AI_TensorGetAllocator")
def allocator_fetched(handle: int) -> None:
    if tensor := handles.peek(handle, NdkTensor):
        _forgotten_allocators.discard(tensor.state.allocator)


@before("OH_AI_TensorSetAllocator")
def allocator_outlived(handle: int, allocator: int) -> None:
    if allocator in _forgotten_allocators and (tensor := handles.peek(handle, NdkTensor)):
        forgive(
            "stale-allocator",
            f"a phone forgot this allocator when a model was destroyed; get it again for {tensor}",
        )


@before("OH_AI_ModelBuild(FromFile)?")
def context_of_a_failed_build(model: int, *given: int) -> None:
    context = handles.peek(given[-1], Context)
    if context and _first_models.setdefault(context, model) != model and not context.model:
        forgive(
            "shared-settings",
            "on a phone, the context still belongs to the model whose build failed",
        )


@before("OH_AI_TrainModelBuild(FromFile)?")
def settings_used_again(model: int, *given: int) -> None:
    context_of_a_failed_build(model, *given[:-1])
    config = handles.peek(given[-1], TrainConfig)
    if config and config.has_built:
        forgive(
            "shared-settings",
            "another model was built with this configuration, and on a phone both would own it",
        )
