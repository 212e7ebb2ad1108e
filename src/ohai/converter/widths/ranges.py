"""The values that a node's result can take, from those of its inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ohai.converter.widths.operands import data_positions, dtype_of, is_move
from ohai.graph import DType, Node, Operator, Value, dtypes
from ohai.ops import generation
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import (
    AddFusion,
    DivFusion,
    FloorDiv,
    FloorMod,
    Maximum,
    Minimum,
    Mod,
    MulFusion,
    PowFusion,
    SubFusion,
)
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.comparison import LogicalAnd
from ohai.ops.expanding import PadFusion
from ohai.ops.generation import ConstantOfShape
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.scatter import TensorScatterAdd
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, Tril, Triu, Where
from ohai.ops.softmax import Softmax
from ohai.ops.unary import Abs, Cast, Ceil, Cos, Floor, Log, Neg, Round, Sin, Sqrt

_INT32 = np.iinfo(np.int32)
# The limit of MindSpore Lite, and ohai's default one. It bounds every size.
_LARGEST_TENSOR_BYTES = 2**31
# Ordinary magnitudes: 17 minutes of audio samples, a million tokens, and a pixel's coordinate.
_USUAL_SIZE, _USUAL_INTEGER, _USUAL_FLOAT = 2**24, 2**20, 2**12
_LARGEST_LOGARITHM = 745  # Of a double.


class Range(NamedTuple):
    """Every finite element lies from `low` to `high`.

    `usual` is the magnitude that ordinary data may reach. It chooses between two right forms of the
    arithmetic, and proves nothing. If there are `axes`, the elements are at most the product of
    those sizes of that tensor.
    """

    low: float
    high: float
    usual: float
    axes: frozenset[tuple[Value, int]] = frozenset()

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def fits(self) -> bool:
        return _INT32.min <= self.low and self.high <= _INT32.max

    @property
    def usually_fits(self) -> bool:
        return self.fits or self.usual <= _INT32.max

    def within(self, dtype: DType) -> Range:
        """What is left after a check, or a wrap, to `dtype`."""
        whole = of_type(dtype)
        return self if whole.low <= self.low and self.high <= whole.high else whole


def _spanning(ends: Iterable[float], usual: float) -> Range:
    ends = [0.0 if math.isnan(end) else end for end in ends]  # Zero times no bound.
    return Range(min(ends), max(ends), min(usual, max(map(abs, ends))))


def of_type(dtype: DType | None) -> Range:
    if dtype is None or dtype.kind not in "biu":
        return Range(-math.inf, math.inf, _USUAL_FLOAT)
    if dtype == dtypes.BOOL:
        return Range(0, 1, 1)
    return _spanning(map(float, (np.iinfo(dtype).min, np.iinfo(dtype).max)), _USUAL_INTEGER)


def of_constant(value: Value) -> Range:
    """Large float weights are not worth reading: no integer is proved from them."""
    data = value.data
    assert data is not None
    if data.dtype.kind == "f" and data.size > 64:
        return of_type(data.dtype)
    return _spanning(map(float, (data.min(), data.max()) if data.size else (0,)), math.inf)


def _most_elements(x: Value) -> float:
    return _LARGEST_TENSOR_BYTES / (x.type.dtype.itemsize if x.type else 1)


def of_sizes(x: Value, axes: Sequence[int]) -> Range:
    """The sizes that `x` has along `axes`."""
    shape = x.type.shape if x.type else (-1,)
    longest = _most_elements(x) / math.prod(size for size in shape if size > 0)
    ends = [end for axis in axes for end in ((0, longest) if shape[axis] < 0 else (shape[axis],))]
    found = _spanning(ends or [0], _USUAL_SIZE)
    return found._replace(axes=frozenset((x, axis % len(shape)) for axis in axes))


def union(parts: Sequence[Range]) -> Range:
    if len(parts) == 1:
        return parts[0]
    return _spanning((end for part in parts for end in part[:2]), max(p.usual for p in parts))


def of_result(node: Node, inputs: Sequence[Range]) -> Range | None:
    """As if nothing overflowed. None if only the type of the result bounds it."""
    data = [inputs[position] for position in data_positions(node)]
    if is_move(node):
        return union(data + [Range(0, 0, 0)] * isinstance(node.op, PadFusion | Tril | Triu))
    if dtype_of(node.outputs[0]) == dtypes.BOOL or not inputs:
        return None
    match node.op, inputs:
        case generation.Shape(), _:
            x = node.inputs[0]
            return of_sizes(x, range(x.type.rank if x.type else 1))
        case ArgMaxFusion() | ArgMinFusion(), _:
            return _index_into(node.inputs[0])
        case Where(), [_]:
            return _index_into(node.inputs[0])
        case ConstantOfShape(value=value), _:
            return _spanning(value, math.inf)
        case generation.Range(), [start, limit, _]:
            return union([start, limit])
        case Cast(), [x, _]:
            return x
        case ReduceFusion() | CumSum(), [x, _]:
            return _reduced(node, x)
        case MatMulFusion(), [a, b]:
            return _summed(_product(a, b), node.inputs[0])
        case TensorScatterAdd(), [x, _, updates]:
            return _sum(x, _summed(updates, node.inputs[2]))
        case DivFusion() | FloorDiv(), [a, b] if dtype_of(node.outputs[0]) == dtypes.INT32:
            # No whole divisor makes a number larger.
            return _quotient(a, b) or Range(-a.magnitude, a.magnitude, a.usual)
        case _, [x]:
            return _unary(node.op, x)
        case _, [a, b]:
            return _binary(node.op, a, b)
    return None


def _index_into(x: Value) -> Range:
    return _spanning((0, of_sizes(x, range(x.type.rank if x.type else 1)).high), _USUAL_SIZE)


def _unary(op: Operator, x: Range) -> Range | None:
    match op:
        case Neg():
            return _negated(x)
        case Abs():
            return _spanning((0, x.magnitude), x.usual)
        case Floor() | Ceil() | Round():
            return _spanning((float(np.floor(x.low)), float(np.ceil(x.high))), x.usual + 1)
        case Sqrt():
            return _spanning((0, math.sqrt(x.magnitude)), math.sqrt(x.usual))
        case Log():
            return _spanning((-_LARGEST_LOGARITHM, _LARGEST_LOGARITHM), math.inf)
        case Sin() | Cos() | Softmax():
            return Range(-1, 1, 1)
        case Activation(activation_type=ActivationType.SIGMOID | ActivationType.TANH):
            return Range(-1, 1, 1)
        case Activation(activation_type=ActivationType.HARD_TANH):
            return _spanning((op.min_val, op.max_val), x.usual)
    return None


def _binary(op: Operator, a: Range, b: Range) -> Range | None:
    match op:
        case AddFusion():
            return _sum(a, b)
        case SubFusion():
            return _sum(a, _negated(b))
        case MulFusion():
            return _product(a, b)
        case DivFusion():
            return _quotient(a, b)
        case Mod():
            bound = min(a.magnitude, b.magnitude)
            return _spanning((-bound * (a.low < 0), bound), a.usual)
        case FloorMod():
            return _spanning((min(b.low + 1, 0), max(b.high - 1, 0)), b.usual)
        case Maximum() | Minimum():
            pick = max if isinstance(op, Maximum) else min
            # A far bound on the other side, such as "no limit", is never what is picked.
            usuals = [x.usual for x in (a, b) if not x.is_constant or pick(x.low, 0) == x.low]
            return _spanning(
                (pick(a.low, b.low), pick(a.high, b.high)), max(usuals, default=math.inf)
            )
        case LogicalAnd() if masks := [x.high for x in (a, b) if x.low >= 0]:
            return _spanning((0, min(masks)), max(a.usual, b.usual))
        case PowFusion():
            bound = _power(a.magnitude, b.high)
            usual = _power(a.usual, b.high) if b.is_constant else _USUAL_INTEGER
            return _spanning((-bound, bound), usual)
    return None


def _power(base: float, exponent: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float64(max(base, 1)) ** max(exponent, 0))


def _negated(x: Range) -> Range:
    return Range(-x.high, -x.low, x.usual)


def _sum(a: Range, b: Range) -> Range:
    return _spanning((a.low + b.low, a.high + b.high), a.usual + b.usual)


def _product(a: Range, b: Range) -> Range:
    """Of two tensors that both vary, one is usually a mask, or together they count elements."""
    has_factor = a.is_constant or b.is_constant
    usual = a.usual * b.usual if has_factor else max(a.usual, b.usual)
    found = _spanning((x * y for x in a[:2] for y in b[:2]), usual)
    tensors = {x for x, _ in a.axes | b.axes}
    if not (a.axes and b.axes and len(tensors) == 1 and a.axes.isdisjoint(b.axes)):
        return found
    return found._replace(high=min(found.high, _most_elements(*tensors)), axes=a.axes | b.axes)


def _quotient(a: Range, b: Range) -> Range | None:
    if b.low <= 0 <= b.high:
        return None
    ends = [x / y for x in a[:2] for y in b[:2]]
    usual = a.usual / b.magnitude if b.is_constant else a.usual
    found = _spanning((float(np.floor(min(ends))), float(np.ceil(max(ends)))), usual)
    return found._replace(axes=a.axes) if b.low >= 1 else found


def _summed(x: Range, terms: Value) -> Range:
    is_counted = terms.type is not None and terms.type.is_known
    count = terms.type.size if terms.type and is_counted else _most_elements(terms)
    return _spanning((0, x.low * count, x.high * count), x.usual)


def _reduced(node: Node, x: Range) -> Range | None:
    mode = node.op.mode if isinstance(node.op, ReduceFusion) else ReduceMode.ReduceSum
    terms = node.inputs[0]
    if mode in (ReduceMode.ReduceMax, ReduceMode.ReduceMin, ReduceMode.ReduceMean):
        return x
    if mode == ReduceMode.ReduceSum:
        return _summed(x, terms)
    if mode != ReduceMode.ReduceProd:
        return None
    count = terms.type.size if terms.type and terms.type.is_known else math.inf
    if x.axes and len(x.axes) == count:
        return x._replace(low=0, high=_most_elements(next(iter(x.axes))[0]))
    bound = _power(x.magnitude, count)
    return _spanning((-bound, bound), x.usual)
