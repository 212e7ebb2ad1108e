"""Takes calls out of a graph before it is fused: branches that are decided, and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ohai.graph import Graph, Node
from ohai.ops.control import Call, PartialFusion, Switch, SwitchLayer
from ohai.passes.rewrites import gru, loops
from ohai.passes.rewrites.calls import Jump, inline, jump_at, skip_lists

# Gives the position, among a Switch's or SwitchLayer's inputs, of the closure that it chooses.
Choose = Callable[[Graph, Node], "int | None"]

# Each call costs a pass over the graph. What is left when this many nodes are passed stays a call.
_MOST_WORK = 500_000
_DEEPEST_LOOP = 8


def flatten(graph: Graph, main: Graph, choose: Choose | None = None) -> None:
    """In place, as far as it can be told where each call goes. `main` has the subgraphs."""
    _Flattener(main, choose).flatten(graph, ())


class _Flattener:
    def __init__(self, main: Graph, choose: Choose | None) -> None:
        self._subgraphs = main.subgraphs
        self._loop_heads = _loop_heads(main)
        self._choose = choose
        self._work = 0

    def flatten(self, graph: Graph, enclosing: Sequence[Graph]) -> None:
        """It stops at a call of one of the `enclosing` loops' heads."""
        while self._work < _MOST_WORK and (call := _first_call(graph)):
            self._work += len(graph.nodes)
            if not enclosing:  # In a loop, what holds of one pass need not of the next.
                call = self._with_choice_made(graph, call)
            jump = jump_at(graph, call, self._subgraphs)
            if jump is None or jump.callee in enclosing:
                break
            if jump.callee in self._loop_heads:
                is_gone = self._replace_loop(graph, jump, enclosing)
            else:
                is_gone = inline(graph, jump)
            if not is_gone:
                break
            skip_lists(graph)

    def _with_choice_made(self, graph: Graph, call: Node) -> Node:
        switch = graph.producer(call.inputs[0])
        if switch and isinstance(switch.op, Switch | SwitchLayer) and len(switch.inputs) > 1:
            position = self._choose(graph, switch) if self._choose else None
            if position is not None:
                call = graph.insert(call.replace(inputs=[switch.inputs[position]]))
                graph.prune()
        return call

    def _replace_loop(self, graph: Graph, jump: Jump, enclosing: Sequence[Graph]) -> bool:
        def flatten_pass(body: Graph) -> None:
            self.flatten(body, (*enclosing, jump.callee))

        if gru.replace_loop(graph, jump, self._subgraphs):
            return True
        is_shallow = len(enclosing) < _DEEPEST_LOOP
        return is_shallow and loops.replace_loop(graph, jump, self._subgraphs, flatten_pass)


def _first_call(graph: Graph) -> Node | None:
    effects = [node for node in graph.nodes if node.has_effects]
    call = next((node for node in effects if isinstance(node.op, Call)), None)
    if call is None or len(call.inputs) != 1 or not call.outputs:
        return None
    is_cut_short = call.op.attributes["is_tail_call"] and call is not effects[-1]
    return None if is_cut_short else call


def _loop_heads(main: Graph) -> set[Graph]:
    """Subgraphs that a run may come back to. Every cycle of calls has one."""

    def callees(graph: Graph) -> Iterator[Graph]:
        closures = (node.op for node in graph.nodes if isinstance(node.op, PartialFusion))
        numbers = (closure.sub_graph_index for closure in closures)
        return (main.subgraphs[n - 1] for n in numbers if 0 < n <= len(main.subgraphs))

    heads, seen, path = set(), {main}, {main: callees(main)}
    while path:
        callee = next(path[next(reversed(path))], None)
        if callee is None:
            path.popitem()
        elif callee in path:
            heads.add(callee)
        elif callee not in seen:
            seen.add(callee)
            path[callee] = callees(callee)
    return heads
