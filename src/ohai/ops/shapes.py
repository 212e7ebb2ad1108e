"""Checks of shapes, and arithmetic on them, that many rules share."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from ohai import limits
from ohai.errors import ShapeError
from ohai.graph import Operand, Shape, TensorType
from ohai.sizes import broadcast_size
from ohai.support.text import dims


def resolve_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front. Never a symbol, so it can be a key."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is outside a tensor of rank {rank}")
    return int(axis) % rank


def resolve_axes(axes: Iterable[int], rank: int) -> Shape:
    given = tuple(axes)
    resolved = tuple(resolve_axis(axis, rank) for axis in given)
    if len(set(resolved)) != len(resolved):
        raise ShapeError(f"axes {dims(given)} name one dimension twice")
    return resolved


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            merged = broadcast_size(result[axis], size)
            if merged is None:
                raise ShapeError(f"cannot broadcast {' with '.join(map(dims, shapes))}")
            result[axis] = merged
    return tuple(result)


def require_rank(x: TensorType, rank: int, role: str) -> None:
    if x.rank != rank:
        raise ShapeError(f"{role} must have {rank} dimensions, not {dims(x.shape)}")


def require_shape(x: TensorType, shape: Shape, role: str) -> None:
    if x.shape != shape:
        raise ShapeError(f"{role} must be {dims(shape)}, not {dims(x.shape)}")


def require_size(x: TensorType, size: int, role: str) -> None:
    if x.size != size:
        raise ShapeError(f"{role} must hold {size} values, not {dims(x.shape)}")


def require_same_dtype(first: TensorType, *others: TensorType | None) -> None:
    for other in others:
        if other is not None and other.dtype != first.dtype:
            raise ShapeError(f"{first} and {other} must have one data type")


def require_integers(x: TensorType, role: str) -> None:
    if x.dtype.kind not in "iu":
        raise ShapeError(f"{role} must be integers, not {x}")


def require_broadcasts_to(shape: Shape, target: Shape, role: str) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ShapeError(f"{role} {dims(shape)} does not broadcast to {dims(target)}")


def require_numbers(*operands: TensorType | None) -> None:
    for x in operands:
        if x is not None and x.dtype.kind not in "biuf":
            raise ShapeError(f"it takes numbers, not {x}")


def require_one_number(x: TensorType, role: str) -> None:
    if x.size != 1 or x.dtype.kind not in "biuf":
        raise ShapeError(f"{role} must be one number, not {x}")


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    """`shape` with another size on `axis`, which is counted from the front."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def without_axes(shape: Shape, axes: Container[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def requested_shape(sizes: Operand) -> Shape:
    """The shape that an input spells out."""
    limits.rank.check(sizes.size, "a tensor's rank")
    shape = sizes.ints()
    if any(size < 0 for size in shape):
        raise ShapeError(f"the shape {dims(shape)} has a negative size")
    return shape


def inverse(permutation: Sequence[int]) -> Shape:
    """The order of axes that undoes `permutation`."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
