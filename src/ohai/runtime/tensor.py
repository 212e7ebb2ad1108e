"""A model's inputs and outputs as callers see them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, DType, Format, Shape, TensorType, dtypes
from ohai.support.text import quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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


def as_input(given: ArrayLike, info: TensorInfo) -> Array:
    """`given` as a dense array of the input's type, if that loses nothing but float precision."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"input {quoted(info.name)} is not an array: {error}") from None
    if array.dtype != info.dtype:
        _check_cast(array, info)
    elif array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, info.dtype, order="C")


def _check_cast(array: Array, info: TensorInfo) -> None:
    wanted = f"input {quoted(info.name)} takes {dtypes.name(info.dtype)}"
    if array.dtype.kind not in {"f": "fiub", "i": "iub", "u": "iub"}.get(info.dtype.kind, ""):
        if array.size:
            raise InputError(f"{wanted}, not {dtypes.name(array.dtype)}")
    elif info.dtype.kind in "iu" and array.size:
        bounds = np.iinfo(info.dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not bounds.min <= extreme <= bounds.max:
                raise InputError(f"{wanted}, which cannot hold {extreme}")
