"""Which small inputs a value would be known from, if only their values were."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from ohai.graph import Node, Operand, Value
from ohai.shapes.arithmetic import has_values, is_small

MOST_READ = 16


def inputs_behind(
    value: Value,
    inputs: Container[Value],
    known: Mapping[Value, Operand],
    producer: Callable[[Value], Node | None],
) -> list[Value]:
    """None of them, if it also depends on a large tensor or on chance."""
    found, waiting, seen = [], [value], {value}
    while waiting:
        value = waiting.pop()
        operand, node = known.get(value), producer(value)
        if operand is not None and has_values(operand):
            continue
        if operand is None or not is_small(operand) or operand.size > MOST_READ:
            return []
        if value in inputs:
            found.append(value)
        elif node is None or not node.op.pure:
            return []
        else:
            waiting += [source for source in dict.fromkeys(node.inputs) if source not in seen]
            seen.update(node.inputs)
    return found
