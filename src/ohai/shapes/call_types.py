"""Shape inference through control flow, by following every branch that a run could take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai.graph import DType, Graph, NeedsData, Operand, Shape, TensorType, Value
from ohai.ops.control import Call, PartialFusion, Switch, SwitchLayer
from ohai.shapes.inference import Folder, Types

# A loop whose shapes keep changing is given up after this many passes over the model.
_MOST_PASSES = 4
_DEEPEST = 16
_MOST_BRANCHES = 64

_Forms = tuple[tuple[DType, Shape] | None, ...]


class _Entry(NamedTuple):
    """A way into a graph, of which 0 is the main one."""

    graph: int
    types: _Forms


def result_types(
    main: Graph, types: Sequence[TensorType], folder: Folder
) -> list[TensorType | None]:
    """The outputs' types, with -1 for a size and None for a type that the route or data decide."""
    entry = _Entry(0, tuple((given.dtype, given.shape) for given in types))
    try:
        endings = _Walker(main, folder).endings([entry], 0)
    except NeedsData:
        endings = []
    if {len(ending) for ending in endings} != {len(main.outputs)}:
        return [None] * len(main.outputs)
    return [_merged(cases) for cases in zip(*endings, strict=True)]


class _Walker:
    """Raises NeedsData if it cannot tell where a run may go."""

    def __init__(self, main: Graph, folder: Folder) -> None:
        self._graphs = main.parts
        self._budget = _MOST_PASSES * sum(1 + len(graph.values()) for graph in self._graphs)
        self._folder = folder

    def endings(self, entries: Sequence[_Entry], depth: int) -> list[_Forms]:
        """What each route that starts at one of `entries` returns."""
        if depth == _DEEPEST:
            raise NeedsData
        waiting, seen, endings = list(entries), set(entries), dict[_Forms, None]()
        while waiting:
            following, results = self._visit(waiting.pop(), depth)
            waiting += set(following) - seen
            seen.update(following)
            endings.update(dict.fromkeys(results))
        return list(endings)

    def _visit(self, entry: _Entry, depth: int) -> tuple[list[_Entry], list[_Forms]]:
        """Where the graph's tail call may lead or, if it has none, its results."""
        graph = self._enter(entry)
        known = Types(_operands(graph.inputs, entry.types), self._folder)
        closures: dict[Value, list[_Entry]] = {}
        for node in graph.nodes:
            if isinstance(node.op, PartialFusion):
                bound = _Entry(node.op.sub_graph_index, _forms(known, node.inputs))
                closures.update((value, [bound]) for value in node.outputs)
            elif isinstance(node.op, Switch | SwitchLayer):
                closures.update(dict.fromkeys(node.outputs, _entries(closures, node.inputs[1:])))
            elif isinstance(node.op, Call):
                entries = _entries(closures, node.inputs)
                if node.op.is_tail_call:
                    return entries, []
                endings = self.endings(entries, depth + 1)
                if {len(ending) for ending in endings} != {len(node.outputs)}:
                    raise NeedsData
                if node is graph.nodes[-1]:
                    each = (Types(known | _operands(node.outputs, ending)) for ending in endings)
                    return [], [_forms(case, graph.outputs) for case in each]
                known.update(_operands(node.outputs, _in_common(endings)))
            else:
                known.add(node)
        return [], [_forms(known, graph.outputs)]

    def _enter(self, entry: _Entry) -> Graph:
        if not 0 <= entry.graph < len(self._graphs):
            raise NeedsData
        graph = self._graphs[entry.graph]
        self._budget -= 1 + len(graph.values())
        if self._budget < 0 or len(graph.inputs) != len(entry.types):
            raise NeedsData
        return graph


def _in_common(endings: Sequence[_Forms]) -> _Forms:
    by_result = zip(*endings, strict=True)
    return tuple(cases[0] if len(set(cases)) == 1 else None for cases in by_result)


def _merged(cases: _Forms) -> TensorType | None:
    known = [case for case in cases if case]
    if len(known) < len(cases) or len({(dtype, len(shape)) for dtype, shape in known}) > 1:
        return None
    element_types, shapes = zip(*known, strict=True)
    shape = (sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True))
    return TensorType(element_types[0], tuple(shape))


def _operands(values: Sequence[Value], types: _Forms) -> dict[Value, Operand]:
    return {value: Operand(*given) for value, given in zip(values, types, strict=True) if given}


def _forms(known: Types, values: Sequence[Value]) -> _Forms:
    return tuple((x.dtype, x.shape) if x else None for x in map(known.operand, values))


def _entries(closures: dict[Value, list[_Entry]], values: Sequence[Value]) -> list[_Entry]:
    if not values or not all(value in closures for value in values):
        raise NeedsData
    entries = list(dict.fromkeys(entry for value in values for entry in closures[value]))
    if len(entries) > _MOST_BRANCHES:
        raise NeedsData
    return entries
