"""Operators that choose elements by their values or by a condition."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ModelError, ShapeError
from ohai.graph import Array, NeedsData, Operand, Operator, TensorType, dtypes
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.shapes import (
    broadcast,
    require_broadcasts_to,
    require_integers,
    require_one_number,
    require_rank,
    require_same_dtype,
    resolve_axis,
    with_size,
    without_axes,
)
from ohai.support.text import dims


def _best(x: Array, count: int, axis: int, *, largest: bool, ranked: bool = True) -> Array:
    """Where the `count` best elements are. The lower index wins a tie, and NaN comes last."""
    costs = np.moveaxis(x, axis, -1)
    if x.dtype.kind == "f":
        costs = np.fmin(-costs if largest else costs, np.inf)
    elif largest:
        costs = ~costs  # Reverses the order, and unlike negation cannot overflow.
    shape = (*costs.shape[:-1], count)
    if count == 0:
        indices = np.empty(shape, np.intp)
    elif count == 1:
        indices = costs.argmin(-1, keepdims=True)
    else:
        # Only the winners are sorted: often they are a few among a whole vocabulary.
        cutoff = np.partition(costs, count - 1)[..., count - 1 : count]
        better, tied = costs < cutoff, costs == cutoff
        places_left = count - better.sum(-1, keepdims=True)
        indices = np.nonzero(better | (tied & (tied.cumsum(-1) <= places_left)))[-1].reshape(shape)
        if ranked:
            order = np.take_along_axis(costs, indices, -1).argsort(kind="stable")
            indices = np.take_along_axis(indices, order, -1)
    return np.moveaxis(indices, -1, axis).astype(np.int32)


def _best_type(x: TensorType, count: int, axis: int) -> TensorType:
    axis = resolve_axis(axis, x.rank)
    if not 0 <= count <= x.shape[axis]:
        raise ShapeError(f"cannot choose {count} along axis {axis} of {dims(x.shape)}")
    return x.with_shape(with_size(x.shape, axis, count))


class ArgExtreme(Operator):
    """The indices of the `top_k` best elements, then their values; or the values alone."""

    kinds: ClassVar[str] = "biuf"
    largest: ClassVar[bool]

    axis: int = 0
    top_k: int = 1
    keep_dims: bool = False
    out_max_value: bool = False

    def for_outputs(self, count: int) -> Operator:
        return self.replace(out_max_value=False) if count > 1 else self

    def infer(self, x: Operand) -> list[TensorType]:
        if self.top_k < 1:
            raise BadAttribute(f"top_k must be at least 1, not {self.top_k}")
        values = _best_type(x, self.top_k, self.axis)
        if self._drops_axis:
            values = x.with_shape(without_axes(x.shape, [self.axis % x.rank]))
        return [values] if self.out_max_value else [values.with_dtype(dtypes.INT32), values]

    def reference(self, x: Array) -> list[Array]:
        indices = _best(x, self.top_k, self.axis, largest=self.largest)
        values = np.take_along_axis(x, indices, self.axis)
        results = [values] if self.out_max_value else [indices, values]
        return [result.squeeze(self.axis) for result in results] if self._drops_axis else results

    @property
    def _drops_axis(self) -> bool:
        return self.top_k == 1 and not self.keep_dims


@operator
class ArgMaxFusion(ArgExtreme):
    largest: ClassVar[bool] = True


@operator
class ArgMinFusion(ArgExtreme):
    largest: ClassVar[bool] = False

    top_k: int = 0


@operator
class TopKFusion(Operator):
    """The largest values and their indices; in index order unless `sorted`."""

    kinds: ClassVar[str] = "biuf"

    sorted: bool = True
    axis: int = 0
    largest: int = 0  # Ignored: converters leave it 0 whatever the model asks for.

    def infer(self, x: Operand, count: Operand) -> list[TensorType]:
        values = _best_type(x, count.one_int(), self.axis)
        return [values, values.with_dtype(dtypes.INT32)]

    def reference(self, x: Array, count: Array) -> list[Array]:
        indices = _best(x, count.item(), self.axis, largest=True, ranked=self.sorted)
        return [np.take_along_axis(x, indices, self.axis), indices]


def _choice_type(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    require_same_dtype(x, y)
    return x.with_shape(broadcast(condition.shape, x.shape, y.shape))


@operator
class Where(Operator):
    """x where the condition holds and y elsewhere; without them, a row per place where it holds."""

    kinds: ClassVar[str] = "biuf"

    def infer(
        self, condition: Operand, x: Operand | None = None, y: Operand | None = None
    ) -> TensorType:
        if x is None:
            count = int(np.count_nonzero(condition.values()))
            return TensorType(dtypes.INT32, (count, condition.rank))
        if y is None:
            raise ModelError("it has 2 inputs and takes 1 or 3")
        return _choice_type(condition, x, y)

    def reference(self, condition: Array, x: Array | None = None, y: Array | None = None) -> Array:
        if x is None or y is None:
            return np.argwhere(condition).astype(np.int32)
        return np.where(condition, x, y)


@operator
class NonZero(Operator):
    """A column of coordinates per element that is not zero."""

    kinds: ClassVar[str] = "biuf"

    def infer(self, x: Operand) -> TensorType:
        return TensorType(dtypes.INT32, (x.rank, int(np.count_nonzero(x.values()))))

    def reference(self, x: Array) -> Array:
        return np.argwhere(x).T.astype(np.int32)


@operator
class Select(Operator):
    """Picks one of two groups of inputs: whole if the condition is one value, else by element."""

    kinds: ClassVar[str] = "biuf"

    def infer(self, condition: Operand, *choices: Operand) -> list[TensorType]:
        count, odd = divmod(len(choices), 2)
        if odd or not count:
            raise ModelError(f"{len(choices)} inputs after the condition are not two equal groups")
        if any(choice.dtype == dtypes.LIST for choice in choices):
            raise NeedsData
        if_true, if_false = choices[:count], choices[count:]
        if condition.size != 1:
            return [_choice_type(condition, *pair) for pair in zip(if_true, if_false, strict=True)]
        return list(if_true if if_true == if_false or condition.values().item() else if_false)

    def reference(self, condition: Array, *choices: Array) -> list[Array]:
        count = len(choices) // 2
        if_true, if_false = choices[:count], choices[count:]
        if condition.size != 1:
            return [np.where(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]
        return list(if_true if condition.item() else if_false)


@operator
class MaskedFill(CustomOperator):
    kinds: ClassVar[str] = "biuf"

    def infer(self, x: Operand, mask: Operand, value: Operand) -> TensorType:
        if mask.dtype != dtypes.BOOL:
            raise ShapeError(f"the mask must be bool, not {mask}")
        require_broadcasts_to(mask.shape, x.shape, "the mask")
        require_one_number(value, "the value")
        return x

    def reference(self, x: Array, mask: Array, value: Array) -> Array:
        return np.where(mask, value.astype(x.dtype).reshape(()), x)


class Triangle(Operator):
    """Keeps one side of a diagonal of the last two axes. The main diagonal is 0."""

    kinds: ClassVar[str] = "biuf"
    upper: ClassVar[bool]

    def infer(self, x: Operand, diagonal: Operand | None = None) -> TensorType:
        if x.rank < 2:
            raise ShapeError(f"it needs at least 2 dimensions, not {dims(x.shape)}")
        if diagonal is not None:
            require_one_number(diagonal, "the diagonal")
            require_integers(diagonal, "the diagonal")
        return x

    def reference(self, x: Array, diagonal: Array | None = None) -> Array:
        rows, columns = x.shape[-2:]
        offset = 0 if diagonal is None else min(max(diagonal.item(), -rows), columns)
        return np.triu(x, offset) if self.upper else np.tril(x, offset)


@operator
class Triu(Triangle):
    upper: ClassVar[bool] = True


@operator
class Tril(Triangle):
    upper: ClassVar[bool] = False


@operator
class Unique(Operator):
    """The distinct values in order of first appearance, and each element's index among them."""

    kinds: ClassVar[str] = "biuf"

    def infer(self, x: Operand) -> list[TensorType]:
        require_rank(x, 1, "the input")
        values, _ = self.reference(x.values())
        return [x.with_shape(values.shape), x.with_dtype(dtypes.INT32)]

    def reference(self, x: Array) -> list[Array]:
        _, firsts, sorted_indices = np.unique(x, return_index=True, return_inverse=True)
        appearance = firsts.argsort()
        return [x[firsts[appearance]], appearance.argsort()[sorted_indices].astype(np.int32)]
