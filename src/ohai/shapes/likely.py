"""Types for the values whose shapes depend on data, so that rewrites reach past those.

Data decides such a value's sizes, but hardly its data type or its rank. So made-up data tells all
that a rewrite may rely on, and a fused graph's guard checks that against each run.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from ohai.errors import Error
from ohai.graph import Graph, NeedsData, Node, Operand
from ohai.graph.evaluation import infer
from ohai.ops.control import ControlOperator
from ohai.shapes.inference import Types

# As a count it is not 1, which would broadcast. Failing that, 1 is more often an index or a step.
_FILLERS = (7, 1)
_MOST_FILLED = 1 << 16


def add_likely_types(graph: Graph, known: Types) -> None:
    """What no made-up data suits stays unknown, and so does all that follows from it."""
    for node in graph.nodes:
        if all(value in known for value in node.outputs) or isinstance(node.op, ControlOperator):
            continue
        operands = list(filter(None, map(known.operand, node.inputs)))
        with contextlib.suppress(Error):
            if len(operands) == len(node.inputs) and not known.add(node):
                known.update(zip(node.outputs, _likely_results(node, operands), strict=False))


def _likely_results(node: Node, operands: Sequence[Operand]) -> list[Operand]:
    if node.op.takes_symbols:  # An application's own rule is shown only real data.
        for filler in _FILLERS:
            with contextlib.suppress(Error, NeedsData):
                results = infer(node, [_filled(operand, filler) for operand in operands])
                if all(result.size for result in results):
                    return [Operand(result.dtype, result.shape) for result in results]
    return []


def _filled(operand: Operand, filler: int) -> Operand:
    if operand.size > _MOST_FILLED:  # Nor is its real data read here, where no budget counts.
        return Operand(operand.dtype, operand.shape)
    if operand.data is not None or operand.dtype.kind not in "biuf":
        return operand
    return Operand.of(np.full(operand.shape, filler, operand.dtype))
