"""Gathers."""

from __future__ import annotations

from ohai.converter.algebra import indexing, movement
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.indexing import ReverseSequence


@rule("GATHER")
def gather(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    axis, batch = x.axis(node["axis"]), node["batch_dims"]
    if not batch:
        return movement.gather(x, indices, axis)
    batch += indices.rank * (batch < 0)
    y = indexing.gather_nd(x.move(axis, batch), movement.unsqueeze(indices, [-1]), batch)
    # The axes between the batch and `axis` have come out after those of the indices.
    end = indices.rank + axis - batch
    picked, passed = range(batch, indices.rank), range(indices.rank, end)
    return y.transpose([*range(batch), *passed, *picked, *range(end, y.rank)])


@rule("EMBEDDING_LOOKUP")
def embedding_lookup(node: SourceNode, indices: Tensor, table: Tensor) -> Tensor:
    return movement.gather(table, indices, 0)


@rule("GATHER_ND")
def gather_nd(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(x, indices, 0)


@rule("REVERSE_SEQUENCE")
def reverse_sequence(node: SourceNode, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = x.place(node["seq_dim"]), x.place(node["batch_dim"])
    return x.apply(ReverseSequence(seq_dim=time, batch_dim=batch), lengths)
