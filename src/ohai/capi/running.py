"""Checks the tensors that a caller chose for a run. The front does so for the plainest case, in
native/front/fast_model.c, and the two must agree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ohai.capi.arrays import describe, view
from ohai.capi.boundary import Refusal, Status
from ohai.capi.ports import Ports
from ohai.capi.tensor import NdkTensor, spell
from ohai.errors import DeviceError, InputError
from ohai.graph import Array, DType, Shape, dtypes
from ohai.runtime.model import Model
from ohai.support.text import dims, quoted


def copy_out(copies: Sequence[tuple[NdkTensor, NdkTensor, Array]]) -> None:
    """All or none. Each is a tensor, the model's own that it stands in for, and its result."""
    for tensor, own, result in copies:
        _check_room(tensor, own, result.dtype, result.shape)
    for tensor, own, result in copies:
        _make_room(tensor, own, result.dtype, result.shape)[...] = result


def input_arrays(
    engine: Model, ports: Ports, inputs: Sequence[NdkTensor], has_config: bool
) -> list[Array]:
    if has_config:
        _check_images(ports, inputs)
        if engine.device is not None:
            return [_image(tensor) for tensor in inputs]
    for own, info in zip(ports.tensors, ports.infos, strict=True):
        if own.shape != info.shape:
            raise InputError(
                f"input {quoted(info.name)} was given the shape {dims(own.shape)}, but the model "
                f"has {dims(info.shape)}; use OH_AI_ModelResize"
            )
    misfit = Status.INPUT_PARAM_INVALID if has_config else Status.INPUT_TENSOR_ERROR
    for index, tensor in enumerate(inputs):
        data_type, shape = ports.types[index]
        if 0 not in shape:
            require_data(tensor, index)
        if tensor.data_type != data_type or tensor.byte_size != ports.byte_sizes[index]:
            raise Refusal(
                misfit,
                f"input {index}, {tensor}, is {spell(tensor.data_type, tensor.shape)}, but the "
                f"model takes {spell(data_type, shape)}; match it, or resize the model",
            )
    engine.require_known_shapes()
    return [view(t, info.dtype, info.shape) for t, info in zip(inputs, ports.infos, strict=True)]


def require_data(tensor: NdkTensor, index: int) -> None:
    if tensor.address:
        return
    if tensor.is_borrowed:
        fault = f"has grown to {tensor.byte_size} bytes, and was lent only {tensor.room}"
    elif tensor.has_size:
        fault = "has no data; fill it through GetMutableData"
    else:
        fault = "has no data; resize the model, then fill it through GetMutableData"
    raise Refusal(Status.INPUT_TENSOR_ERROR, f"input {index}, {tensor}, {fault}")


def _check_images(ports: Ports, inputs: Sequence[NdkTensor]) -> None:
    for index, tensor in enumerate(inputs):
        require_data(tensor, index)
    for tensor in inputs:
        if tensor in ports.tensors:
            message = f"{tensor} is the model's own; pass tensors from OH_AI_TensorCreate"
            raise Refusal(Status.PARAM_INVALID, message)


def _image(tensor: NdkTensor) -> Array:
    if not tensor.has_size:
        return view(tensor, dtypes.UINT8, (0,))
    info = describe(tensor)
    return view(tensor, info.dtype, info.shape)


def output_places(
    ports: Ports, inputs: Sequence[NdkTensor], outputs: Sequence[NdkTensor]
) -> list[Array | None]:
    """Where the engine may write each result; None for one that is to be copied out afterwards."""
    triples = list(zip(outputs, ports.tensors, ports.infos, strict=True))
    for tensor, own, info in triples:
        if -1 not in info.shape:
            _check_room(tensor, own, info.dtype, info.shape)
    places = [
        None
        if -1 in info.shape or tensor in inputs
        else _make_room(tensor, own, info.dtype, info.shape)
        for tensor, own, info in triples
    ]
    tensors = [*inputs, *outputs]
    if len(set(tensors)) == len(tensors) and not any(tensor.is_borrowed for tensor in tensors):
        return places
    for index, tensor in enumerate(outputs):
        others = [*inputs, *outputs[:index], *outputs[index + 1 :]]
        if any(_overlap(tensor, other) for other in others):
            places[index] = None
    return places


def _overlap(a: NdkTensor, b: NdkTensor) -> bool:
    return a.address < b.address + b.byte_size and b.address < a.address + a.byte_size


def _takes_result_type(tensor: NdkTensor, own: NdkTensor) -> bool:
    return tensor is own or tensor.takes_any_room


def _check_room(tensor: NdkTensor, own: NdkTensor, dtype: DType, shape: Shape) -> None:
    if _takes_result_type(tensor, own):
        room = tensor.room
    else:
        tensor.require_within_room()
        room = tensor.byte_size
    needed = math.prod(shape) * dtype.itemsize
    if room < needed:
        raise InputError(
            f"{tensor} holds {room} bytes, and the result for {own}, "
            f"{dtypes.name(dtype)}{dims(shape)}, needs {needed}"
        )


def _make_room(tensor: NdkTensor, own: NdkTensor, dtype: DType, shape: Shape) -> Array:
    if _takes_result_type(tensor, own):
        wanted = dtypes.to_id(dtype), shape
        if (tensor.data_type, tensor.shape) != wanted:
            # A model's own output has the shape of its plan, unless the data decides that.
            follows_result = tensor.takes_any_room or not tensor.belongs_to_model
            tensor.retype(*wanted, follows_result=follows_result)
    tensor.ensure_data()
    return view(tensor, dtype, shape)


def device_status(error: DeviceError) -> int:
    from ohai import devices

    if isinstance(error, devices.DeviceLostError):
        return Status.OP_EXECUTE_FAILURE
    if isinstance(error, devices.NoPreprocessingError):
        return Status.AIPP_NOT_SUPPORTED
    if isinstance(error, devices.PreprocessingError):
        return Status.AIPP_INFER_ERROR
    return Status.ERROR
