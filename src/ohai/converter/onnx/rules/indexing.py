"""Gathers."""

from __future__ import annotations

from ohai.converter.algebra import indexing, movement
from ohai.converter.algebra.indexing import take_along, wrapped
from ohai.converter.algebra.movement import expand, positions, size, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.indexing import ReverseSequence


@rule("Gather")
def gather(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    return movement.gather(x, indices, node["axis"])


@rule("GatherElements")
def gather_elements(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    return take_along(x, wrapped(indices, size(x, axis)), axis)


@rule("GatherND")
def gather_nd(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(x, indices, node.get("batch_dims", 0))


def wrapped_coordinates(indices: Tensor, axis: int) -> Tensor:
    """Each element's own position, but for `axis`, where it is the element's value."""
    columns = [indices if i == axis else positions(indices, i) for i in range(indices.rank)]
    return movement.stack([expand(column, sizes(indices)) for column in columns], -1)


@rule("ReverseSequence")
def reverse_sequence(node: SourceNode, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = x.place(node["time_axis"]), x.place(node["batch_axis"])
    return x.apply(ReverseSequence(seq_dim=time, batch_dim=batch), lengths)
