"""A model file, and what can be known of its tensors without running it."""

from __future__ import annotations

from collections.abc import Iterator

from ohai.errors import Error, UnsupportedError
from ohai.graph import Graph, Node, Operand, TensorType, Value
from ohai.graph.evaluation import checked_type
from ohai.graph.inputs import Shapes, declared_types
from ohai.normalize import normalize
from ohai.ops.registry import CustomOperator, Unsupported
from ohai.shapes.inference import Types
from ohai.shapes.samples import valid_types


def all_nodes(graph: Graph) -> Iterator[Node]:
    return (node for part in graph.parts for node in part.nodes)


def operator_name(node: Node) -> str:
    if isinstance(node.op, CustomOperator):
        return f"Custom '{node.op.custom_type}'"
    return node.op.label if isinstance(node.op, Unsupported) else node.op.primitive


def input_types(graph: Graph, shapes: Shapes | None = None) -> list[TensorType]:
    """The inputs at `shapes`. Sizes that are still open get ones that the model accepts, if any."""
    types = declared_types(graph.inputs, shapes or {}, least_size=0)
    if all(given.is_known for given in types):
        return list(map(checked_type, types))
    return valid_types(normalize(graph), types) or types


class Survey:
    """It goes on past a node that cannot be inferred, so that a faulty model can be looked at.

    `faults` holds the error of each such node by its name.
    """

    def __init__(self, graph: Graph, shapes: Shapes | None = None) -> None:
        self.graph = graph
        self.input_types = input_types(graph, shapes)
        self.faults: dict[str, Error] = {}
        pairs = zip(graph.inputs, self.input_types, strict=True)
        self._known = Types({v: Operand(t.dtype, t.shape) for v, t in pairs if t.is_known})
        for node in all_nodes(normalize(graph)):
            try:
                self._known.add(node)
            except UnsupportedError:
                pass
            except Error as error:
                self.faults[node.name] = error

    def operand(self, value: Value) -> Operand | None:
        return self._known.operand(value)

    def type_of(self, value: Value) -> TensorType | None:
        """As inferred, or else as the file declares it. A declared scalar may mean "unknown"."""
        declared = value.type if value.type and value.type.rank else None
        return self.operand(value) or declared
