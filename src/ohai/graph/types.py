"""What is known about a tensor before it is computed."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import dtypes
from ohai.graph.dtypes import DType as DType
from ohai.support.text import dims

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]


class Format(IntEnum):
    """A tensor's layout label. It describes the order of the dimensions and never changes it."""

    NCHW = 0
    NHWC = 1
    NHWC4 = 2
    HWKC = 3
    HWCK = 4
    KCHW = 5
    CKHW = 6
    KHWC = 7
    CHWK = 8
    HW = 9
    HW4 = 10
    NC = 11
    NC4 = 12
    NC4HW4 = 13
    NUM_OF_FORMAT = 14
    NCDHW = 15
    NWC = 16
    NCW = 17
    NC8HW8 = 18


class NeedsData(Exception):
    """A shape rule's answer when the shape depends on values that only a run will show."""

    def __init__(self, operand: Operand | None = None) -> None:
        self.operand = operand  # The input whose numbers were wanted, if they alone were.


class TensorType:
    """An element type and a shape. A file may declare -1 dimensions; shape rules never see one."""

    __slots__ = ("dtype", "shape")

    def __init__(self, dtype: DType, shape: Shape) -> None:
        self.dtype = dtype
        self.shape = shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_known(self) -> bool:
        return all(size >= 0 for size in self.shape)

    def with_shape(self, shape: Shape | list[int]) -> TensorType:
        return TensorType(self.dtype, tuple(shape))

    def with_dtype(self, dtype: DType) -> TensorType:
        return TensorType(dtype, self.shape)

    def placeholder(self) -> Array:
        """A read-only array of zeros of this type that takes no memory."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorType):
            return NotImplemented
        return self.shape == other.shape and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"{dtypes.name(self.dtype)}{dims(self.shape)}"


class Operand(TensorType):
    """An input as a shape rule sees it: its type, and its values if they are known already."""

    __slots__ = ("data",)

    def __init__(self, dtype: DType, shape: Shape, data: Array | None = None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.data = data

    @staticmethod
    def of(array: Array) -> Operand:
        return Operand(array.dtype, array.shape, array)

    def values(self) -> Array:
        """The values. If they are not known yet, the node is planned when they are."""
        if self.data is None:
            raise NeedsData
        return self.data

    def numbers(self) -> tuple[Any, ...]:
        """The values, flattened. Unlike `values`, this lets those that vary stay symbols."""
        if self.data is None:
            raise NeedsData(self)
        return tuple(self.values().ravel().tolist())

    def ints(self) -> Shape:
        """The values, flattened: for shapes, axes and permutations."""
        if self.size == 0:
            return ()
        if self.dtype.kind not in "iu":
            raise ShapeError(f"a shape, axis or count must be an integer, not {self}")
        return self.numbers()

    def one_int(self) -> int:
        if self.size != 1:
            raise ShapeError(f"one integer is needed, not {self}")
        return self.ints()[0]
