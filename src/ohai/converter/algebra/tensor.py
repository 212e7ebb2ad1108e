"""A tensor of the source model, and the value that holds it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ohai.converter.algebra import symbols
from ohai.errors import ShapeError, UnsupportedError
from ohai.graph import Array, DType, Operator, Shape, Value, dtypes
from ohai.ops.arithmetic import AddFusion, DivFusion, FloorDiv, FloorMod, Mod, MulFusion, SubFusion
from ohai.ops.comparison import (
    Equal,
    Greater,
    GreaterEqual,
    Less,
    LessEqual,
    LogicalAnd,
    LogicalOr,
    NotEqual,
)
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshape
from ohai.ops.shapes import inverse, resolve_axis
from ohai.ops.unary import Abs, Cast, LogicalNot, Neg
from ohai.support.text import dims

if TYPE_CHECKING:
    from ohai.converter.algebra.builder import GraphBuilder

SAME_SHAPE: Any = object()  # That of the first input.
UNKNOWN_RANK = "only a run tells an operand's rank; give each Squeeze its axes, or fix input shapes"


class Tensor:
    """Transposing is lazy: `value` holds this tensor's axes in the given `order`.

    A Transpose node is added only when an operator needs some other order, so that those around
    convolutions, and those that undo each other, never appear.
    """

    __slots__ = ("builder", "dtype", "is_int32", "order", "stored_shape", "trace", "value")

    def __init__(
        self,
        builder: GraphBuilder,
        value: Value,
        dtype: DType,
        stored_shape: Shape | None,
        order: Shape | None = None,
        trace: Array | None = None,
    ) -> None:
        self.builder = builder
        self.value = value
        self.dtype = dtype
        self.stored_shape = stored_shape  # None if not even the rank is known.
        self.order = tuple(range(len(stored_shape or ()))) if order is None else order
        self.trace = trace  # The entries of a piece of a shape: numbers, symbols or UNKNOWN.
        self.is_int32 = False  # In the source too, where most integers are int64.

    def declared_int32(self, is_int32: bool) -> Tensor:
        if is_int32 == self.is_int32:
            return self
        twin = copy.copy(self)
        twin.is_int32 = is_int32
        return twin

    @property
    def shape(self) -> Shape:
        if self.stored_shape is None:
            raise UnsupportedError(UNKNOWN_RANK)
        return tuple(self.stored_shape[place] for place in inverse(self.order))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def has_rank(self) -> bool:
        return self.stored_shape is not None

    @property
    def data(self) -> Array | None:
        """The values, if this is a constant."""
        data = self.value.data
        return None if data is None else data.transpose(inverse(self.order))

    @property
    def number(self) -> float | None:
        """The value of a constant that has just one."""
        data = self.data
        return data.item() if data is not None and data.size == 1 else None

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_plain(self) -> bool:
        return self.order == tuple(range(len(self.order)))

    @property
    def is_empty(self) -> bool:
        return 0 in (self.stored_shape or ())

    def ints(self, role: str) -> Shape:
        """The values of a parameter that must be constant."""
        if self.data is None and not self.is_empty:
            raise UnsupportedError(f"{role} must be a constant")
        return () if self.data is None else tuple(map(int, self.data.ravel()))

    def entries(self) -> Shape:
        """What is known of each entry of a short vector: a number, a symbol or UNKNOWN."""
        known = self.trace if self.data is None else self.data
        if known is not None:
            return tuple(map(int, known.ravel()))
        count = symbols.product(self.shape)
        if not 0 <= count <= 64:
            raise UnsupportedError("the length of a list of sizes or axes must be fixed and short")
        return (symbols.UNKNOWN,) * count

    def axis(self, axis: int) -> int:
        return resolve_axis(axis, self.rank)

    def place(self, axis: int) -> int:
        """Where `axis` is in the stored value."""
        return self.order.index(self.axis(axis))

    def transpose(self, perm: Iterable[int]) -> Tensor:
        perm = tuple(perm)
        if sorted(perm) != list(range(self.rank)):
            raise ShapeError(f"{dims(perm)} does not permute {self.rank} axes")
        order = tuple(perm.index(axis) for axis in self.order)
        return Tensor(self.builder, self.value, self.dtype, self.stored_shape, order, self.trace)

    def move(self, source: int, destination: int) -> Tensor:
        perm = [axis for axis in range(self.rank) if axis != self.axis(source)]
        perm.insert(self.axis(destination), self.axis(source))
        return self.transpose(perm)

    @property
    def stored(self) -> Tensor:
        """This tensor with its axes as they are stored."""
        return self if self.is_plain else self.transpose(self.order)

    def viewed(self, order: Shape) -> Tensor:
        """The tensor whose axes this one holds in `order`: the inverse of `stored`."""
        return self.transpose(inverse(order)) if order else self

    def plain(self) -> Tensor:
        """This tensor, stored in its own order."""
        if self.is_plain:
            return self
        shape = self.shape
        moved = [axis for axis in self.order if shape[axis] != 1]
        target = symbols.declared(shape)
        if moved == sorted(moved) and target.count(-1) <= 1 and 0 not in target:
            return self.builder.emit(Reshape(), self.stored, target, shape=shape)
        return self.builder.emit(Transpose(), self.stored, inverse(self.order), shape=shape)

    def apply(
        self,
        op: Operator,
        *parameters: Tensor | int | Sequence[int],
        shape: Shape | None = SAME_SHAPE,
        dtype: DType | None = None,
    ) -> Tensor:
        """An operator that keeps the order of the axes, on the value as it is stored."""
        result = self.builder.emit(op, self.stored, *parameters, shape=shape, dtype=dtype)
        return result.viewed(self.order)

    def cast(self, dtype: DType) -> Tensor:
        if dtype == self.dtype:
            return self
        if dtype == dtypes.BOOL:
            return self.differs(0)
        if (self.dtype, dtype) == (dtypes.UINT8, dtypes.INT32):  # Devices lack this cast.
            return self.real().cast(dtype)
        if (self.dtype, dtype) == (dtypes.INT32, dtypes.UINT8) and self.data is None:  # And this.
            return (self % 256).real().cast(dtype)
        return self.apply(Cast(), [dtypes.to_id(dtype)], dtype=dtype)

    def real(self) -> Tensor:
        """As floats. Doubles stay doubles."""
        return self if self.is_float else self.cast(dtypes.FLOAT32)

    def like(self, number: Any) -> Tensor:
        """A constant of this tensor's type."""
        if isinstance(number, Tensor):
            return number
        return self.builder.constant(np.asarray(number, self.dtype))

    def combine(self, op: Operator, other: Tensor | float, dtype: DType | None = None) -> Tensor:
        return self.builder.elementwise(op, self, self.like(other), dtype=dtype)

    def _unless_neutral(self, op: Operator, other: Tensor | float, neutral: int) -> Tensor:
        other = self.like(other)
        if other.number == neutral and self.has_rank and other.rank <= self.rank:
            return self
        return self.combine(op, other)

    def __add__(self, other: Tensor | float) -> Tensor:
        return self._unless_neutral(AddFusion(), other, 0)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self._unless_neutral(SubFusion(), other, 0)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self._unless_neutral(MulFusion(), other, 1)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        """Integers are divided toward zero."""
        other = self.like(other)
        if self.is_float or set(other.shape) <= {1}:
            return self._unless_neutral(DivFusion(), other, 1)
        # Devices divide integers only by a scalar. This division leaves nothing to round.
        return (self - self.combine(Mod(), other)).combine(FloorDiv(), other)

    def __rsub__(self, other: float) -> Tensor:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Tensor:
        return self.like(other) / self

    def __mod__(self, other: Tensor | float) -> Tensor:
        return self.combine(FloorMod(), other)

    def __neg__(self) -> Tensor:
        return self.apply(Neg())

    def __abs__(self) -> Tensor:
        return self.apply(Abs())

    def __invert__(self) -> Tensor:
        return self.apply(LogicalNot())

    def __and__(self, other: Tensor) -> Tensor:
        return self.combine(LogicalAnd(), other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.combine(LogicalOr(), other)

    def __lt__(self, other: Tensor | float) -> Tensor:
        return self.combine(Less(), other, dtypes.BOOL)

    def __le__(self, other: Tensor | float) -> Tensor:
        return self.combine(LessEqual(), other, dtypes.BOOL)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return self.combine(Greater(), other, dtypes.BOOL)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return self.combine(GreaterEqual(), other, dtypes.BOOL)

    def equals(self, other: Tensor | float) -> Tensor:
        return self.combine(Equal(), other, dtypes.BOOL)

    def differs(self, other: Tensor | float) -> Tensor:
        return self.combine(NotEqual(), other, dtypes.BOOL)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value until the model runs")
