"""The steps around a loop's body, which let the C loop run all its passes."""

from __future__ import annotations

from collections.abc import Sequence

from ohai._kernels import lib
from ohai.cpu.kernels import HEADER_WORDS
from ohai.cpu.planning.fragments import Fragment
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.code import joined
from ohai.cpu.steps.strided import cast, copy
from ohai.cpu.steps.views import View
from ohai.graph import dtypes
from ohai.ops.control import Repeat

_LEAVE_WORDS = HEADER_WORDS + 4
_AGAIN_WORDS = HEADER_WORDS + 2


class Loop:
    """Each state lies in the node's output for it, from before the first pass to after the last."""

    def __init__(self, b: FragmentBuilder, op: Repeat) -> None:
        self._builder = b
        count, go, *arguments = b.inputs
        outputs = [b.output(index) for index in range(len(b.types))]
        self._states, self._stacks = outputs[: op.states], outputs[op.states :]
        self._pass, self._count = (b.temporary((), dtypes.INT64) for _ in range(2))
        self._go = b.temporary((), dtypes.BOOL)
        copy(b, self._pass, b.table(0, dtypes.INT64))
        (copy if count.dtype == dtypes.INT64 else cast)(b, self._count, count.reshaped())
        copy(b, self._go, go.reshaped())
        for state, first in zip(self._states, arguments, strict=False):
            copy(b, state, first)
        # A kernel that needs a dense input would otherwise copy all of it in each pass.
        others = (x if 0 in x.shape else b.dense(x) for x in arguments[op.states :])
        self.arguments = [*self._states, *others]
        self._entry = b.take_steps()

    def around(self, body: Sequence[Fragment], results: Sequence[View]) -> list[Fragment]:
        """`results` are where the body leaves (go, *states, *items)."""
        b = self._builder
        go_on, *following = results[: 1 + len(self._states)]
        for stack, item in zip(self._stacks, results[1 + len(self._states) :], strict=True):
            if 0 not in stack.shape:
                b.steer(lib.STEP_APPEND, (self._pass, stack, b.dense(item)), item.nbytes)
        copy(b, self._go, go_on.reshaped())
        pairs = zip(self._states, following, strict=True)
        for state, source in [(state, self._apart(source, state)) for state, source in pairs]:
            copy(b, state, source)
        ending, closing_slots = b.take_steps()

        distance = sum(fragment.code.words for fragment in body) + ending.words + _AGAIN_WORDS
        b.steer(lib.STEP_LEAVE, (self._pass, self._count, self._go), distance)
        leave, _ = b.take_steps()
        b.steer(lib.STEP_AGAIN, (self._pass,), distance + _LEAVE_WORDS)
        again, _ = b.take_steps()

        # What exists before the first pass must last until after the last one.
        entry, entry_slots = self._entry
        lasting = entry_slots | {view.slot for view in (*self.arguments, *self._stacks)}
        outputs = (*self._states, *self._stacks)
        opening = Fragment(
            b.node, joined([entry, leave]), (), (), False, tuple(sorted(lasting)), {}, {}, {}, 0
        )
        closing = opening._replace(
            code=joined([ending, again]),
            results=outputs,
            touched=tuple(sorted(lasting | closing_slots)),
            sizes=b.sizes,
            tables=b.tables,
        )
        return [opening, *body, closing]

    def _apart(self, source: View, state: View) -> View:
        """`source`, or a copy if writing the states would change it first."""
        if source.is_same(state) or all(source.slot != other.slot for other in self._states):
            return source
        kept = self._builder.temporary(source.shape, source.dtype)
        copy(self._builder, kept, source)
        return kept
