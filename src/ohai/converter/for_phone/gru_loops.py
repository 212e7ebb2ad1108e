"""Writes PyTorch's GRU as the loop that every phone runs. `passes.rewrites.gru` reads it back."""

from __future__ import annotations

from ohai.converter.algebra import flow, symbols
from ohai.converter.algebra.arithmetic import sigmoid, tanh
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.recurrence import Form, as_loops
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.for_phone.layout_labels import settle_labels
from ohai.converter.for_phone.tail_calls import make_tail_calls
from ohai.graph import Graph, Node, Value
from ohai.ops.recurrent import GRU


def spell_out_grus(graph: Graph) -> None:
    """`graph` has no control flow yet, and its values have their types."""
    builder = GraphBuilder()
    builder.main = builder.graph = graph
    for result in [node.outputs[0] for node in graph.nodes if node.outputs]:
        node = graph.producer(result)
        if node and isinstance(node.op, GRU) and node.op.reset_after:
            _spell_out(builder, node, node.op)
    builder.finish()
    if graph.subgraphs:
        flow.drop_unused(graph)
        make_tail_calls(graph)
        settle_labels(graph)


def _spell_out(builder: GraphBuilder, node: Node, op: GRU) -> None:
    graph, builder.label = builder.graph, node.name
    steps, batch = symbols.fresh_shape(2)

    def tensor(value: Value, *open_sizes: tuple[int, int]) -> Tensor:
        assert value.type is not None
        shape = value.type.shape
        for axis, size in open_sizes if value.data is None else ():
            shape = symbols.replaced(shape, axis, size)
        return Tensor(builder, value, value.type.dtype, shape)

    x, h = tensor(node.inputs[0], (0, steps), (1, batch)), tensor(node.inputs[4], (1, batch))
    weights = [
        tensor(v) if v.data is None else builder.weight(v.data, v.name) for v in node.inputs[1:4]
    ]
    lengths = [tensor(value, (0, batch)) for value in node.inputs[5:]]
    direction = "bidirectional" if op.bidirectional else "forward"
    form = Form("GRU", direction, [sigmoid, tanh] * (1 + op.bidirectional), resets_after=True)
    graph.remove(node)
    for old, new in zip(node.outputs, as_loops(form, x, weights, [h], *lengths), strict=False):
        result = new.plain().value
        result.name, result.type = old.name, old.type
        graph.substitute({old: result})
