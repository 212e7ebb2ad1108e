"""Turns calls that return into tail calls, which is the only control flow that devices run.

What follows a call becomes a subgraph, its continuation. The values that it needs are passed
through the subgraphs called, and those that would have returned jump to it instead.
"""

from __future__ import annotations

from collections.abc import Sequence

from ohai.converter.algebra import flow
from ohai.graph import Graph, Node, TensorType, Value, dtypes
from ohai.ops.control import Call, PartialFusion, Switch
from ohai.ops.generation import Shape
from ohai.ops.reshaping import Reshape


def make_tail_calls(main: Graph) -> None:
    """Callers must come before their callees. The entry is left ending in one call that returns."""
    if not main.subgraphs:
        return
    outputs = main.outputs
    for graph in main.parts:
        _split(main, graph)
    # A `Graph` gives its own outputs; the writer moves them to the subgraph that runs last.
    jump = main.nodes[-1]
    main.remove(jump)
    main.outputs = [value.replace(data=None) for value in outputs]
    main.insert(jump.replace(op=Call(is_tail_call=False), outputs=main.outputs))


def copy_of(graph: Graph, value: Value) -> Value:
    """A result that equals `value`, for an output that needs a tensor of its own."""
    shape = graph.add(Shape(), value, name=f"{value.name}/Shape")
    shape.type = TensorType(dtypes.INT32, (-1,))
    copy = Node(Reshape(), [value, shape], [value.replace(data=None)], f"{value.name}/Reshape")
    return graph.insert(copy).outputs[0]


def _split(main: Graph, graph: Graph) -> None:
    """From the last call to the first, so that each node moves once."""
    rest: list[Node] = []
    for result in [node.outputs[0] for node in reversed(graph.nodes)]:
        node = graph.producer(result)  # Its closures are replaced when a call is redirected.
        assert node is not None
        if not isinstance(node.op, Call) or node.op.is_tail_call:
            rest.append(node)
            continue
        for moved in (node, *rest):
            graph.remove(moved)
        after = Graph(node.outputs, graph.outputs, reversed(rest), f"{node.name}/after")
        live = flow.capture(after)
        after.outputs = [v if after.producer(v) else copy_of(after, v) for v in after.outputs]
        main.subgraphs.append(after)
        rest = [_redirect(main, graph, node, live)]


def _redirect(main: Graph, caller: Graph, call: Node, live: Sequence[Value]) -> Node:
    """Make `call` a tail call that ends in the last subgraph of `main`."""
    continuation = PartialFusion(sub_graph_index=len(main.subgraphs))
    pending, seen = [(caller, call, live)], set()
    while pending:
        graph, jump, passed = pending.pop()
        for closure in _closures(graph, jump):
            graph.insert(closure.replace(inputs=[*closure.inputs, *passed]))
            assert isinstance(closure.op, PartialFusion)
            callee = main.subgraphs[closure.op.sub_graph_index - 1]
            if callee in seen:
                continue
            seen.add(callee)
            received = [value.replace() for value in passed]
            callee.inputs += received
            last = callee.producer(callee.outputs[0])
            if last is not None and isinstance(last.op, Call) and last.op.is_tail_call:
                pending.append((callee, last, received))
            else:
                flow.jump(callee, callee.add(continuation, *callee.outputs, *received))
    return flow.jump(caller, call.inputs[0])


def _closures(graph: Graph, call: Node) -> list[Node]:
    """The one closure that a call runs, or the two that its Switch chooses from."""
    source = graph.producer(call.inputs[0])
    choices = source.inputs[1:] if source and isinstance(source.op, Switch) else call.inputs
    return [closure for closure in map(graph.producer, choices) if closure is not None]
