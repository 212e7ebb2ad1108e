"""Operators that make a tensor from sizes, or tell a tensor's sizes."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import where
from ohai.converter.algebra.movement import arange, expand, full, sizes, unsqueeze
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule


@rule("SHAPE")
def shape_of(node: SourceNode, x: Tensor) -> Tensor:
    return sizes(node.stored(0))


@rule("RANK")
def rank_of(node: SourceNode, x: Tensor) -> Tensor:
    return node.builder.integers(x.rank)


@rule("FILL")
def fill(node: SourceNode, target: Tensor, value: Tensor) -> Tensor:
    if value.number is None:
        return expand(scalar(value), target)
    return full(node.builder, target, value.number, value.dtype)


@rule("ZEROS_LIKE")
def zeros_like(node: SourceNode, x: Tensor) -> Tensor:
    return full(node.builder, sizes(x), 0, x.dtype)


@rule("RANGE")
def sequence(node: SourceNode, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return arange(scalar(start), scalar(limit), scalar(delta))


@rule("ONE_HOT")
def one_hot(node: SourceNode, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    is_hot = unsqueeze(indices, [-1]).equals(arange(0, scalar(depth)))
    return where(is_hot, scalar(on), scalar(off)).move(-1, node["axis"])
