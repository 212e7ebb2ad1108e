"""Brings into a graph the subgraph that it is sure to call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ohai.graph import Graph, Node, Value
from ohai.ops.control import Call, PartialFusion
from ohai.ops.lists import TensorListFromTensor, TensorListStack
from ohai.ops.reshaping import Identity
from ohai.passes.rewrites.reading import Reader

_NONE: Mapping[Value, Value] = MappingProxyType({})


class Jump(NamedTuple):
    call: Node
    callee: Graph
    arguments: Sequence[Value]


def jump_of(graph: Graph, subgraphs: Sequence[Graph]) -> Jump | None:
    """The graph's last effect, if that is to call a subgraph without a choice."""
    call = next((node for node in reversed(graph.nodes) if node.has_effects), None)
    return None if call is None else jump_at(graph, call, subgraphs)


def jump_at(graph: Graph, call: Node, subgraphs: Sequence[Graph]) -> Jump | None:
    if not isinstance(call.op, Call) or len(call.inputs) != 1 or not call.outputs:
        return None
    closure = graph.producer(call.inputs[0])
    if closure is None or not isinstance(closure.op, PartialFusion):
        return None
    if not 0 < closure.op.sub_graph_index <= len(subgraphs):
        return None
    callee = subgraphs[closure.op.sub_graph_index - 1]
    return Jump(call, callee, closure.inputs) if len(callee.inputs) == len(closure.inputs) else None


def copy_into(
    graph: Graph, callee: Graph, arguments: Sequence[Value], results: Mapping[Value, Value] = _NONE
) -> dict[Value, Value]:
    """Copy the nodes before any tail call, and give what stands for each of the callee's values.

    A computed value gets a new one, unless `results` names it.
    """
    values = dict(zip(callee.inputs, arguments, strict=True))
    for node in callee.nodes:
        if _is_tail_call(node):
            break
        values.update((value, results.get(value) or value.replace()) for value in node.outputs)
        inputs = [values.get(value, value) for value in node.inputs]
        graph.insert(node.replace(inputs=inputs, outputs=map(values.get, node.outputs)))
    return values


def inline(graph: Graph, jump: Jump) -> bool:
    """Do in `graph` what the callee does. A call that would fail is left to say why."""
    call, callee, arguments = jump
    onward = next(filter(_is_tail_call, callee.nodes), None)
    returns_here = onward is None and not _is_tail_call(call)
    if returns_here and len(callee.outputs) != len(call.outputs):
        return False
    graph.remove(call)
    results = dict(zip(callee.outputs, call.outputs, strict=True)) if returns_here else {}
    values = copy_into(graph, callee, arguments, results)
    if onward is not None:
        graph.insert(
            call.replace(inputs=[values.get(v, v) for v in onward.inputs], name=onward.name)
        )
    elif returns_here:
        for inner, outer in zip(callee.outputs, call.outputs, strict=True):
            if graph.producer(outer) is None:
                graph.insert(Node(Identity(), [values.get(inner, inner)], [outer], outer.name))
    else:
        graph.outputs = [values.get(value, value) for value in callee.outputs]
    graph.prune()
    return True


def skip_lists(graph: Graph) -> None:
    """A list that is made of a tensor and stacked again is that tensor."""
    reader = Reader(graph)
    for node in graph.nodes:
        is_stack = isinstance(node.op, TensorListStack) and node.op.num_elements == -1
        made = is_stack and node.inputs and reader.find(node.inputs[0], TensorListFromTensor)
        if made:
            if any(map(graph.returns, node.outputs)):
                graph.insert(Node(Identity(), made.inputs[:1], node.outputs, node.name))
            else:
                graph.substitute(dict.fromkeys(node.outputs, made.inputs[0]))
    graph.prune()


def _is_tail_call(node: Node) -> bool:
    return isinstance(node.op, Call) and node.op.is_tail_call
