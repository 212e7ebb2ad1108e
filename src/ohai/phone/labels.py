"""The layout labels that a phone works out for itself, whatever a file stores on results."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from ohai.graph import Format, Graph, Node, Shape, Value
from ohai.ops.arithmetic import Binary, PowFusion
from ohai.ops.convolution import Convolution
from ohai.ops.generation import OneHot
from ohai.ops.image import Resize, ROIPooling
from ohai.ops.layout import TO_NCHW, TO_NHWC, BatchMove, DepthMove, Transpose
from ohai.ops.pooling import Pooling
from ohai.ops.scatter import ScatterNd
from ohai.ops.selection import Where

# Their shape rules refuse a first input that is labelled NCHW.
NEED_NHWC = (BatchMove, Convolution, DepthMove, Pooling, Resize, ROIPooling)
# The result of any other has the label of its first input.
_LABELLED_BY = {OneHot: 2, ScatterNd: 1, Where: 1}
# The label that a transpose of four axes gives, by its permutation.
TRANSPOSED: dict[Shape, Format] = {TO_NHWC: Format.NHWC, TO_NCHW: Format.NCHW}


class Label(NamedTuple):
    """As the model is built, and as it runs. None is one that depends on a subgraph's caller."""

    built: Format | None
    running: Format | None


class Labels:
    """It is told a graph's nodes in order. `late` holds the values that only a run gives shapes."""

    def __init__(self, graph: Graph, late: Container[Value], is_entry: bool) -> None:
        self._late = late
        self._known = {} if is_entry else dict.fromkeys(graph.inputs, Label(None, None))
        self._inputs = set(graph.inputs if is_entry else ())

    def __getitem__(self, value: Value) -> Label:
        return self._known.get(value) or Label(value.format, value.format)

    def follow(self, node: Node) -> None:
        if node.inputs:
            self._known.update(dict.fromkeys(node.outputs, self._after(node)))

    def _after(self, node: Node) -> Label:
        first, *others = node.inputs
        if isinstance(node.op, Binary) and not isinstance(node.op, PowFusion) and others:
            return self._of_arithmetic(first, others[0], node.outputs[0] in self._late)
        if isinstance(node.op, Transpose) and others and others[0].data is not None:
            order = tuple(others[0].data.ravel().tolist())
            return Label(*(_transposed(each, order) for each in self[first]))
        return self[node.inputs[min(_LABELLED_BY.get(type(node.op), 0), len(others))]]

    def _of_arithmetic(self, a: Value, b: Value, is_late: bool) -> Label:
        """It takes `b`'s if `a` has fewer axes, or holds data, as everything does in a run."""
        leader = b if a.data is not None or self._rank(a) < self._rank(b) else a
        return Label(self[leader].built, self[b if is_late else leader].running)

    def _rank(self, value: Value) -> int:
        """An unknown shape is [-1]."""
        is_unknown = value in self._late and value not in self._inputs
        return 1 if is_unknown or value.type is None else value.type.rank


def _transposed(label: Format | None, order: Shape) -> Format | None:
    if order == (0, 2, 1):
        return label if label is None else Format.NHWC if label == Format.NCHW else Format.NCHW
    return TRANSPOSED.get(order, label)
