"""Finds, before a value is computed, the place where its reader wants it.

A value written there needs no copy: a concat's parts go straight into the whole, attention heads
into their merged form, and outputs into the caller's buffers. A home is only an offer. If the
kernel cannot write there, the reader copies.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ohai.cpu.slots import Slots
from ohai.cpu.views import View, inverse
from ohai.graph import Node, Operand, Value
from ohai.ops.joining import Concat, Stack
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshaping

MOVES = (Concat, Stack, Transpose, Reshaping)


def find_homes(
    moves: Sequence[Node],
    known: Mapping[Value, Operand],
    slots: Slots,
    homes: dict[Value, View],
    sizes: dict[int, int],
) -> None:
    """Add to `homes`, working back from those that it has, and to `sizes` the slots they need."""
    for node in reversed(moves):
        value = node.outputs[0]
        result = known[value]
        if result.data is not None or 0 in result.shape:
            continue
        if value not in homes:
            if isinstance(node.op, Reshaping) or _moves_rows(node, known):
                continue
            homes[value] = slots.view(value, result)
            sizes[homes[value].slot] = result.nbytes
        for source, home in zip(node.inputs, _input_homes(node, known, homes[value]), strict=False):
            if home is not None:
                homes.setdefault(source, home)


def parts(op: Concat | Stack, whole: View, operands: Sequence[Operand]) -> Iterator[View]:
    """Where each input of a join lies in its result."""
    axis, start = op.axis % whole.rank, 0
    for index, operand in enumerate(operands):
        if isinstance(op, Stack):
            yield whole.at(index, axis)
        else:
            yield whole.along(axis, range(start, start + operand.shape[axis]))
            start += operand.shape[axis]


def _input_homes(node: Node, known: Mapping[Value, Operand], home: View) -> Iterator[View | None]:
    operands = [known[value] for value in node.inputs]
    if isinstance(node.op, Concat | Stack):
        yield from parts(node.op, home, operands)
    elif isinstance(node.op, Transpose):
        yield home.permuted(inverse(node.op.arrangement(*operands)[1]))
    else:
        yield home.try_reshape(operands[0].shape)


def _moves_rows(node: Node, known: Mapping[Value, Operand]) -> bool:
    """Whether this is a transpose that changes the last axis: no kernel could write its input."""
    if not isinstance(node.op, Transpose):
        return False
    permutation = node.op.arrangement(*(known[value] for value in node.inputs))[1]
    return permutation[-1:] != (len(permutation) - 1,)
