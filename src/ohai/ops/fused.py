"""Operators that rewrites make of several nodes. No file holds one.

Each means exactly what its parts mean, for every shape, so a resize never undoes a fusion.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, TypeVar

import numpy as np

from ohai.graph import Array, Operand, Operator, TensorType
from ohai.graph.evaluation import checked_type
from ohai.ops.activation import Activation, PReLUFusion
from ohai.ops.arithmetic import AddFusion, AddN, MulFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.joining import Concat
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import moments, standardize
from ohai.ops.scatter import ScatterNdUpdate
from ohai.ops.selection import Where
from ohai.ops.softmax import Softmax, softmax

_T = TypeVar("_T")

# Their kernels can add a bias and a residual, and apply an activation, as they write a result.
Layer = Conv2DFusion | Conv2dTransposeFusion | MatMulFusion | FullConnection


def only_result(result: object) -> Operand:
    assert isinstance(result, TensorType)
    return Operand(result.dtype, result.shape)


class Fused(Operator):
    """`activation(core(inputs) + residual)`, where the residual is an extra, last input.

    With `decode`, the second input holds the weights as a file stores them, and `decode` makes
    floats of them. A convolution may end in a PReLU instead, with one of `slopes` for each channel.
    """

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    core: Operator
    decode: Operator | None = None
    has_residual: bool = False
    activation: Activation | None = None
    slopes: tuple[float, ...] = ()

    def core_operands(self, inputs: Sequence[Operand]) -> list[Operand]:
        own = list(inputs[:-1] if self.has_residual else inputs)
        if self.decode is not None:
            own[1] = only_result(self.decode.infer(own[1]))
        return own

    def infer(self, *inputs: Operand) -> TensorType:
        result = only_result(self.core.infer(*self.core_operands(inputs)))
        if self.has_residual:
            result = only_result(AddFusion().infer(result, inputs[-1]))
        return result if self.activation is None else self.activation.infer(result)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        x, *others = inputs[:-1] if self.has_residual else inputs
        if self.decode is not None:
            others[0] = only_result(self.decode.infer(Operand(others[0].dtype, others[0].shape)))
        return self.core.flops((x, *others), result)

    def reference(self, *inputs: Array) -> Array:
        own = list(inputs[:-1] if self.has_residual else inputs)
        if self.decode is not None:
            own[1] = self.decode.reference(own[1])
        result: Array = self.core.reference(*own)
        if self.has_residual:
            result = result + inputs[-1]
        if self.slopes:
            return PReLUFusion().reference(result, np.array(self.slopes, result.dtype))
        return result if self.activation is None else self.activation.reference(result)


def as_fused(op: Operator) -> Fused:
    return op if isinstance(op, Fused) else Fused(core=op)


def own_activation(op: Operator) -> ActivationType:
    """The activation that a file has fused into `op`."""
    return getattr(op, "activation_type", ActivationType.NO_ACTIVATION)


class Chain(Operator):
    """Layers that each feed the next. The inputs are the first one's, then each one's others."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    links: tuple[tuple[Operator, int], ...]  # Each layer, and how many other inputs it has.

    def layers(self, inputs: Sequence[_T]) -> Iterator[tuple[Operator, Sequence[_T]]]:
        start = 1
        for op, count in self.links:
            yield op, inputs[start : start + count]
            start += count

    def infer(self, x: Operand, *others: Operand) -> TensorType:
        for op, own in self.layers((x, *others)):
            x = only_result(checked_type(only_result(op.infer(x, *own))))
        return x

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        x, *others = (Operand(given.dtype, given.shape) for given in inputs)
        total = 0
        for op, own in self.layers((x, *others)):
            y = only_result(op.infer(x, *own))
            total += op.flops((x, *own), y)
            x = y
        return total

    def reference(self, x: Array, *others: Array) -> Array:
        for op, own in self.layers((x, *others)):
            x = op.reference(x, *own)
        return x


class MultiplyAdd(Operator):
    """`a * b + c`, with the product rounded as a node of its own would round it."""

    kinds: ClassVar[str] = "f"
    is_elementwise: ClassVar[bool] = True
    flops_per_result: ClassVar[int] = 2

    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def infer(self, a: Operand, b: Operand, c: Operand) -> TensorType:
        return AddFusion(**self.attributes).infer(only_result(MulFusion().infer(a, b)), c)

    def reference(self, a: Array, b: Array, c: Array) -> Array:
        return AddFusion(**self.attributes).reference(np.asarray(a * b), c)


