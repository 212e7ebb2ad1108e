"""Handles: numbers that name a slot in the front's table, and are never issued twice."""

from __future__ import annotations

import itertools
from typing import ClassVar, TypeVar

from ohai.capi.boundary import Refusal, Status, forgive, note
from ohai.capi.misuse import STRICT
from ohai.capi.native import CData, front, lib

_GENERATION = 1 << lib.INDEX_BITS
# Handles lie in this range, which holds no address and no small number.
_FIRST, _END = 1 << 62, 1 << 63

live: dict[int, Handled] = {}
_new_indices = itertools.count()
_next_handles: list[int] = []  # One for each slot that is free again.


class Handled:
    """An object that C can name, from its creation until `end`.

    It keeps its slot for as long as it exists, so a call that is still using it after another
    thread has ended it cannot write into some newer object's slot.
    """

    noun: ClassVar[str]
    slot_kind: ClassVar[int] = lib.SLOT_OTHER

    handle = 0

    def __init__(self) -> None:
        try:
            handle = _next_handles.pop()
            index = handle % _GENERATION
        except IndexError:
            index = next(_new_indices)
            handle = _FIRST + index
        self.slot: CData = front.slot_at(index)
        if not self.slot:
            raise MemoryError("there is no room for another handle")
        # The front leaves to Python whatever it does not recognise, and strict mode must see all.
        self.slot.kind = lib.SLOT_OTHER if STRICT else self.slot_kind
        self.slot.handle = self.handle = handle
        live[handle] = self

    @property
    def is_live(self) -> bool:
        return self.handle in live

    def end(self) -> None:
        """From now on the handle acts as NULL."""
        self.slot.handle = 0
        live.pop(self.handle, None)

    def destroy(self) -> None:
        """What a caller's Destroy means."""
        self.end()

    def __del__(self) -> None:
        if self.handle and self.handle + _GENERATION < _END:
            _next_handles.append(self.handle + _GENERATION)


_T = TypeVar("_T", bound=Handled)


def peek(handle: int, kind: type[_T]) -> _T | None:
    """The object, if this number happens to be a live handle of that kind."""
    found = live.get(handle)
    return found if isinstance(found, kind) else None


def find(handle: int, kind: type[_T]) -> _T | None:
    """The object behind a handle that the caller gave as one of that kind."""
    found = peek(handle, kind)
    if found is None and handle:
        forgive("dead-handle", f"{_complaint(handle, kind)}, and acts as NULL")
    return found


def get(handle: int, kind: type[_T], status: int = Status.NULLPTR) -> _T:
    found = peek(handle, kind)
    if found is None:
        if handle:
            note("dead-handle", f"{_complaint(handle, kind)}; a phone would use it all the same")
        raise Refusal(status, _complaint(handle, kind))
    return found


def destroy(variable: CData, kind: type[Handled]) -> None:
    """Destroy the object that a caller's variable names, if any, and clear the variable."""
    if variable:
        found = find(variable[0], kind)
        variable[0] = 0
        if found:
            found.destroy()


def _complaint(handle: int, kind: type[Handled]) -> str:
    if not handle:
        return f"the {kind.noun} is NULL"
    if other := live.get(handle):
        return f"the handle given as the {kind.noun} is that of a {other.noun}"
    return f"the {kind.noun} {handle:#x} was destroyed, or never created"
