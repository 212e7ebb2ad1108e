"""Recognises a loop among the calls that spell it, and makes it one `Repeat` node.

Its head is a subgraph that calls either a pass or the exit, and a pass ends by calling the head.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ohai.graph import Graph, Node, TensorType, Value, dtypes
from ohai.ops.arithmetic import AddFusion
from ohai.ops.comparison import Less, LogicalAnd
from ohai.ops.control import Call, Repeat, Switch
from ohai.ops.lists import TensorListFromTensor, TensorListReserve, TensorListSetItem
from ohai.passes.rewrites.calls import Jump, copy_into, jump_of
from ohai.passes.rewrites.reading import Mismatch, Reader, is_number, require

_ENDLESS = np.iinfo(np.int64).max


class _Pass(NamedTuple):
    """The head and one pass, as a graph whose inputs are the head's."""

    graph: Graph
    condition: Value
    following: dict[Value, Value]  # For each input, what the next pass gets.


def replace_loop(
    graph: Graph, entry: Jump, subgraphs: Sequence[Graph], flatten: Callable[[Graph], None]
) -> bool:
    """Run the passes in `graph`, and call the exit. `flatten` takes the calls out of a pass."""
    try:
        one_pass = _read_pass(entry.callee, subgraphs, flatten)
    except Mismatch:
        return False
    last = _add_repeat(graph, entry, one_pass)
    _, _, leave = _copy_head(graph, entry.callee, last)
    graph.insert(entry.call.replace(inputs=[leave]))
    graph.prune()
    return True


def _copy_head(graph: Graph, head: Graph, arguments: Sequence[Value]) -> Sequence[Value]:
    """Gives the condition, and the closures of the pass and of the exit."""
    effects = [node for node in head.nodes if node.has_effects]
    require(len(effects) == 1 and isinstance(effects[0].op, Call) and effects[0].op.is_tail_call)
    require(len(effects[0].inputs) == 1 and all(n.op.pure for n in head.nodes if n not in effects))
    choice = effects[0].inputs[0]
    return Reader(graph).inputs(copy_into(graph, head, arguments).get(choice, choice), Switch, 3)


def _read_pass(head: Graph, subgraphs: Sequence[Graph], flatten: Callable[[Graph], None]) -> _Pass:
    graph = Graph([value.replace() for value in head.inputs])
    condition, again, _ = _copy_head(graph, head, graph.inputs)
    graph.outputs = [condition, graph.add(Call(is_tail_call=True), again)]
    flatten(graph)
    back = jump_of(graph, subgraphs)
    require(back is not None and back.callee is head and graph.outputs[:1] == [condition])
    assert back is not None
    graph.remove(back.call)
    require(not any(node.has_effects for node in graph.nodes))
    return _Pass(graph, condition, dict(zip(graph.inputs, back.arguments, strict=True)))


def _add_repeat(graph: Graph, entry: Jump, one_pass: _Pass) -> list[Value]:
    """Gives what the head gets after the last pass."""
    body, _, following = one_pass
    first = dict(zip(body.inputs, entry.arguments, strict=True))
    counters = [value for value in first if _counts_passes(value, first, one_pass)]
    count = _read_count(first, one_pass, counters)
    items = _collected_items(graph, first, one_pass, counters)
    states = [v for v in first if following[v] is not v and v not in items]
    others = [v for v in first if following[v] is v and first[v].data is None]

    if count is None:
        count = graph.constant(_ENDLESS, dtypes.INT64)
        go = _copy_head(graph, entry.callee, entry.arguments)[0]
        go_on = _copy_head(body, entry.callee, list(following.values()))[0]
    else:
        go = go_on = graph.constant(True)
    body.inputs = [*states, *others]
    body.outputs = [go_on, *map(following.__getitem__, states), *(x for x, _ in items.values())]
    body.substitute({v: first[v] for v in first if following[v] is v and v not in others})
    body.prune()

    op = Repeat(body=body, states=len(states), no_items=tuple(x for _, x in items.values()))
    inputs = [count, go, *map(first.__getitem__, body.inputs)]
    name = entry.callee.name or entry.call.name
    results = graph.add_node(op, inputs, len(states) + len(items), name).outputs
    lists = (graph.add(TensorListFromTensor(), stack) for stack in results[len(states) :])
    last = dict(zip([*states, *items], [*results[: len(states)], *lists], strict=True))
    return list((first | last).values())


def _counts_passes(value: Value, first: dict[Value, Value], one_pass: _Pass) -> bool:
    step = Reader(one_pass.graph).find(one_pass.following[value], AddFusion())
    if step is None or len(step.inputs) != 2 or not is_number(first[value], 0):
        return False
    return step.inputs[0] is value and is_number(step.inputs[1], 1)


def _read_count(
    first: dict[Value, Value], one_pass: _Pass, counters: Sequence[Value]
) -> Value | None:
    """The caller's value for the number of passes, if nothing else can end the loop."""
    inside, condition, following = Reader(one_pass.graph), *one_pass[1:]
    if (both := inside.find(condition, LogicalAnd)) and len(both.inputs) == 2:
        condition, flag = both.inputs
        if flag not in first or not is_number(first[flag], True):
            return None
        if following[flag] is not flag and not is_number(following[flag], True):
            return None
    less = inside.find(condition, Less)
    if less is None or len(less.inputs) != 2 or less.inputs[0] not in counters:
        return None
    count = less.inputs[1]
    if count.constant is not None:
        return count
    return first[count] if following.get(count) is count else None


def _collected_items(
    caller: Graph, first: dict[Value, Value], one_pass: _Pass, counters: Sequence[Value]
) -> dict[Value, tuple[Value, TensorType]]:
    """For each list that starts empty and only gains an item in each pass, that item.

    With it comes the type that stacking the list has while it is empty.
    """
    body, condition, following = one_pass
    body.outputs = [condition, *following.values()]
    body.prune()
    items = {}
    for value, result in following.items():
        made = Reader(caller).find(first[value], TensorListReserve)
        grown = Reader(body).find(result, TensorListSetItem)
        if not (made and grown and len(made.inputs) == 2 and len(grown.inputs) == 3):
            continue
        (shape, length), (source, index, item) = made.inputs, grown.inputs
        is_private = body.sole_user(value) is grown and not body.users(result)
        is_appended = source is value and index in counters and is_number(length, 0)
        if is_private and is_appended and body.outputs.count(result) == 1:
            items[value] = item, _no_items(made, shape)
    return items


def _no_items(reserve: Node, shape: Value) -> TensorType:
    type_id, sizes = reserve.op.attributes["element_dtype"], shape.constant
    dtype = dtypes.from_id(type_id) if type_id else dtypes.FLOAT32
    known = [] if sizes is None or sizes.ndim != 1 else sizes.clip(0).astype(int).tolist()
    return TensorType(dtype, (0, *known))