class Pointwise(Operator):
    """Element-wise operators, of which only the last one's result is wanted.

    Each names its operands by their places among the inputs, and then the results before its own.
    """

    kinds: ClassVar[str] = "f"
    is_elementwise: ClassVar[bool] = True

    stages: tuple[tuple[Operator, tuple[int, ...]], ...]

    def infer(self, *inputs: Operand) -> TensorType:
        values = list(inputs)
        for op, places in self.stages:
            values.append(only_result(op.infer(*(values[place] for place in places))))
        return values[-1]

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return sum(as_fused(op).core.flops_per_result for op, _ in self.stages) * result.size

    def reference(self, *inputs: Array) -> Array:
        values = list(inputs)
        for op, places in self.stages:
            values.append(np.asarray(op.reference(*(values[place] for place in places))))
        return values[-1]


class Widen(Operator):
    """float16 or bytes to float32."""

    kinds: ClassVar[str] = "uf"
    flops_per_result: ClassVar[int] = 1

    def infer(self, x: Operand) -> TensorType:
        return x.with_dtype(np.dtype(np.float32))

    def reference(self, x: Array) -> Array:
        return x.astype(np.float32)


class ScaledAttention(Operator):
    """`mix(softmax(score(query, key) * scale + mask), value)`, along the last axis."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    score: MatMulFusion
    mix: MatMulFusion
    scale: float = 1.0
    clears_nan: bool = False  # Whether a weight that is NaN counts as 0.

    def scores(self, query: Operand, key: Operand, mask: Operand | None = None) -> Operand:
        product = only_result(self.score.infer(query, key))
        return product if mask is None else only_result(AddFusion().infer(product, mask))

    def infer(
        self, query: Operand, key: Operand, value: Operand, mask: Operand | None = None
    ) -> TensorType:
        weights = only_result(Softmax(axis=(-1,)).infer(self.scores(query, key, mask)))
        return self.mix.infer(weights, value)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        query, key, value = (Operand(given.dtype, given.shape) for given in inputs[:3])
        scores = self.scores(query, key)
        return self.score.flops((query, key), scores) + self.mix.flops((scores, value), result)

    def reference(self, query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
        scores = self.score.reference(query, key) * np.float32(self.scale)
        weights = softmax(scores if mask is None else scores + mask, -1)
        if self.clears_nan:
            weights[np.isnan(weights)] = 0
        return self.mix.reference(weights, value)


class UpdateCache(Operator):
    """`scatter(concat(where(is_kept, past, filler), room), targets, new)`, in one pass."""

    kinds: ClassVar[str] = "b"
    flops_per_result: ClassVar[int] = 1

    join: Concat

    def infer(
        self,
        is_kept: Operand,
        past: Operand,
        filler: Operand,
        room: Operand,
        targets: Operand,
        new: Operand,
    ) -> TensorType:
        kept = only_result(checked_type(Where().infer(is_kept, past, filler)))
        return ScatterNdUpdate().infer(only_result(self.join.infer(kept, room)), targets, new)

    def reference(
        self, is_kept: Array, past: Array, filler: Array, room: Array, targets: Array, new: Array
    ) -> Array:
        joined = self.join.reference(Where().reference(is_kept, past, filler), room)
        return ScatterNdUpdate().reference(joined, targets, new)


class RowNorm(Operator):
    """`x / sqrt(mean(x^2) + epsilon) * gamma + beta`, along the last axis.

    With `centred`, x first loses its mean. Unlike a LayerNormFusion's, the parameters broadcast.
    """

    kinds: ClassVar[str] = "f"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)
    flops_per_result: ClassVar[int] = 1

    epsilon: float
    centred: bool

    def infer(self, x: Operand, *parameters: Operand) -> TensorType:
        return AddN().infer(x, *parameters)

    def reference(self, x: Array, gamma: Array | None = None, beta: Array | None = None) -> Array:
        if self.centred:
            y = standardize(x, *moments(x, (x.ndim - 1,)), self.epsilon)
        else:
            squares = np.square(x).sum(-1, keepdims=True) / max(1, x.shape[-1])
            y = x / np.sqrt(squares + x.dtype.type(self.epsilon))
        y = y if gamma is None else y * gamma
        return y if beta is None else y + beta
