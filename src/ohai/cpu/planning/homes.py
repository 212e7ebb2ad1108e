"""Finds, before a value is computed, the place where its reader wants it.

A value written there needs no copy: a concat's parts go straight into the whole, attention heads
into their merged form, and outputs into the caller's buffers. A home is only an offer. If the
kernel cannot write there, the reader copies.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from ohai.cpu.planning.inference_cache import Inference
from ohai.cpu.planning.slots import Slots
from ohai.cpu.steps.views import View
from ohai.graph import Node, Operand, Value
from ohai.ops.joining import Concat, Stack
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshaping
from ohai.ops.shapes import inverse
from ohai.sizes import between
from ohai.sizes.tracing import Tracer, Variants

MOVES = (Concat, Stack, Transpose, Reshaping)


class HomeFinder:
    def __init__(self, slots: Slots, tracer: Tracer) -> None:
        self._slots = slots
        self._variants = Variants(tracer)

    def find(
        self,
        moves: Sequence[tuple[Node, Inference]],
        homes: dict[Value, View],
        sizes: dict[int, int],
    ) -> None:
        """Add to `homes`, working back from those that it has, and to `sizes` the new slots."""
        for node, inference in reversed(moves):
            question = node, inference, homes.get(node.outputs[0])
            whole, offers = self._variants.get(question, functools.partial(self._offers, *question))
            if whole is not None:
                sizes[whole.slot] = whole.nbytes
            for value, home in offers:
                homes.setdefault(value, home)

    def _offers(
        self, node: Node, inference: Inference, home: View | None
    ) -> tuple[View | None, list[tuple[Value, View]]]:
        """A new slot for the node's result, if it gets one, and the homes that follow."""
        op, operands, result = node.op, inference.operands, inference.results[0]
        if 0 in result.shape or (home is None and isinstance(op, Reshaping)):
            return None, []
        whole = home or self._slots.view(node.outputs[0], result)
        offers: Iterable[View | None]
        if isinstance(op, Concat | Stack):
            offers = parts(op, whole, operands)
        elif isinstance(op, Transpose):
            offers = [whole.permuted(inverse(op.arrangement(*operands)[1]))]
        else:
            offers = [whole.try_reshape(operands[0].shape)]
        pairs = [(v, view) for v, view in zip(node.inputs, offers, strict=False) if view]
        if home is not None:
            return None, pairs
        if isinstance(op, Transpose) and not pairs[0][1].has_dense_rows:
            return None, []  # No kernel could write there.
        return whole, [(node.outputs[0], whole), *pairs]


def parts(op: Concat | Stack, whole: View, operands: Sequence[Operand]) -> Iterator[View]:
    """Where each input of a join lies in its result."""
    axis, start = op.axis % whole.rank, 0
    for index, operand in enumerate(operands):
        if isinstance(op, Stack):
            yield whole.at(index, axis)
        else:
            yield whole.along(axis, between(start, start + operand.shape[axis]))
            start += operand.shape[axis]
