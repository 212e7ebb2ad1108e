"""A plan with symbols in the place of sizes. Filling it in takes microseconds."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ohai.cpu.machine import Machine, Runner
from ohai.cpu.planning.arena import Arena
from ohai.cpu.planning.assembly import Assembly
from ohai.cpu.planning.plan import Filling, Outline, Plan
from ohai.cpu.planning.tables import Tables
from ohai.cpu.steps.code import joined
from ohai.cpu.steps.formulas import Formulas
from ohai.graph import TensorType
from ohai.sizes import Real, Symbol, larger
from ohai.sizes.symbols import Number
from ohai.sizes.tracing import Guard


class Template:
    """It serves all values of its variables for which the guards hold."""

    def __init__(
        self, machine: Machine, assembly: Assembly, variables: int, guards: Iterable[Guard]
    ) -> None:
        fragments = assembly.fragments
        self._machine = machine
        self._outline = Outline(
            assembly.boundary,
            fragments,
            list(itertools.accumulate(fragment.code.words for fragment in fragments)),
            [at for at, fragment in enumerate(fragments) if fragment.runs_in_python],
            Tables(assembly.tables),
        )
        code = joined(fragment.code for fragment in fragments)
        self._words = code.array
        self._patched = np.array([position for position, _ in code.patches], np.intp)
        self._arena = Arena(fragments, assembly.sizes)
        self._slot_count = assembly.slot_count
        self._output_types = assembly.output_types

        self._scratch_bytes = larger(0, *dict.fromkeys(f.scratch_bytes for f in fragments))
        self._buffer_bytes = assembly.buffer_bytes
        self._read = list(dict.fromkeys(x for x in self._read_by_python() if isinstance(x, Symbol)))
        self._reals = [(at, x) for at, x in enumerate(self._read) if isinstance(x, Real)]
        sizes = [assembly.sizes[slot] for slot in self._arena.owners]
        wanted = [*self._read, *sizes, *(symbol for _, symbol in code.patches)]
        self._formulas = Formulas(variables, guards, wanted)

    def fill(self, sizes: Sequence[float]) -> Plan | None:
        """None if it does not serve these sizes."""
        values = self._formulas.evaluate(sizes)
        if values is None:
            return None
        first_size, first_patch = len(self._read), len(values) - len(self._patched)
        known: dict[Any, Any] = dict(zip(self._read, values[:first_size].tolist(), strict=True))
        known.update((symbol, values.view(np.float64).item(at)) for at, symbol in self._reals)

        words = self._words
        if len(self._patched):
            words = words.copy()
            words[self._patched] += values[first_patch:]
        layout = self._arena.lay_out(values[first_size:first_patch])
        scratch_bytes = known.get(self._scratch_bytes, self._scratch_bytes)
        memory_bytes = layout.arena_bytes + scratch_bytes * self._machine.target.threads
        buffer_bytes = known.get(self._buffer_bytes, self._buffer_bytes)
        output_types = [
            TensorType(result.dtype, tuple(map(known.get, result.shape, result.shape)))
            for result in self._output_types
        ]
        runner = Runner(self._machine, words, self._slot_count, scratch_bytes)
        filling = Filling(sizes, known, output_types, layout, memory_bytes, buffer_bytes)
        return Plan(self._outline, filling, runner)

    def _read_by_python(self) -> Iterable[Number]:
        yield from (self._scratch_bytes, self._buffer_bytes)
        for result in self._output_types:
            yield from result.shape
        for recipe in self._outline.tables.recipes:
            yield from recipe.arguments
        for at in self._outline.pauses:
            fragment = self._outline.fragments[at]
            for view in fragment.inputs + fragment.results:
                yield from (*view.shape, *view.strides, view.offset)
