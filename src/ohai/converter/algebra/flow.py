"""Branches and loops, as the closures and calls of the `.ms` format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.builder import Described, GraphBuilder
from ohai.converter.algebra.movement import stack
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.graph import Graph, Node, Shape, Value, dtypes
from ohai.ops.control import Call, PartialFusion, Switch
from ohai.ops.lists import TensorListReserve, TensorListSetItem, TensorListStack

# A loop this short is written out, so that it is planned and fused like any other nodes.
_MOST_UNROLLED = 8


class Step(NamedTuple):
    """What a pass of a loop gives. `go_on` is None in a loop that only counts."""

    states: list[Tensor]
    items: list[Tensor]
    go_on: Tensor | None = None


Body = Callable[[Tensor, list[Tensor]], Step]


def branch(
    condition: Tensor, then: Callable[[], list[Tensor]], otherwise: Callable[[], list[Tensor]]
) -> list[Tensor]:
    builder = condition.builder
    if condition.number is not None:
        return then() if condition.number else otherwise()
    closures, results = [], []
    for build in (then, otherwise):
        with builder.subgraph() as index:
            results.append([x.plain() for x in build()])
            builder.graph.outputs = [x.value for x in results[-1]]
            # Devices refuse a closure without arguments.
            captured = capture(builder.graph) or capture(builder.graph, also=[condition.value])
        closures.append(_closure(builder, index, captured))
    if [x.dtype for x in results[0]] != [x.dtype for x in results[1]]:
        raise ShapeError("the two branches give different numbers or types of results")
    described = [
        (a.dtype, symbols.either(a.stored_shape, b.stored_shape))
        for a, b in zip(*results, strict=True)
    ]
    return _call(builder, _switch(builder, condition.value, *closures), described)


def loop(count: Tensor, go: Tensor | None, states: Sequence[Tensor], body: Body) -> Step:
    """Run `body(index, states)` up to `count` times. The items of all passes are stacked."""
    count = scalar(count)
    passes = count.number
    if passes is not None and 0 < passes <= _MOST_UNROLLED and _holds(go):
        unrolled = _unrolled(count.builder, int(passes), list(states), body)
        if unrolled is not None:
            return unrolled
    return _rolled(count, go, [x.plain() for x in states], body)


def over_time(steps: Tensor, states: Sequence[Tensor], body: Body) -> Step:
    """A loop even if it is short, so that the sequence can be resized. One step is just a cell."""
    if steps.number == 1 or steps.builder.avoids_loops:
        return loop(steps, None, states, body)
    steps.builder.must_resize = True
    return _rolled(steps, None, [x.plain() for x in states], body)


def _holds(condition: Tensor | None) -> bool:
    return condition is None or bool(condition.number)


def _unrolled(builder: GraphBuilder, passes: int, states: list[Tensor], body: Body) -> Step | None:
    items = []
    for index in range(passes):
        step = body(builder.integers(index), states)
        if not _holds(step.go_on):
            return None
        states = step.states
        items.append(step.items)
    return Step(states, [stack(series, 0) for series in zip(*items, strict=True)])


def _rolled(count: Tensor, go: Tensor | None, states: list[Tensor], body: Body) -> Step:
    """Three subgraphs: a check calls the body or the exit, and the body calls the check."""
    builder = count.builder
    body_index, step, shapes = _build_body(builder, states, body)
    body_graph = builder.main.subgraphs[body_index - 1]
    first = [builder.integers(0), _flag(builder, go), *states]
    first += [_new_list(item) for item in step.items]
    captured = capture(body_graph, also=[count.value])
    carried = len(first)

    with builder.subgraph() as exit_index:
        builder.graph.inputs = [v.replace() for v in body_graph.inputs[2:carried]]
        builder.graph.outputs = list(builder.graph.inputs)
    with builder.subgraph() as check_index:
        index, flag = builder.input(dtypes.INT32, ()), builder.input(dtypes.BOOL, ())
        inputs = builder.graph.inputs
        inputs += [v.replace() for v in body_graph.inputs[2:]]
        if count.data is None:
            count = Tensor(builder, inputs[carried + captured.index(count.value)], count.dtype, ())
        again = _closure(builder, body_index, inputs)
        leave = _closure(builder, exit_index, inputs[2:carried])
        jump(builder.graph, _switch(builder, ((index < count) & flag).value, again, leave))
    arguments = [*body_graph.outputs, *body_graph.inputs[carried:]]
    jump(body_graph, body_graph.add(PartialFusion(sub_graph_index=check_index), *arguments))

    entry = _closure(builder, check_index, [*(x.value for x in first), *captured])
    described: list[Described] = [(x.dtype, s) for x, s in zip(states, shapes, strict=True)]
    results = _call(builder, entry, described + [(dtypes.LIST, None)] * len(step.items))
    length = symbols.as_dimension(count.entries()[0] if go is None else symbols.UNKNOWN)
    lists = zip(results[len(states) :], step.items, strict=True)
    return Step(results[: len(states)], [_stacked(items, item, length) for items, item in lists])


def _build_body(
    builder: GraphBuilder, states: list[Tensor], body: Body
) -> tuple[int, Step, list[Shape | None]]:
    """Built for the states' first shapes, and again without the sizes that a pass changes."""
    shapes = [x.stored_shape for x in states]
    varying: set[int] = set()
    while True:
        with builder.subgraph() as subgraph_index:
            index = builder.input(dtypes.INT32, ())
            builder.input(dtypes.BOOL, ())
            inputs = [builder.input(x.dtype, s) for x, s in zip(states, shapes, strict=True)]
            step = body(index, inputs)
            after = [x.plain() for x in step.states]
            if [x.dtype for x in after] != [x.dtype for x in states]:
                raise ShapeError("a pass changes the number or the types of the loop's states")
            pairs = zip(shapes, after, strict=True)
            widened = [_widened(shape, x.stored_shape, varying) for shape, x in pairs]
            if widened == shapes:
                lists = [_append(builder.input(dtypes.LIST, None), index, x) for x in step.items]
                following = [index + 1, _flag(builder, step.go_on), *after, *lists]
                builder.graph.outputs = [x.value for x in following]
                return subgraph_index, step, shapes
            shapes = widened


