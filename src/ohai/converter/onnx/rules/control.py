"""If, Loop and Scan."""

from __future__ import annotations

import functools

import numpy as np

from ohai.converter.algebra import flow
from ohai.converter.algebra.movement import END, flip, gather, size
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError


@rule("If")
def branch(node: SourceNode, condition: Tensor) -> list[Tensor]:
    then, otherwise = (
        functools.partial(node.context.translate, node[name], [])
        for name in ("then_branch", "else_branch")
    )
    return flow.branch(condition, then, otherwise)


@rule("Loop")
def loop(
    node: SourceNode, count: Tensor | None = None, go: Tensor | None = None, *states: Tensor
) -> list[Tensor]:
    graph, true = node["body"], node.builder.constant(np.array(True))

    def body(index: Tensor, states: list[Tensor]) -> flow.Step:
        go_on, *results = node.context.translate(graph, [index, true, *states])
        # Without a condition to start from, the loop only counts, if it has a count.
        counts = go is None and count is not None
        return flow.Step(results[: len(states)], results[len(states) :], None if counts else go_on)

    # Exporters write a `while` as a count of 2**63 - 1.
    is_endless = count is None or (count.number or 0) >= END
    limit = node.builder.integers(END) if count is None or is_endless else count
    last = flow.loop(limit, true if go is None and count is None else go, states, body)
    return [*last.states, *last.items]


@rule("Scan")
def scan(node: SourceNode, *inputs: Tensor) -> list[Tensor]:
    if node.version < 9:
        raise UnsupportedError("the batched Scan of opset 8 is not supported")
    graph, count = node["body"], node["num_scan_inputs"]
    axes = node.get("scan_input_axes") or (0,) * count
    directions = node.get("scan_input_directions") or (0,) * count
    series = [
        flip(x, axis) if backward else x
        for x, axis, backward in zip(inputs[-count:], axes, directions, strict=True)
    ]

    def body(index: Tensor, states: list[Tensor]) -> flow.Step:
        items = [gather(x, index, axis) for x, axis in zip(series, axes, strict=True)]
        results = node.context.translate(graph, [*states, *items])
        return flow.Step(results[: len(states)], results[len(states) :])

    last = flow.loop(size(series[0], axes[0]), None, inputs[:-count], body)
    output_axes = node.get("scan_output_axes") or (0,) * len(last.items)
    output_directions = node.get("scan_output_directions") or (0,) * len(last.items)
    stacked = [
        (flip(x, 0) if backward else x).move(0, axis)
        for x, axis, backward in zip(last.items, output_axes, output_directions, strict=True)
    ]
    return [*last.states, *stacked]
