"""Operators that read elements at positions given by another tensor."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import ModelError, RunError, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.joining import concatenated
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    require_integers,
    require_rank,
    require_shape,
    resolve_axes,
    resolve_axis,
    with_size,
)
from ohai.support.text import dims


def checked_indices(indices: Array, length: int, *, from_end: bool = True) -> Array:
    """`indices`, if all fit an axis of `length`. With `from_end`, negative ones count back."""
    if indices.size:
        for extreme in (int(indices.min()), int(indices.max())):
            if not (-length if from_end else 0) <= extreme < length:
                raise RunError(f"index {extreme} is outside an axis of length {length}")
    return indices.astype(np.intp, "C", copy=False)  # numpy writes in the order of memory.


def slices_shape(shape: Shape, indices: TensorType) -> Shape:
    """The shape of the slices that `indices` names: each of its rows holds leading coordinates."""
    require_integers(indices, "the indices")
    if not indices.rank or not 0 < indices.shape[-1] <= len(shape):
        raise ShapeError(f"indices {dims(indices.shape)} are not coordinates in {dims(shape)}")
    return indices.shape[:-1] + shape[indices.shape[-1] :]


def slices_index(shape: Shape, indices: Array, *, from_end: bool = True) -> tuple[Array, ...]:
    """The numpy index of those slices."""
    return tuple(
        checked_indices(indices[..., axis], shape[axis], from_end=from_end)
        for axis in range(indices.shape[-1])
    )


def check_element_indices(x: TensorType, indices: TensorType, axis: int) -> None:
    """Each index stands for its own position, except along `axis`."""
    require_integers(indices, "the indices")
    axis = resolve_axis(axis, x.rank)
    pairs = zip(with_size(indices.shape, axis, 0), x.shape, strict=False)
    if indices.rank != x.rank or any(count > size for count, size in pairs):
        raise ShapeError(f"indices {dims(indices.shape)} do not fit {dims(x.shape)}")


def elements_index(shape: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """The numpy index of those elements."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = checked_indices(indices, shape[axis])
    return tuple(index)


@operator
class Gather(Operator):
    """Negative indices count from the end."""

    only_moves: ClassVar[bool] = True

    def infer(self, x: Operand, indices: Operand, axis: Operand | None = None) -> TensorType:
        require_integers(indices, "the indices")
        along = resolve_axis(0 if axis is None else axis.one_int(), x.rank)
        return x.with_shape(x.shape[:along] + indices.shape + x.shape[along + 1 :])

    def reference(self, x: Array, indices: Array, axis: Array | None = None) -> Array:
        along = 0 if axis is None else axis.item() % x.ndim
        return np.asarray(x.take(checked_indices(indices, x.shape[along]), along))


@operator
class GatherD(Operator):
    """ONNX's GatherElements."""

    only_moves: ClassVar[bool] = True

    def infer(self, x: Operand, axis: Operand, indices: Operand) -> TensorType:
        check_element_indices(x, indices, axis.one_int())
        return x.with_shape(indices.shape)

    def reference(self, x: Array, axis: Array, indices: Array) -> Array:
        return x[elements_index(x.shape, indices, axis.item())]


@operator
class GatherNd(Operator):
    only_moves: ClassVar[bool] = True

    def infer(self, x: Operand, indices: Operand) -> TensorType:
        return x.with_shape(slices_shape(x.shape, indices))

    def reference(self, x: Array, indices: Array) -> Array:
        return np.asarray(x[slices_index(x.shape, indices)])


@operator
class EmbeddingLookupFusion(Operator):
    """Rows of the joined tables; the ids come last. A `max_norm` rescales each row to that sum."""

    kinds: ClassVar[str] = "iuf"

    max_norm: float = 0.0

    def infer(self, table: Operand, *others: Operand) -> TensorType:
        if not others:
            raise ModelError("it has 1 input and takes at least 2")
        *more_tables, ids = others
        require_integers(ids, "the ids")
        return table.with_shape(ids.shape + concatenated(0, table, *more_tables).shape[1:])

    def reference(self, *inputs: Array) -> Array:
        *tables, ids = inputs
        table = np.concatenate(tables) if len(tables) > 1 else tables[0]
        rows = table.take(checked_indices(ids, len(table), from_end=False), 0)
        if self.max_norm:
            sums = rows.sum(tuple(range(ids.ndim, rows.ndim)), keepdims=True)
            rows = rows * np.where(sums == 0, 1, self.max_norm / sums)
        return np.asarray(rows, table.dtype)


@operator
class ReverseSequence(Operator):
    """Reverses the first `lengths[i]` steps of each sequence i."""

    only_moves: ClassVar[bool] = True

    seq_dim: int = 0
    batch_dim: int = 0

    def infer(self, x: Operand, lengths: Operand) -> TensorType:
        batch_axis, _ = resolve_axes((self.batch_dim, self.seq_dim), x.rank)
        require_integers(lengths, "the lengths")
        require_shape(lengths, (x.shape[batch_axis],), "the lengths")
        return x

    def reference(self, x: Array, lengths: Array) -> Array:
        axes = (self.batch_dim, self.seq_dim)
        sequences = np.moveaxis(x, axes, (0, 1))
        batch, longest = sequences.shape[:2]
        ends = lengths.astype(np.intp)[:, None]
        if (misfits := ends[(ends < 0) | (ends > longest)]).size:
            raise RunError(f"length {misfits[0]} does not fit sequences of {longest} steps")
        steps = np.arange(longest)
        sources = np.where(steps < ends, ends - 1 - steps, steps)
        return np.moveaxis(sequences[np.arange(batch)[:, None], sources], (0, 1), axes)


@operator
class InvertPermutation(Operator):
    kinds: ClassVar[str] = "iu"

    def infer(self, permutation: Operand) -> TensorType:
        require_rank(permutation, 1, "the permutation")
        return permutation

    def reference(self, permutation: Array) -> Array:
        count = len(permutation)
        inverse = np.full(count, -1)
        inverse[checked_indices(permutation, count, from_end=False)] = np.arange(count)
        if (inverse < 0).any():
            raise RunError(f"the input is not a permutation: it lacks {inverse.argmin()}")
        return inverse.astype(permutation.dtype)
