"""Reading and copying whole graphs, for the rest of this package."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ohai.format.reader import read_file, read_model
from ohai.graph import Graph, Node, QuantType, TensorType, Value, dtypes
from ohai.normalize.layouts import resolve_layouts
from ohai.ops.arithmetic import MulFusion
from ohai.runtime.loading import Source
from ohai.support.files import Path


def read_graph(source: Source, weights_dir: Path | None = None) -> Graph:
    if isinstance(source, Graph):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return read_model(bytes(source), weights_dir).graph
    return read_file(source, weights_dir)[1].graph


def clone(graph: Graph, convert: Callable[[Value], Value] = Value.replace) -> Graph:
    """The same nodes over other values: by default copies, which may then be edited."""
    twins = {value: convert(value) for value in graph.values()}

    def mapped(values: Sequence[Value]) -> list[Value]:
        return [twins[value] for value in values]

    nodes = (n.replace(inputs=mapped(n.inputs), outputs=mapped(n.outputs)) for n in graph.nodes)
    return Graph(mapped(graph.inputs), mapped(graph.outputs), nodes, graph.name)


def with_input_types(graph: Graph, types: Sequence[TensorType]) -> Graph:
    changed = graph.shallow_copy()
    changed.inputs = [v.replace(type=t) for v, t in zip(graph.inputs, types, strict=True)]
    changed.substitute(dict(zip(graph.inputs, changed.inputs, strict=True)))
    return changed


def bypass(graph: Graph, node: Node) -> None:
    """Take a node that changes nothing out of a clone. The graph's outputs keep their names."""
    x, y = node.inputs[0], node.outputs[0]
    if y in graph.outputs:
        if graph.producer(x) is None or x in graph.outputs:
            one = Graph.constant(1, dtypes.FLOAT32, f"{node.name}/one")
            graph.insert(Node(MulFusion(), (x, one), (y,), node.name))
            return
        x.name = y.name
    graph.remove(node)
    graph.substitute({y: x})


def with_float_weights(graph: Graph) -> Graph:
    """A clone whose float16 and quantised constants are float32: small updates need the digits."""
    expanded = clone(graph, _as_float)
    expanded = Graph(expanded.inputs, expanded.outputs, resolve_layouts(expanded.nodes), graph.name)
    for node in expanded.nodes:
        if node.quant_type == QuantType.WEIGHT:
            expanded.insert(node.replace(quant_type=QuantType.NONE))
    expanded.subgraphs = list(map(with_float_weights, graph.subgraphs))
    return expanded


def _as_float(value: Value) -> Value:
    if value.data is not None and value.quantization is not None:
        return value.replace(data=value.quantization.dequantize(value.data), quantization=None)
    if value.data is not None and value.data.dtype == dtypes.FLOAT16:
        return value.replace(data=value.data.astype(dtypes.FLOAT32))
    return value.replace()
