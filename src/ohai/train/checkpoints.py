"""State that no node of a training file reads, such as a half-finished virtual batch.

A file keeps only tensors that some node mentions. So each is a constant whose shape an idle node
takes, which costs a phone nothing.
"""

from __future__ import annotations

from collections.abc import Mapping

from ohai.errors import ModelError
from ohai.graph import Array, Graph, Value
from ohai.ops.generation import Shape
from ohai.support.text import quoted

_HOLDER = "Default/checkpoint/"


def hold(graph: Graph, value: Value) -> None:
    graph.add(Shape(), value, name=_HOLDER + value.name)


def held(graph: Graph) -> dict[str, Value]:
    holders = (node for node in graph.nodes if node.name.startswith(_HOLDER))
    return {v.name: v for node in holders for v in node.inputs if v.data is not None}


def store(graph: Graph, state: Mapping[str, Array]) -> None:
    for name, data in state.items():
        hold(graph, Value(name, data=data))


def take(graph: Graph, prefix: str) -> dict[str, Array]:
    """Remove the state whose names start with `prefix` from the graph, and give it."""
    state = {}
    for name, value in held(graph).items():
        if name.startswith(prefix) and value.data is not None:
            state[name] = value.data
            for node in graph.users(value):
                graph.remove(node)
    return state


def restore(live: Mapping[str, Array], saved: Mapping[str, Array]) -> None:
    for name, array in live.items():
        found = saved.get(name)
        if found is None or (found.dtype, found.shape) != (array.dtype, array.shape):
            raise ModelError(f"the checkpoint's {quoted(name)} is missing or damaged")
        array[...] = found
