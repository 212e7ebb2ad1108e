"""A custom operator whose shape rule and kernel are C functions. include/ohai.h has their type."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ohai._capi import ffi, lib
from ohai.cpu.memory.blocks import dense
from ohai.errors import Error, FileError, RunError, ShapeError
from ohai.graph import Array, NeedsData, Operand, Operator, TensorType, dtypes
from ohai.graph.evaluation import checked_type
from ohai.ops.registry import CustomOperator
from ohai.support.files import Path
from ohai.support.text import decode, encode, printable, quoted


class _Kernel(CustomOperator):
    kinds: ClassVar[str] = ""
    pure: ClassVar[bool] = False
    shape_rule: ClassVar[Any]
    kernel: ClassVar[Any]

    output_count: int = 1

    def for_outputs(self, count: int) -> Operator:
        return self.replace(output_count=count)

    def infer(self, *inputs: Operand) -> list[TensorType]:
        given = [x if x.data is None else Operand.of(dense(x.data)) for x in inputs]
        outputs = ffi.new("OHAI_KernelTensor[]", self.output_count)
        self._call(self.shape_rule, given, outputs, ShapeError)
        return [_type_of(outputs[index], index) for index in range(self.output_count)]

    def reference(self, *inputs: Array) -> list[Array]:
        types = map(checked_type, self.infer(*map(Operand.of, inputs)))
        outputs = [np.empty(result.shape, result.dtype) for result in types]
        self.run_into(inputs, outputs)
        return outputs

    def run_into(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        results = [dense(output) for output in outputs]
        given = [Operand.of(dense(x)) for x in inputs]
        self._call(self.kernel, given, _tensors([Operand.of(y) for y in results]), RunError)
        for output, result in zip(outputs, results, strict=True):
            if result is not output:
                output[...] = result

    def _call(
        self, function: Any, inputs: Sequence[Operand], outputs: Any, failure: type[Error]
    ) -> None:
        texts = [(_c_text(encode(name)), _c_text(value)) for name, value in self.attr.items()]
        attributes = ffi.new("OHAI_Attribute[]", [(n, v, len(v) - 1) for n, v in texts])
        tensors = _tensors(inputs)
        call = ffi.new("OHAI_KernelCall *")
        call.inputs, call.input_num = tensors, len(tensors)
        call.outputs, call.output_num = outputs, len(outputs)
        call.attributes, call.attribute_num = attributes, len(attributes)
        status = function(call)
        if status == lib.OH_AI_STATUS_LITE_INFER_INVALID and any(x.data is None for x in inputs):
            raise NeedsData
        if status != lib.OH_AI_STATUS_SUCCESS:
            reason = decode(ffi.string(call.error)) if call.error else "it gave no reason"
            code = int(ffi.cast("int32_t", status))
            raise failure(f"{quoted(self.custom_type)} gave status {code}: {printable(reason)}")


def kernel_class(
    custom_type: str, library: Path, shape_rule: str, kernel: str
) -> type[CustomOperator]:
    """The library is never unloaded, because models that use it may outlive a registration."""
    path = os.fspath(library)
    try:
        if not path:
            raise ValueError("the path is empty")
        # A bare name is one for the dynamic linker to find, unless that file is right here.
        loaded = ctypes.CDLL(os.path.abspath(path) if os.path.isfile(path) else path)
    except (OSError, ValueError) as error:
        raise FileError(f"cannot load {quoted(path)}: {printable(str(error))}") from None

    def function(symbol: str) -> Any:
        try:
            address = ctypes.cast(loaded[symbol], ctypes.c_void_p).value
        except (AttributeError, ValueError):
            raise FileError(f"{quoted(path)} exports no function {quoted(symbol)}") from None
        return ffi.cast("OHAI_KernelFunction", address)

    functions = {"shape_rule": function(shape_rule), "kernel": function(kernel)}
    return type("Kernel", (_Kernel,), {"custom_type": custom_type, **functions})


def _c_text(text: bytes) -> Any:
    return ffi.new("char[]", bytes(text))


def _tensors(operands: Sequence[Operand]) -> Any:
    """The caller keeps the operands alive."""
    tensors = ffi.new("OHAI_KernelTensor[]", len(operands))
    for tensor, operand in zip(tensors, operands, strict=True):
        tensor.data_type, tensor.element_num = dtypes.to_id(operand.dtype), operand.size
        tensor.shape = operand.rank, operand.shape
        if operand.data is not None:
            tensor.data = ffi.cast("void *", operand.data.ctypes.data)
    return tensors


def _type_of(tensor: Any, index: int) -> TensorType:
    rank = tensor.shape.shape_num
    if rank > lib.OH_AI_MAX_SHAPE_NUM:
        raise ShapeError(f"the shape rule gave output {index} the rank {rank}")
    if tensor.data_type in (lib.OH_AI_DATATYPE_UNKNOWN, lib.OH_AI_DATATYPE_OBJECTTYPE_TENSOR):
        raise ShapeError(f"the shape rule gave output {index} no element type")
    return TensorType(dtypes.from_id(tensor.data_type), tuple(tensor.shape.shape[0:rank]))
