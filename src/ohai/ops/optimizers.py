"""Operators that overwrite variables: optimisers, assignments and moving averages.

They work on flat buffers, because files give a weight, its gradient and its state different
shapes. Their one output is a dummy.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, RunError
from ohai.graph import Array, Operand, Operator, TensorType, dtypes
from ohai.ops.losses import require_alike
from ohai.ops.registry import operator
from ohai.ops.shapes import require_same_dtype, require_size

DUMMY = TensorType(dtypes.FLOAT32, (1,))


def _dummy() -> Array:
    return np.zeros(DUMMY.shape, DUMMY.dtype)


def _flat(*arrays: Array) -> list[Array]:
    """Variables are dense, so these are views."""
    return [array.reshape(-1) for array in arrays]


def _scalars(*arrays: Array) -> list[float]:
    return [array.item() for array in arrays]


def _require_scalars(weight: TensorType, **scalars: TensorType) -> None:
    for role, scalar in scalars.items():
        require_same_dtype(weight, scalar)
        require_size(scalar, 1, role)


def _update_moments(m: Array, v: Array, g: Array, beta1: float, beta2: float) -> None:
    m += (g - m) * (1 - beta1)
    v += (g * g - v) * (1 - beta2)


class Optimizer(Operator):
    """Updates its first input, the weight."""

    kinds: ClassVar[str] = "f"
    gradient_position: ClassVar[int]
    rate_position: ClassVar[int]


@operator
class SGD(Optimizer):
    """`first[0]` is positive until the first step has run."""

    writes: ClassVar[tuple[int, ...]] = (0, 3, 5)
    gradient_position: ClassVar[int] = 1
    rate_position: ClassVar[int] = 2

    nesterov: bool = False
    dampening: float = 0.0
    weight_decay: float = 0.0

    def infer(
        self,
        w: Operand,
        g: Operand,
        rate: Operand,
        velocity: Operand,
        momentum: Operand,
        first: Operand,
    ) -> TensorType:
        if not self.dampening >= 0:
            raise BadAttribute(f"dampening must not be negative, and is {self.dampening}")
        if self.nesterov and self.dampening:
            raise BadAttribute(f"Nesterov momentum takes no dampening, and it is {self.dampening}")
        require_alike(w, gradient=g, velocity=velocity)
        _require_scalars(w, rate=rate, momentum=momentum)
        require_same_dtype(w, first)
        require_size(first, max(first.size, 1), "the first-step flag")
        return DUMMY

    def reference(
        self, w: Array, g: Array, rate: Array, velocity: Array, momentum: Array, first: Array
    ) -> Array:
        w, g, velocity, first = _flat(w, g, velocity, first)
        lr, mu = _scalars(rate, momentum)
        if self.weight_decay:
            g = g + self.weight_decay * w
        if first[0] > 0:
            velocity[:] = g
            first[0] = 0
        elif mu > 0:
            velocity *= mu
            velocity += (1 - self.dampening) * g
        if mu > 0:
            g = g + mu * velocity if self.nesterov else velocity
        w -= lr * g
        return _dummy()


@operator
class ApplyMomentum(Optimizer):
    writes: ClassVar[tuple[int, ...]] = (0, 1)
    gradient_position: ClassVar[int] = 3
    rate_position: ClassVar[int] = 2

    use_nesterov: bool = False
    use_locking: bool = False
    gradient_scale: float = 0.0  # Ignored, as upstream: the graph scales the gradient.

    def infer(
        self, w: Operand, velocity: Operand, rate: Operand, g: Operand, momentum: Operand
    ) -> TensorType:
        require_alike(w, velocity=velocity, gradient=g)
        _require_scalars(w, rate=rate, momentum=momentum)
        return DUMMY

    def reference(self, w: Array, velocity: Array, rate: Array, g: Array, momentum: Array) -> Array:
        w, velocity, g = _flat(w, velocity, g)
        lr, mu = _scalars(rate, momentum)
        velocity *= mu
        velocity += g
        w -= lr * (g + mu * velocity if self.use_nesterov else velocity)
        return _dummy()


@operator
class Adam(Optimizer):
    """The graph, not this operator, advances the powers of the two betas."""

    writes: ClassVar[tuple[int, ...]] = (0, 1, 2)
    gradient_position: ClassVar[int] = 9
    rate_position: ClassVar[int] = 5

    use_locking: bool = False
    use_nesterov: bool = False

    def infer(
        self,
        w: Operand,
        m: Operand,
        v: Operand,
        power1: Operand,
        power2: Operand,
        rate: Operand,
        beta1: Operand,
        beta2: Operand,
        epsilon: Operand,
        g: Operand,
    ) -> TensorType:
        require_alike(w, moment1=m, moment2=v, gradient=g)
        _require_scalars(w, beta1_power=power1, beta2_power=power2, rate=rate)
        _require_scalars(w, beta1=beta1, beta2=beta2, epsilon=epsilon)
        return DUMMY

    def reference(self, w: Array, m: Array, v: Array, *rest: Array) -> Array:
        w, m, v, g = _flat(w, m, v, rest[-1])
        power1, power2, lr, beta1, beta2, epsilon = _scalars(*rest[:-1])
        if not (power1 < 1 and power2 <= 1):
            raise RunError(f"the powers of the betas must be below 1, not {power1} and {power2}")
        _update_moments(m, v, g, beta1, beta2)
        direction = beta1 * m + (1 - beta1) * g if self.use_nesterov else m
        w -= lr * (1 - power2) ** 0.5 / (1 - power1) * direction / (np.sqrt(v) + epsilon)
        return _dummy()


@operator
class AdamWeightDecay(Optimizer):
    """Adam with decoupled weight decay, and without bias correction."""

    writes: ClassVar[tuple[int, ...]] = (0, 1, 2)
    gradient_position: ClassVar[int] = 8
    rate_position: ClassVar[int] = 3

    use_locking: bool = False

    def infer(
        self,
        w: Operand,
        m: Operand,
        v: Operand,
        rate: Operand,
        beta1: Operand,
        beta2: Operand,
        epsilon: Operand,
        decay: Operand,
        g: Operand,
    ) -> TensorType:
        require_alike(w, moment1=m, moment2=v, gradient=g)
        _require_scalars(w, rate=rate, beta1=beta1, beta2=beta2, epsilon=epsilon, decay=decay)
        return DUMMY

    def reference(self, w: Array, m: Array, v: Array, *rest: Array) -> Array:
        w, m, v, g = _flat(w, m, v, rest[-1])
        lr, beta1, beta2, epsilon, decay = _scalars(*rest[:-1])
        _update_moments(m, v, g, beta1, beta2)
        w -= lr * (m / (np.sqrt(v) + epsilon) + decay * w)
        return _dummy()


class _Assignment(Operator):
    writes: ClassVar[tuple[int, ...]] = (0,)

    def infer(self, target: Operand, value: Operand) -> TensorType:
        require_alike(target, value=value)
        return DUMMY


@operator
class Assign(_Assignment):
    def reference(self, target: Array, value: Array) -> Array:
        target[...] = value.reshape(target.shape)
        return _dummy()


@operator
class AssignAdd(_Assignment):
    kinds: ClassVar[str] = "iuf"

    def reference(self, target: Array, value: Array) -> Array:
        target += value.reshape(target.shape)
        return _dummy()


class MovingAverage(Operator):
    """`target += momentum * (value - target)`: how a batch norm's statistics follow its batches."""

    kinds: ClassVar[str] = "f"
    writes: ClassVar[tuple[int, ...]] = (0,)

    def infer(self, target: Operand, value: Operand, momentum: Operand) -> TensorType:
        require_alike(target, value=value)
        _require_scalars(target, momentum=momentum)
        return DUMMY

    def reference(self, target: Array, value: Array, momentum: Array) -> Array:
        target += momentum.item() * (value.reshape(target.shape) - target)
        return _dummy()


class Snapshot(Operator):
    """A copy of a variable, for a node that must not see what an earlier one writes there."""

    def infer(self, x: Operand) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x.copy()
