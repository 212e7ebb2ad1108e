"""Shape inference through control flow, by following every branch that a run could take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai.graph import Graph, NeedsData, Operand, TensorType, Value
from ohai.ops.control import Call, PartialFusion, Switch, SwitchLayer
from ohai.passes.inference import Folder, stored_operands

# A loop whose shapes keep changing is given up after this many passes over the model.
_MOST_PASSES = 4
_DEEPEST = 16
_MOST_BRANCHES = 64


class _Entry(NamedTuple):
    """A way into a graph, of which 0 is the main one."""

    graph: int
    types: tuple[TensorType, ...]


def result_types(main: Graph, types: Sequence[TensorType]) -> list[TensorType] | None:
    """The outputs' types, if they are the same on every route and no data decides them."""
    try:
        return _Walker(main).results([_Entry(0, tuple(types))], 0)
    except NeedsData:
        return None


class _Walker:
    """Raises NeedsData for all that only a run can tell."""

    def __init__(self, main: Graph) -> None:
        self._graphs = [main, *main.subgraphs]
        self._budget = _MOST_PASSES * sum(1 + len(graph.values()) for graph in self._graphs)
        self._folder = Folder()

    def results(self, entries: Sequence[_Entry], depth: int) -> list[TensorType]:
        waiting, seen, endings = list(entries), set(entries), set()
        while waiting and depth < _DEEPEST:
            following, results = self._visit(waiting.pop(), depth)
            waiting += set(following) - seen
            seen.update(following)
            if not following:
                endings.add(results)
        if len(endings) != 1:
            raise NeedsData
        return list(endings.pop())

    def _visit(self, entry: _Entry, depth: int) -> tuple[list[_Entry], tuple[TensorType, ...]]:
        """Where the graph's tail call may lead or, if it has none, its results."""
        graph = self._enter(entry)
        known = stored_operands(graph.values())
        known.update(zip(graph.inputs, map(_operand, entry.types), strict=True))
        closures: dict[Value, list[_Entry]] = {}
        for node in graph.nodes:
            if isinstance(node.op, PartialFusion):
                bound = _Entry(node.op.sub_graph_index, _types(known, node.inputs))
                closures.update((value, [bound]) for value in node.outputs)
            elif isinstance(node.op, Switch | SwitchLayer):
                closures.update(dict.fromkeys(node.outputs, _entries(closures, node.inputs[1:])))
            elif isinstance(node.op, Call):
                entries = _entries(closures, node.inputs)
                if node.op.is_tail_call:
                    return entries, ()
                results = self.results(entries, depth + 1)
                if len(results) != len(node.outputs):
                    raise NeedsData
                known.update(zip(node.outputs, map(_operand, results), strict=True))
            elif all(value in known for value in node.inputs):
                operands = self._folder.results(node, [known[value] for value in node.inputs])
                known.update(zip(node.outputs, operands, strict=True))
        return [], _types(known, graph.outputs)

    def _enter(self, entry: _Entry) -> Graph:
        if not 0 <= entry.graph < len(self._graphs):
            raise NeedsData
        graph = self._graphs[entry.graph]
        self._budget -= 1 + len(graph.values())
        if self._budget < 0 or len(graph.inputs) != len(entry.types):
            raise NeedsData
        return graph


def _operand(given: TensorType) -> Operand:
    return Operand(given.dtype, given.shape)


def _types(known: dict[Value, Operand], values: Sequence[Value]) -> tuple[TensorType, ...]:
    if not all(value in known for value in values):
        raise NeedsData
    return tuple(TensorType(known[value].dtype, known[value].shape) for value in values)


def _entries(closures: dict[Value, list[_Entry]], values: Sequence[Value]) -> list[_Entry]:
    if not values or not all(value in closures for value in values):
        raise NeedsData
    entries = list(dict.fromkeys(entry for value in values for entry in closures[value]))
    if len(entries) > _MOST_BRANCHES:
        raise NeedsData
    return entries
