"""Tells an observer of the file's own nodes, while their normalised forms run one by one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ohai.cpu.memory.blocks import dense
from ohai.cpu.planning.stages import Values, read
from ohai.graph import Array, Graph, Node, Value
from ohai.ops.control import ControlOperator


class Observer(Protocol):
    """Told of each node as it runs. The arrays are valid only during the call."""

    def before(self, node: Node, inputs: Sequence[Array]) -> None: ...

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None: ...


class Report(NamedTuple):
    """A node of the file, and the values that stand for its own in the running graph."""

    node: Node
    inputs: list[Value]
    outputs: list[Value]


class Reports:
    """When each node of `source` starts and ends in `graph`, where `folded` values are constants.

    Normalising may surround a node with conversions. It starts with the node that keeps its name,
    and ends when its own outputs exist. A float16 value is reported as the float32 twin that is
    computed in its place.
    """

    def __init__(self, source: Graph, graph: Graph, folded: Mapping[Value, Value]) -> None:
        self.starts: dict[Node, Report] = {}
        self.ends: dict[Node, Report] = {}
        positions = {node: position for position, node in enumerate(graph.nodes)}
        twins = {value.name: value for node in graph.nodes for value in node.outputs}
        present = set(graph.values())

        def find(value: Value) -> Value:
            if value in present or value.data is not None:
                return value
            return folded.get(value) or twins.get(value.name, value)

        for node in source.nodes:
            report = Report(node, list(map(find, node.inputs)), list(map(find, node.outputs)))
            producers = [
                producer for value in report.outputs if (producer := graph.producer(value))
            ]
            if producers and not isinstance(node.op, ControlOperator):
                first = last = max(producers, key=positions.__getitem__)
                if last.name != node.name and last.inputs:
                    first = graph.producer(last.inputs[0]) or last
                self.starts[first] = self.ends[last] = report
        self.uses = Counter(v for r in self.ends.values() for v in r.inputs + r.outputs)


class Watch:
    """The reports of one pass through a graph. Nodes of lists and closures go unreported."""

    def __init__(self, reports: Reports, observer: Observer) -> None:
        self._reports = reports
        self._observer = observer
        self._uses = reports.uses.copy()

    def needs(self, value: Value) -> bool:
        return self._uses[value] > 0

    def before(self, node: Node, values: Values) -> None:
        if report := self._reports.starts.get(node):
            inputs = _arrays(values, report.inputs)
            if inputs is not None:
                self._observer.before(report.node, inputs)

    def after(self, node: Node, values: Values) -> None:
        if report := self._reports.ends.get(node):
            inputs, outputs = _arrays(values, report.inputs), _arrays(values, report.outputs)
            self._uses.subtract(report.inputs + report.outputs)
            if inputs is not None and outputs is not None:
                self._observer.after(report.node, inputs, outputs)


def _arrays(values: Values, wanted: Sequence[Value]) -> list[Array] | None:
    found = read(values, wanted)
    if all(isinstance(array, np.ndarray) for array in found):
        return list(map(dense, found))
    return None
