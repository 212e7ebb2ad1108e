"""Element-wise arithmetic, on numbers and on their bits."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from ohai.converter.algebra.arithmetic import clip, maximum, minimum, power, where
from ohai.converter.algebra.movement import along, gather
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.converter.onnx.rules.shared.levels import scaled_sums
from ohai.converter.onnx.rules.shared.spelled_weights import regridded
from ohai.errors import ShapeError
from ohai.graph import DType, dtypes
from ohai.ops.arithmetic import FloorDiv, FloorMod, Mod

_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    # LogicalAnd works on the bits of integers, and the other two follow from it.
    "BitwiseAnd": operator.and_,
    "BitwiseOr": lambda a, b: a + (b - (a & b)),
    "BitwiseXor": lambda a, b: (a - (a & b)) + (b - (a & b)),
}
_VARIADIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Max": maximum,
    "Min": minimum,
    "Sum": operator.add,
    "Mean": operator.add,
}


@rule(*_BINARY)
def binary(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    if node.op_type in ("Add", "Mul") and a.data is not None:
        a, b = (a, b) if node.version < 7 else (b, a)  # Fusions look for the constant second.
    a, b = operands(node, a, b)
    real = scaled_sums(a, b) if node.op_type == "Mul" else None
    real = regridded(node.op_type, a, b) if real is None else real
    return _BINARY[node.op_type](a, b) if real is None else real


def operands(node: SourceNode, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if a.dtype != b.dtype:
        raise ShapeError(f"its operands are {a.dtype} and {b.dtype}")
    return a, _aligned(node, a, b)


def _aligned(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    """Before opset 7, `b` could be lined up with any axis of `a`."""
    node.ignore("broadcast")
    axis = node.get("axis")
    return b if axis is None else along(b, a.axis(axis), a.rank)


@rule(*_VARIADIC)
def variadic(node: SourceNode, *terms: Tensor) -> Tensor:
    result = functools.reduce(_VARIADIC[node.op_type], terms)
    return result / len(terms) if node.op_type == "Mean" else result


@rule("Mod")
def mod(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return a.combine(Mod() if node["fmod"] else FloorMod(), b)


@rule("Pow")
def raised(node: SourceNode, x: Tensor, exponent: Tensor) -> Tensor:
    return power(x, _aligned(node, x, exponent))


@rule("BitwiseNot")
def bitwise_not(node: SourceNode, x: Tensor) -> Tensor:
    return (-1 if x.dtype.kind == "i" else 256**x.dtype.itemsize - 1) - x


@rule("BitShift")
def shift(node: SourceNode, x: Tensor, places: Tensor) -> Tensor:
    is_long = x.dtype == dtypes.INT32 and node.builder.integer_bits == 64
    declared = dtypes.INT64 if is_long else x.dtype
    bits = 8 * declared.itemsize
    places = places.cast(dtypes.INT32) if bits < 32 else places
    if declared.kind == "u":
        places = clip(places, 0, bits).cast(dtypes.INT32)
    else:  # A negative count shifts everything out, as too large a one does.
        places = clip(places, -1, bits) % (bits + 1)
    number = x.cast(dtypes.INT32) if bits < 32 else x  # Devices compute only in 32 bits.
    dtype = dtypes.INT32 if bits < 32 else declared
    if node.choice("direction", "LEFT", "RIGHT") == "LEFT":
        return _low_bits(number * _power_of_two(places, dtype, bits, beyond=0), x.dtype)
    if declared.kind == "u":
        quotient = number / _power_of_two(places, dtype, bits, beyond=1)
        return _low_bits(quotient * (places < bits).cast(quotient.dtype), x.dtype)
    quotient = number.combine(FloorDiv(), _power_of_two(places, dtype, bits - 1, beyond=1))
    return where(places >= bits - 1, -(number < 0).cast(dtypes.INT32), quotient).cast(x.dtype)


def _low_bits(x: Tensor, dtype: DType) -> Tensor:
    """Devices make uint8 only from floats."""
    return ((x % 256).real() if dtype == dtypes.UINT8 else x).cast(dtype)


def _power_of_two(exponent: Tensor, dtype: DType, count: int, beyond: int) -> Tensor:
    """The first `count` powers of two, and then `beyond`."""
    powers = np.array([2**n for n in range(count)] + [beyond] * 2, np.uint64).astype(dtype)
    return gather(exponent.builder.constant(powers), exponent, 0)
