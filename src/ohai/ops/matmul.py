"""Matrix products, and the frame splicing that speech models put in front of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.graph.evaluation import checked_type
from ohai.ops.activation import activate, check_fused
from ohai.ops.attributes import ActivationType
from ohai.ops.registry import operator
from ohai.ops.shapes import broadcast, require_rank, require_same_dtype, require_size, resolve_axis
from ohai.support.text import dims


class Product(NamedTuple):
    """`[*a_batch, rows, depth]` times `[*b_batch, depth, columns]`, after any transposition."""

    a_batch: Shape
    b_batch: Shape
    rows: int
    depth: int
    columns: int


@operator
class MatMulFusion(Operator):
    """A vector `a` is one row, which the result keeps. A vector `b` is a column, which it drops.

    The bias usually holds one value per column, but may be anything that broadcasts to the result.
    """

    growth: ClassVar[float] = 1.5
    kinds: ClassVar[str] = "iuf"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    transpose_a: bool = False
    transpose_b: bool = False
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def product(self, a_shape: Shape, b_shape: Shape) -> Product:
        if a_shape and b_shape:
            rows, depth = _last_two(a_shape, self.transpose_a)
            b_depth, columns = _last_two(b_shape, self.transpose_b or len(b_shape) == 1)
            if depth == b_depth:
                return Product(a_shape[:-2], b_shape[:-2], rows, depth, columns)
        a, b = _describe(a_shape, self.transpose_a), _describe(b_shape, self.transpose_b)
        raise ShapeError(f"cannot multiply {a} by {b}")

    def output_shape(self, a_shape: Shape, b_shape: Shape) -> Shape:
        a_batch, b_batch, rows, _, columns = self.product(a_shape, b_shape)
        if len(b_shape) == 1 and not self.transpose_b:
            return (*a_batch, rows)
        try:
            return (*broadcast(a_batch, b_batch), rows, columns)
        except ShapeError as error:
            raise error.at(f"cannot multiply {dims(a_shape)} by {dims(b_shape)}") from None

    def infer(self, a: Operand, b: Operand, bias: Operand | None = None) -> TensorType:
        require_same_dtype(a, b, bias)
        check_fused(self.activation_type, a)
        shape = self.output_shape(a.shape, b.shape)
        if bias is not None and not _broadcasts_to(bias.shape, shape):
            raise ShapeError(f"the bias {dims(bias.shape)} does not fit the result {dims(shape)}")
        return a.with_shape(shape)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return 2 * result.size * self.product(inputs[0].shape, inputs[1].shape).depth

    def reference(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        shape = self.output_shape(a.shape, b.shape)
        left, right = np.atleast_2d(a, b)
        if self.transpose_a:
            left = left.swapaxes(-1, -2)
        if self.transpose_b or b.ndim == 1:
            right = right.swapaxes(-1, -2)
        if right.ndim == 2:  # One tall product is quicker than a batch of them.
            left = left.reshape(math.prod(left.shape[:-1]), left.shape[-1])
        y = (left @ right).reshape(shape)
        return activate(y if bias is None else y + bias, self.activation_type)


def _last_two(shape: Shape, transposed: bool) -> Shape:
    matrix = (1, *shape)[-2:]
    return matrix[::-1] if transposed else matrix


def _describe(shape: Shape, transposed: bool) -> str:
    return dims(shape) + (" transposed" if transposed else "")


def _broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Leading dimensions of 1 that `target` lacks are allowed."""
    padded = (1,) * (len(shape) - len(target)) + target
    return all(size in (1, full) for size, full in zip(shape[::-1], padded[::-1], strict=False))


