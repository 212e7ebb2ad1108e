"""Encoded steps, some of whose words depend on sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.kernels import HEADER_WORDS, kernel_names
from ohai.graph import Array
from ohai.sizes import Real, Symbol

OFFSET_BITS: int = lib.OFFSET_BITS

# A position, and what to add to the word there. A double's word is 0 until then.
Patch = tuple[int, Symbol]


class Code(NamedTuple):
    """The words that native/kernels/run/plan.h describes."""

    data: bytes = b""
    patches: Sequence[Patch] = ()

    @staticmethod
    def of(words: Sequence[int | Symbol]) -> Code:
        fixed = [0 if isinstance(word, Symbol) else word for word in words]
        patches = [(at, word) for at, word in enumerate(words) if isinstance(word, Symbol)]
        return Code(np.array(fixed, np.int64).tobytes(), patches)

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, np.int64)

    @property
    def words(self) -> int:
        return len(self.data) // 8


def joined(parts: Iterable[Code]) -> Code:
    chunks, patches, start = [], list[Patch](), 0
    for data, own in parts:
        chunks.append(data)
        if own:
            patches += [(start + at, symbol) for at, symbol in own]
        start += len(data) // 8
    return Code(b"".join(chunks), patches)


def difference(second: Code, first: Code) -> Code:
    """What takes each word of `first` to that of `second`."""
    fixed = second.array - first.array
    before, after = dict(first.patches), dict(second.patches)
    patches = []
    for at in before | after:
        old, new = before.get(at, 0), after.get(at, 0)
        if old is new:
            continue
        change = new - old
        if isinstance(change, Real):
            raise TypeError("a double differs from one pass to the next")
        if isinstance(change, Symbol):
            patches.append((at, change))
        else:
            fixed[at] += change
    return Code(fixed.tobytes(), patches)


def renumbered(code: Code, numbers: Mapping[int, int]) -> Code:
    """The same steps, on other slots."""
    words = memoryview(bytearray(code.data)).cast("q")
    for at in _steps(words, 0, len(words)):
        for position in range(at + HEADER_WORDS, at + HEADER_WORDS + words[at + 2]):
            slot = words[position] >> OFFSET_BITS
            words[position] += (numbers.get(slot, slot) - slot) << OFFSET_BITS
    return Code(words.tobytes(), code.patches)


def kernels_in(array: Array) -> list[str]:
    """Those to which these steps give any task, in order of first use."""
    words = memoryview(array.tobytes()).cast("q")
    numbers = (words[at] for at in _steps(words, 0, len(words)) if words[at + 1])
    return [kernel_names()[number] for number in dict.fromkeys(numbers) if number >= 0]


def _steps(words: memoryview, at: int, end: int) -> Iterator[int]:
    """Where each step starts, and each that it holds."""
    while at < end:
        yield at
        kind, tasks, _, length = words[at : at + HEADER_WORDS]
        at += HEADER_WORDS
        if kind == lib.STEP_LANES:
            yield from _steps(words, at + tasks + 1, at + length)
        elif kind in (lib.STEP_SERIAL_LOOP, lib.STEP_PARALLEL_LOOP):
            yield from _steps(words, at, at + length // 2)
        at += length