def _widened(before: Shape | None, after: Shape | None, varying: set[int]) -> Shape | None:
    """`before`, with a symbol from `varying` for each size that `after` does not share."""
    merged = symbols.either(before, after)
    if before is None or merged is None:
        return None
    varying.update(set(merged) - set(before))
    return tuple(old if old in varying else new for old, new in zip(before, merged, strict=True))


def _flag(builder: GraphBuilder, condition: Tensor | None) -> Tensor:
    return builder.constant(np.array(True)) if condition is None else scalar(condition)


def _new_list(item: Tensor) -> Tensor:
    return item.builder.emit(
        TensorListReserve(
            element_dtype=dtypes.to_id(item.dtype), shape_type=dtypes.to_id(dtypes.INT32)
        ),
        symbols.declared(item.shape),
        0,
        shape=None,
        dtype=dtypes.LIST,
    )


def _append(items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    element_dtype = dtypes.to_id(item.dtype)
    return item.builder.emit(TensorListSetItem(element_dtype=element_dtype), items, index, item)


def _stacked(items: Tensor, item: Tensor, length: int) -> Tensor:
    return item.builder.emit(
        TensorListStack(num_elements=-1, element_dtype=dtypes.to_id(item.dtype)),
        items,
        symbols.declared(item.shape),
        shape=(length, *item.shape),
        dtype=item.dtype,
    )


def drop_unused(main: Graph) -> None:
    """Remove what no output depends on, such as the first attempts at a loop's body."""
    graphs, numbers = [main], {0: 0}
    for graph in graphs:
        _prune(graph)
        for node in graph.nodes:
            if isinstance(node.op, PartialFusion):
                old = node.op.sub_graph_index
                if old not in numbers:
                    numbers[old] = len(graphs)
                    graphs.append(main.subgraphs[old - 1])
                graph.insert(node.replace(op=PartialFusion(sub_graph_index=numbers[old])))
    main.subgraphs = graphs[1:]


def _prune(graph: Graph) -> None:
    """Unlike `Graph.prune`, this drops calls too: those made here have no effects."""
    for node in set(graph.nodes).difference(graph.ancestors(graph.outputs)):
        graph.remove(node)


def capture(graph: Graph, also: Sequence[Value] = ()) -> list[Value]:
    """Give `graph` an input for each value that it reads from outside, and return those values."""
    _prune(graph)
    own = set(graph.inputs)
    outer = [
        value
        for value in dict.fromkeys([*graph.values(), *also])
        if value.data is None and value not in own and graph.producer(value) is None
    ]
    inner = {value: value.replace() for value in outer}
    graph.substitute(inner)
    graph.inputs += inner.values()
    return outer


def _closure(builder: GraphBuilder, index: int, arguments: Sequence[Value]) -> Value:
    return builder.graph.add(PartialFusion(sub_graph_index=index), *arguments)


def _switch(builder: GraphBuilder, condition: Value, then: Value, otherwise: Value) -> Value:
    return builder.graph.add(Switch(), condition, then, otherwise)


def jump(graph: Graph, closure: Value) -> Node:
    """End `graph` with a tail call."""
    call = graph.add_node(Call(is_tail_call=True), [closure], 1)
    graph.outputs = list(call.outputs)
    return call


def _call(builder: GraphBuilder, closure: Value, described: Sequence[Described]) -> list[Tensor]:
    name = f"{builder.label}/Call"
    results = [builder.placeholder(dtype, shape, name) for dtype, shape in described]
    builder.graph.insert(
        Node(Call(is_tail_call=False), [closure], [x.value for x in results], name)
    )
    return results
