"""Where a model's outputs live when it has control flow.

In a file the entry ends in a tail call, and the outputs are tensors of the subgraph that runs last.
In a graph that call returns, and its results are the outputs.
"""

from __future__ import annotations

from collections.abc import Iterable

from ohai.errors import ModelError
from ohai.graph import Graph, Node, Operator, Value
from ohai.ops import registry
from ohai.support.text import quoted


def check_closures(graph: Graph) -> None:
    for number, owner in enumerate(graph.parts):
        for node in owner.nodes:
            if node.op.primitive != "PartialFusion":
                continue
            callee = _callee_number(node)
            if callee == number or not 0 < callee <= len(graph.subgraphs):
                raise ModelError(
                    f"{node} in subgraph {number} cannot call subgraph {callee}; "
                    f"the model has {len(graph.subgraphs) + 1}"
                )
            wanted = len(graph.subgraphs[callee - 1].inputs)
            if len(node.inputs) != wanted:
                raise ModelError(
                    f"{node} binds {len(node.inputs)} values, but subgraph {callee} takes {wanted}"
                )


def bring_outputs_home(graph: Graph) -> None:
    """Make the entry's tail call return the outputs that a file leaves in a later subgraph."""
    calls = [node for node in graph.nodes if _is_tail_call(node)]
    if len(calls) > 1:
        raise ModelError(f"{calls[0]} and {calls[1]} are both tail calls; only one can run")
    if not calls:
        return
    inputs = set(graph.inputs)
    away = [
        v for v in graph.outputs if v.data is None and not graph.producer(v) and v not in inputs
    ]
    results = calls[0].outputs
    if away:
        finals = _final_subgraphs(graph, calls[0])
        home = next((final for final in finals if set(final.outputs).issuperset(away)), None)
        if home is None:
            raise ModelError(f"no subgraph that runs last returns output {quoted(away[0].name)}")
        results = tuple(value.replace(data=None) for value in home.outputs)
        returned = dict(zip(home.outputs, results, strict=True))
        moved = {value: returned[value] for value in away}
        graph.outputs = [moved.get(value, value) for value in graph.outputs]
    graph.remove(calls[0])
    graph.insert(calls[0].replace(op=_call(is_tail_call=False), outputs=results))


def send_outputs_away(graph: Graph) -> tuple[Graph, Graph | None, dict[Value, Value]]:
    """The inverse: the entry as a file has it, the last subgraph, and its value for each result.

    Where several subgraphs may run last, a file keeps the outputs on the tail call itself.
    """
    call = graph.nodes[-1] if graph.subgraphs and graph.nodes else None
    if call is None or call.op.primitive != "Call":
        return graph, None, {}
    finals = _final_subgraphs(graph, call)
    entry = Graph(graph.inputs, graph.outputs, graph.nodes[:-1], graph.name)
    tail_call = call.replace(op=_call(is_tail_call=True))
    if len(finals) != 1 or len(finals[0].outputs) != len(call.outputs):
        entry.insert(tail_call)
        return entry, None, {}
    entry.outputs = list(entry.insert(tail_call.replace(outputs=[Value(call.name)])).outputs)
    return entry, finals[0], dict(zip(call.outputs, finals[0].outputs, strict=True))


def _final_subgraphs(graph: Graph, call: Node) -> list[Graph]:
    """The subgraphs in which a chain of tail calls that starts with the entry's `call` may end."""
    finals = []
    pending = _callees(graph, [call])
    seen = set()
    while pending:
        number = pending.pop()
        if number in seen or not 0 < number <= len(graph.subgraphs):
            continue
        seen.add(number)
        subgraph = graph.subgraphs[number - 1]
        if tail_calls := [node for node in subgraph.nodes if _is_tail_call(node)]:
            pending += _callees(subgraph, tail_calls)
        else:
            finals.append(subgraph)
    return finals


def _callees(owner: Graph, calls: Iterable[Node]) -> list[int]:
    """The subgraphs whose closures may reach `calls`, directly or through switches."""
    numbers = []
    pending = [value for call in calls for value in call.inputs[:1]]
    seen = set()
    while pending:
        node = owner.producer(pending.pop())
        if node is None or node in seen:
            continue
        seen.add(node)
        if node.op.primitive == "PartialFusion":
            numbers.append(_callee_number(node))
        else:
            pending += node.inputs[1:]
    return numbers


def _callee_number(partial: Node) -> int:
    return int(registry.fields_of(partial.op)["sub_graph_index"])


def _is_tail_call(node: Node) -> bool:
    return node.op.primitive == "Call" and bool(registry.fields_of(node.op)["is_tail_call"])


def _call(*, is_tail_call: bool) -> Operator:
    return registry.create("Call", {"is_tail_call": is_tail_call})
