"""A model's inputs and outputs as callers see them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, DType, Format, Shape, TensorType, Value, dtypes
from ohai.graph.inputs import listed_inputs, require_inputs
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_T = TypeVar("_T")

# By an input's numpy kind, the kinds that are cast to it: float, int, unsigned and bool.
_CASTABLE_KINDS = {"f": "fiub", "i": "iub", "u": "iub"}


class TensorInfo(NamedTuple):
    """A dimension that is not known yet is -1."""

    name: str
    dtype: DType
    shape: Shape
    format: Format

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(max(size, 0) for size in self.shape) * self.dtype.itemsize


def describe(values: Sequence[Value], types: Sequence[TensorType]) -> list[TensorInfo]:
    pairs = zip(values, types, strict=True)
    return [TensorInfo(value.name, t.dtype, t.shape, value.format) for value, t in pairs]


def resized_types(
    inputs: Sequence[TensorInfo], shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]]
) -> list[TensorType]:
    """The inputs' types with new shapes: all in order, or some by name."""
    if isinstance(shapes, Mapping):
        _check_names(inputs, shapes)
        shapes = [shapes.get(info.name, info.shape) for info in inputs]
    _check_count(inputs, len(shapes), "shapes")
    pairs = zip(inputs, shapes, strict=True)
    return [TensorType(info.dtype, _as_shape(shape, info)) for info, shape in pairs]


def in_order(
    inputs: Sequence[TensorInfo], ordered: Sequence[_T], named: Mapping[str, _T]
) -> list[_T]:
    """An array for each input, given the first ones in order and the rest by name."""
    _check_names(inputs, named)
    _check_count(inputs, len(ordered) + len(named), "arrays")
    rest = [info.name for info in inputs[len(ordered) :]]
    for name in rest:
        if name not in named:
            raise InputError(f"no array was given for input {quoted(name)}")
    return [*ordered, *(named[name] for name in rest)]


def are_ready(arrays: Sequence[object], inputs: Sequence[TensorInfo]) -> bool:
    """Whether they need no cast and no resize. It spares a small model half of a call's cost."""
    return len(arrays) == len(inputs) and all(map(_is_ready, arrays, inputs))


def _is_ready(given: object, info: TensorInfo) -> bool:
    return type(given) is np.ndarray and given.shape == info.shape and given.dtype == info.dtype


def as_input(given: ArrayLike, info: TensorInfo) -> Array:
    """`given` as a dense array of the input's type, if that loses nothing but float precision."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"input {quoted(info.name)} is not an array: {error}") from None
    if array.dtype != info.dtype and array.size:
        return _cast(array, info)
    if array.dtype == info.dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, info.dtype, order="C")


def _cast(array: Array, info: TensorInfo) -> Array:
    if array.dtype.kind not in _CASTABLE_KINDS.get(info.dtype.kind, ""):
        raise InputError(f"{_takes(info)}, not {array.dtype.name}")
    if info.dtype.kind in "iu":
        cast = np.array(array, info.dtype, order="C")
        is_lost = array != cast
    else:
        with np.errstate(over="ignore"):
            cast = np.array(array, info.dtype, order="C")
        is_lost = np.isinf(cast) & np.isfinite(array)
    if np.count_nonzero(is_lost):
        raise InputError(f"{_takes(info)}, which cannot hold {array[is_lost][0]}")
    return cast


def _takes(info: TensorInfo) -> str:
    return f"input {quoted(info.name)} takes {dtypes.name(info.dtype)}"


def _check_names(inputs: Sequence[TensorInfo], names: Iterable[str]) -> None:
    require_inputs(names, dict.fromkeys(info.name for info in inputs))


def _check_count(inputs: Sequence[TensorInfo], count: int, what: str) -> None:
    if count != len(inputs):
        listed = listed_inputs(info.name for info in inputs)
        raise InputError(f"{count} {what} were given; {listed}")


def _as_shape(sizes: Iterable[int], info: TensorInfo) -> Shape:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise InputError(f"input {quoted(info.name)}: {sizes!r} is not a shape") from None
    if min(shape, default=0) < 0 and shape != info.shape:
        raise InputError(f"input {quoted(info.name)} cannot take the shape {dims(shape)}")
    return shape
