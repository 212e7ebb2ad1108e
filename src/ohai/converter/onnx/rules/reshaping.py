"""Operators that give the same elements another shape."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.arithmetic import arg_best
from ohai.converter.algebra.movement import gather
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.reshaping import ExpandDims, Flatten, Squeeze
from ohai.ops.selection import ArgMinFusion


@rule("Identity")
def identity(node: SourceNode, x: Tensor) -> Tensor:
    return x


@rule("Reshape")
def reshaped(node: SourceNode, x: Tensor, target: Tensor | None = None) -> Tensor:
    target = node.builder.integers(node["shape"]) if target is None else target
    return reshape(x, target, zero_copies=not node.get("allowzero"))


@rule("Flatten")
def flatten(node: SourceNode, x: Tensor) -> Tensor:
    axis = x.rank if node["axis"] == x.rank else x.axis(node["axis"])
    if axis != 1 or x.rank <= 2:
        return merge(x, axis, x.rank - axis)
    # Axes of 1 can stay where they are stored.
    source = x.stored if x.order[0] == 0 and x.shape[1:].count(1) >= x.rank - 2 else x
    return node.builder.emit(Flatten(), source, shape=(x.shape[0], symbols.product(x.shape[1:])))


@rule("Squeeze")
def squeeze(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axes = node.parameter("axes", axes)
    if axes is None or axes.is_empty:
        if not symbols.is_static(x.shape):
            return node.builder.emit(Squeeze(), x, shape=None)
        return movement.squeeze(x, [axis for axis, n in enumerate(x.shape) if n == 1])
    if axes.data is None:
        shape = symbols.fresh_shape(x.rank - len(axes.entries()))
        return node.builder.emit(Squeeze(), x, axes, shape=shape)
    return movement.squeeze(x, axes.entries())


@rule("Unsqueeze")
def unsqueeze(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axes = node.builder.integers(node["axes"]) if axes is None else axes
    if axes.data is not None:
        return movement.unsqueeze(x, axes.entries())
    # One axis at a time, lowest first. One that is done is raised out of the way.
    count = len(axes.entries())
    rank = x.rank + count
    pending = reshape(axes, [-1]) % rank
    for _ in range(count):
        lowest = gather(pending, arg_best(pending, 0, ArgMinFusion), 0)
        x = node.builder.emit(ExpandDims(), x, lowest, shape=symbols.fresh_shape(x.rank + 1))
        pending = pending + pending.equals(lowest).cast(dtypes.INT32) * rank
    return x
