"""What all instances of one model share: its graphs, as given and as rewritten, and its weights."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ohai import limits
from ohai.cpu.memory.footprint import held_bytes
from ohai.cpu.timing import planning
from ohai.cpu.watching import Reports
from ohai.cpu.weights import WeightStore
from ohai.errors import ModelError
from ohai.graph import Graph, TensorType
from ohai.normalize import normalize, require_supported
from ohai.ops.control import Repeat
from ohai.passes.optimize import fuse, simplify
from ohai.passes.sharing import SharedConstants
from ohai.support import collector
from ohai.support.locks import Lock


class Program:
    """Graphs go by their index: 0 is the main one, and the subgraphs follow."""

    def __init__(self, source: Graph, weights: WeightStore | None = None) -> None:
        self.source = source
        self.graph = normalize(source)
        self.weights = weights or WeightStore()
        self.weights.allowance = limits.constant_ratio.value * source.stored_bytes()
        self._lock = Lock()
        self._is_supported = False
        self._plain: dict[int, tuple[Graph, Reports]] = {}
        self._fused: dict[Hashable, Graph] = {}
        self._constants = SharedConstants()

    @property
    def input_types(self) -> list[TensorType]:
        return [value.type for value in self.source.inputs if value.type is not None]

    @property
    def constant_bytes(self) -> int:
        """The memory behind the constants of all these graphs, apart from their packed forms."""
        with self._lock:
            graphs = [*self.source.parts, *self.graph.parts]
            graphs += [*self._fused.values(), *(graph for graph, _ in self._plain.values())]
            ops = [node.op for graph in graphs for node in graph.nodes]
            graphs += [op.body for op in ops if isinstance(op, Repeat)]
            stored = [v.data for graph in graphs for v in graph.values() if v.data is not None]
        return held_bytes(stored + self.weights.unpacked())

    def require_supported(self) -> None:
        if not self._is_supported:
            require_supported(self.graph)
            self._is_supported = True

    def plain(self, index: int) -> tuple[Graph, Reports]:
        """A graph that keeps the file's node boundaries, and how to report them."""
        with self._lock:
            if index not in self._plain:
                graph = self.normalized(index).shallow_copy()
                folded = simplify(graph)
                source = self.source.parts[index]
                self._plain[index] = graph, Reports(source, graph, folded)
            return self._plain[index]

    @planning
    def fused(self, name: Hashable, source: Graph, types: Sequence[TensorType | None]) -> Graph:
        """`source` rewritten for speed, once for each `name`, for all shapes of these ranks."""
        key = name, *(given and (given.dtype, given.rank) for given in types)
        with self._lock:
            if key not in self._fused:
                with collector.paused():
                    graph = fuse(source, types)
                if self.graph.subgraphs:
                    self._constants.share(graph)
                self._fused[key] = graph
            return self._fused[key]

    def normalized(self, index: int) -> Graph:
        if not 0 <= index <= len(self.graph.subgraphs):
            raise ModelError(f"the model calls subgraph {index}, which it does not have")
        return self.graph.subgraphs[index - 1] if index else self.graph
