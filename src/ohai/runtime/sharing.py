"""Finds the live program that was read from the same bytes, so that instances share it."""

from __future__ import annotations

import functools
import operator
import weakref
import zlib
from collections.abc import Iterator

from ohai.cpu import Program
from ohai.graph import Graph, Node, Value
from ohai.ops.registry import CUSTOM_TYPES
from ohai.support.files import Content, is_same_content


class Origin:
    """All that decides what a program is."""

    def __init__(self, content: Content, block_address: int | None) -> None:
        self.content = content
        self.outline = len(content), block_address, frozenset(CUSTOM_TYPES.items())

    @functools.cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.content)


class _Lookalikes:
    """The programs of one outline. The first goes unhashed, because it is usually the only one."""

    def __init__(self, first: Program) -> None:
        self.first = weakref.ref(first)
        self.others: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()

    def candidates(self, origin: Origin) -> Iterator[Program | None]:
        yield self.first()
        yield self.others.get(origin.checksum)


class _Entry:
    def __init__(self, origin: Origin, lookalikes: _Lookalikes) -> None:
        self.origin = origin
        self.lookalikes = lookalikes  # They last as long as one of their programs.
        self.is_on_offer = True
        self.parts_when_shown: list[object] | None = None


class SharedPrograms:
    """It keeps no program alive. One thread at a time may find, add or withdraw."""

    def __init__(self) -> None:
        self._entries: weakref.WeakKeyDictionary[Program, _Entry] = weakref.WeakKeyDictionary()
        self._by_outline: weakref.WeakValueDictionary[object, _Lookalikes]
        self._by_outline = weakref.WeakValueDictionary()

    def find(self, origin: Origin) -> Program | None:
        lookalikes = self._by_outline.get(origin.outline)
        for program in lookalikes.candidates(origin) if lookalikes else ():
            if program is not None and self._serves(program, origin):
                return program
        return None

    def add(self, program: Program, origin: Origin) -> None:
        lookalikes = self._by_outline.get(origin.outline) or _Lookalikes(program)
        self._entries[program] = _Entry(origin, lookalikes)
        self._by_outline[origin.outline] = lookalikes
        if lookalikes.first() is not program:
            lookalikes.others[origin.checksum] = program

    def withdraw(self, program: Program) -> None:
        """Give it to no further instance."""
        if entry := self._entries.get(program):
            entry.is_on_offer = False

    def note_shown(self, program: Program) -> None:
        """A caller is getting the program's graph. Once edited, it is no longer the file's."""
        entry = self._entries.get(program)
        if entry and entry.parts_when_shown is None:
            entry.parts_when_shown = list(_parts(program.source))

    def content_of(self, program: Program) -> Content | None:
        entry = self._entries.get(program)
        return entry.origin.content if entry else None

    def _serves(self, program: Program, origin: Origin) -> bool:
        entry = self._entries[program]
        if not (entry.is_on_offer and is_same_content(entry.origin.content, origin.content)):
            return False
        if entry.parts_when_shown is None:
            return True
        then, now = entry.parts_when_shown, list(_parts(program.source))
        return len(then) == len(now) and all(map(operator.is_, then, now))


def _parts(model: Graph) -> Iterator[object]:
    """Every object that an edit could replace. A file's arrays are read-only."""
    for graph in model.parts:
        yield from (graph.name, *graph.inputs, None, *graph.outputs)
        for node in graph.nodes:
            yield from (getattr(node, field) for field in Node.__slots__)
            yield from node.op.attributes.values()
        for value in graph.values():
            yield from (getattr(value, field) for field in Value.__slots__)