@operator
class FullConnection(Operator):
    """`x`, cut into rows as long as those of the weights [columns, depth], times each of those."""

    growth: ClassVar[float] = 1.5
    kinds: ClassVar[str] = "iuf"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    has_bias: bool = False  # The number of inputs decides.
    use_axis: bool = False
    axis: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def row_shape(self, x_shape: Shape, w_shape: Shape) -> Shape:
        """The result's shape, less its last dimension."""
        depth = w_shape[1]
        if self.use_axis:
            axis = resolve_axis(self.axis, len(x_shape))
            if math.prod(x_shape[axis:]) == depth:
                return x_shape[:axis]
        elif depth == 0 and x_shape[-1:] == (0,):
            return (math.prod(x_shape[:-1]),)
        elif depth and math.prod(x_shape) % depth == 0:
            return (math.prod(x_shape) // depth,)
        raise ShapeError(f"cannot cut {dims(x_shape)} into rows for the weights {dims(w_shape)}")

    def infer(self, x: Operand, w: Operand, bias: Operand | None = None) -> TensorType:
        require_rank(w, 2, "the weights")
        require_same_dtype(x, w, bias)
        check_fused(self.activation_type, x)
        if bias is not None:
            require_size(bias, w.shape[0], "the bias")
        return x.with_shape((*self.row_shape(x.shape, w.shape), w.shape[0]))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return 2 * result.size * inputs[1].shape[1]

    def reference(self, x: Array, w: Array, bias: Array | None = None) -> Array:
        rows = self.row_shape(x.shape, w.shape)
        y = x.reshape(math.prod(rows), w.shape[1]) @ w.T
        if bias is not None:
            y += bias.ravel()
        return activate(y.reshape(*rows, len(w)), self.activation_type)


def _spliced_shape(x_shape: Shape, context: Shape, output_dim: int) -> Shape:
    """The shape of [batch, frames, width] once each frame is joined with its `context`."""
    if not context:
        raise BadAttribute("context must not be empty")
    batch, frames, width = x_shape
    if output_dim != len(context) * width:
        raise ShapeError(
            f"output_dim {output_dim} is not the width of {len(context)} frames of {dims(x_shape)}"
        )
    reach = max(context) - min(context)
    if 0 < frames < reach:
        raise ShapeError(f"{dims(x_shape)} has too few frames for the context {dims(context)}")
    return batch, max(0, frames - reach), output_dim


@operator
class Splice(Operator):
    """Kaldi's splicing: an output row joins `len(context)` frames, named by `forward_indexes`."""

    only_moves: ClassVar[bool] = True

    context: tuple[int, ...] = ()
    forward_indexes: tuple[int, ...] = ()
    output_dim: int = 0

    def infer(self, x: Operand) -> TensorType:
        require_rank(x, 3, "the input")
        shape = _spliced_shape(x.shape, self.context, self.output_dim)
        needed = shape[1] * len(self.context)
        frames = self.forward_indexes[:needed]
        if len(frames) < needed or not all(0 <= frame < x.shape[1] for frame in frames):
            raise ShapeError(f"forward_indexes must name {needed} frames of {dims(x.shape)}")
        return x.with_shape(shape)

    def reference(self, x: Array) -> Array:
        shape = _spliced_shape(x.shape, self.context, self.output_dim)
        frames = np.array(self.forward_indexes[: shape[1] * len(self.context)], np.intp)
        return x[:, frames].reshape(shape)


@operator
class Affine(Operator):
    """Splicing, then a matrix product. Every row is computed afresh: a run keeps no state."""

    growth: ClassVar[float] = 1.5
    kinds: ClassVar[str] = "f"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    context: tuple[int, ...] = ()
    output_dim: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION
    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, x: Operand, w: Operand, bias: Operand | None = None) -> TensorType:
        require_rank(x, 3, "the input")
        spliced = Operand(x.dtype, _spliced_shape(x.shape, self.context, self.output_dim))
        checked_type(spliced)
        return self._matmul().infer(spliced, w, bias)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        spliced = _spliced_shape(inputs[0].shape, self.context, self.output_dim)
        return self._matmul().flops([inputs[0].with_shape(spliced), inputs[1]], result)

    def reference(self, x: Array, w: Array, bias: Array | None = None) -> Array:
        shape = _spliced_shape(x.shape, self.context, self.output_dim)
        frames = np.arange(shape[1])[:, None] + np.subtract(self.context, min(self.context))
        return self._matmul().reference(x[:, frames].reshape(shape), w, bias)

    def _matmul(self) -> MatMulFusion:
        return MatMulFusion(
            transpose_a=self.transpose_a,
            transpose_b=self.transpose_b,
            activation_type=self.activation_type,
        )
