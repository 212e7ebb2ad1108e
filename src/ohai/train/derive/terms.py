"""Lets a gradient be written as a formula: arithmetic on terms adds nodes to a graph.

Formulas hold for inputs of any size. A term's `shape` has an `int` only where that was proved, and
a `Length` elsewhere. Its `type` is an example, at the shapes that the inputs declare.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ohai.graph import (
    DType,
    Operand,
    Operator,
    Value,
    dtypes,
)
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.comparison import Equal, Greater, Less
from ohai.ops.elementwise_gradients import BiasAddGrad
from ohai.ops.expanding import PadFusion, TileFusion
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Reshape, Squeeze
from ohai.ops.slicing import SliceFusion
from ohai.ops.unary import Cast, Neg
from ohai.train.derive.lengths import Dim, Dims, Length, example_of, product

if TYPE_CHECKING:
    from ohai.train.derive.builder import TermBuilder


class Term:
    """A value in a builder's graph. Comparisons give masks of 0 and 1, in the term's type."""

    def __init__(self, builder: TermBuilder, value: Value, type: Operand, shape: Dims) -> None:
        self.builder = builder
        self.value = value
        self.type = type
        self.shape = shape
        self.rank = type.rank

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def entries(self) -> Dims:
        return self.builder.entries(self)

    def apply(self, op: Operator, *others: Other) -> Term:
        """`op` of this term and `others`."""
        return self.builder.apply(op, self, *map(self._lifted, others))

    def _lifted(self, other: Other) -> Term:
        if isinstance(other, Length):
            return self.builder.ints([other]).reshape(()).cast(self.type.dtype)
        return other if isinstance(other, Term) else self.builder.constant(other, self.type.dtype)

    def __add__(self, other: Other) -> Term:
        return self if other == 0 else self.apply(AddFusion(), other)

    def __sub__(self, other: Other) -> Term:
        return self if other == 0 else self.apply(SubFusion(), other)

    def __mul__(self, other: Other) -> Term:
        return self if other == 1 else self.apply(MulFusion(), other)

    def __truediv__(self, other: Other) -> Term:
        return self if other == 1 else self.apply(DivFusion(), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Term:
        return self._lifted(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self._lifted(other) / self

    def __neg__(self) -> Term:
        return self.apply(Neg())

    def __lt__(self, other: Other) -> Term:
        return self.apply(Less(), other).cast(self.type.dtype)

    def __gt__(self, other: Other) -> Term:
        return self.apply(Greater(), other).cast(self.type.dtype)

    def equals(self, other: Other) -> Term:
        return self.apply(Equal(), other).cast(self.type.dtype)

    def cast(self, dtype: DType) -> Term:
        if dtype == self.type.dtype:
            return self
        return self.apply(Cast(), self.builder.ints([dtypes.to_id(dtype)]))

    def matmul(self, other: Term, transpose_a: bool = False, transpose_b: bool = False) -> Term:
        return self.apply(MatMulFusion(transpose_a=transpose_a, transpose_b=transpose_b), other)

    def reshape(self, shape: Sequence[Dim]) -> Term:
        """The target is a constant where it can be: 0 copies a size, and -1 is worked out."""
        shape = tuple(shape)
        if shape == self.shape:
            return self
        if not shape:  # The target would be an empty constant, on which a phone hangs.
            return self.apply(Squeeze(axis=tuple(range(len(self.shape)))))
        target = [
            0 if isinstance(size, Length) and self.shape[axis : axis + 1] == (size,) else size
            for axis, size in enumerate(shape)
        ]
        open_axes = [axis for axis, size in enumerate(target) if isinstance(size, Length)]
        if open_axes:
            target[open_axes[-1]] = -1
        return self.builder.assume(self.apply(Reshape(), self.builder.ints(target)), shape)

    def checked_reshape(self, shape: Dims) -> Term:
        """It fails unless there are that many elements, where arithmetic would broadcast."""
        if not shape:
            return self.checked_reshape((1,)).reshape(())
        return self.builder.assume(self.apply(Reshape(), self.builder.ints(shape)), shape)

    def rows(self, width: Dim) -> Term:
        """As a matrix of `width` columns."""
        is_last_axis = self.shape[-1:] == (width,)
        return self.reshape(
            (product(self.shape[:-1]) if is_last_axis else self.size // width, width)
        )

    def transpose(self, permutation: Sequence[int]) -> Term:
        moved = [axis for axis in permutation if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape([self.shape[axis] for axis in permutation])
        return self.apply(Transpose(), self.builder.ints(permutation))

    def pad(self, widths: Sequence[tuple[Dim, Dim]], filler: float = 0.0) -> Term:
        flat = [width for pair in widths for width in pair]
        if all(width == 0 for width in flat):
            return self
        padded = self.apply(PadFusion(constant_value=filler), self.builder.ints(flat))
        sizes = zip(self.shape, widths, strict=True)
        return self.builder.assume(padded, tuple(a + size + b for size, (a, b) in sizes))

    def crop(self, start: Sequence[Dim], shape: Dims) -> Term:
        if shape == self.shape:
            return self
        sizes = (-1 if new == old else new for new, old in zip(shape, self.shape, strict=True))
        op = SliceFusion(axes=tuple(range(self.rank)))
        cropped = self.apply(op, self.builder.ints(start), self.builder.ints(sizes))
        return self.builder.assume(cropped, shape)

    def sum(self, axes: Iterable[int]) -> Term:
        """The axes are kept."""
        return self._reduce(ReduceMode.ReduceSum, axes)

    def mean(self, axes: Iterable[int]) -> Term:
        return self._reduce(ReduceMode.ReduceMean, axes)

    def _reduce(self, mode: ReduceMode, axes: Iterable[int]) -> Term:
        longer = [axis for axis in axes if self.shape[axis] != 1]
        if not longer:
            return self
        return self.apply(ReduceFusion(keep_dims=True, mode=mode), self.builder.ints(longer))

    def sum_to(self, shape: Dims) -> Term:
        """The adjoint of broadcasting a tensor of `shape` to this one's.

        Where no proof tells whether an axis was broadcast, the example does. At sizes that would
        have it otherwise the shapes then do not fit, and the resize fails.
        """
        padded = ((1,) * self.rank + shape)[len(shape) :]
        axes = [
            axis
            for axis, (own, size) in enumerate(zip(self.shape, padded, strict=True))
            if own != 1 and (size == 1 or example_of(size) == 1 < example_of(own))
        ]
        leading = [axis for axis in range(self.rank - 1) if self.shape[axis] != 1]
        if axes and axes == leading and self.rank <= 4:
            return self.apply(BiasAddGrad()).reshape(shape)
        return self.sum(axes).reshape(shape)

    def broadcast_to(self, shape: Dims) -> Term:
        """Repeats the axes that are 1, to a shape of the same rank."""
        multiples = [new if old == 1 else 1 for new, old in zip(shape, self.shape, strict=True)]
        if all(count == 1 for count in multiples):
            return self
        return self.builder.assume(self.apply(TileFusion(), self.builder.ints(multiples)), shape)

    def mix(self, axis: int, matrix: Term) -> Term:
        """`matrix` times each line along `axis`."""
        before, after = self.shape[:axis], self.shape[axis + 1 :]
        lines = self.reshape((product(before), self.shape[axis], product(after)))
        mixed = matrix.reshape((1, *matrix.shape)).matmul(lines)
        return mixed.reshape((*before, matrix.shape[0], *after))


Other = Term | Length | float
