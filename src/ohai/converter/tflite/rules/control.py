"""Nodes that run other subgraphs."""

from __future__ import annotations

import functools

from ohai.converter.algebra import flow
from ohai.converter.algebra.movement import END
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule


@rule("IF")
def branch(node: SourceNode, condition: Tensor, *arguments: Tensor) -> list[Tensor]:
    then, otherwise = (
        functools.partial(node.context.call, node[name], arguments)
        for name in ("then_subgraph", "else_subgraph")
    )
    return flow.branch(condition, then, otherwise)


@rule("WHILE")
def loop(node: SourceNode, *first: Tensor) -> list[Tensor]:
    def goes_on(states: list[Tensor]) -> Tensor:
        return node.context.call(node["cond_subgraph"], states)[0]

    def body(index: Tensor, states: list[Tensor]) -> flow.Step:
        following = node.context.call(node["body_subgraph"], states)
        return flow.Step(following, [], goes_on(following))

    return flow.loop(node.builder.integers(END), goes_on(list(first)), first, body).states


@rule("STABLEHLO_COMPOSITE")
def composite(node: SourceNode, *arguments: Tensor) -> list[Tensor]:
    """A named pattern, such as attention, that brings its own definition."""
    return node.context.call(node["decomposition"], arguments)
