"""A cache of what was made lately, for keys such as shapes, of which there is no end."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class Recent(Generic[Entry]):
    """Keeps the `most` entries that were last put or got. It iterates from the latest."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()

    def get(self, key: Hashable) -> Entry | None:
        entry = self._entries.get(key)
        if entry is not None:
            self._entries.move_to_end(key)
        return entry

    def put(self, key: Hashable, entry: Entry) -> Entry:
        self._entries[key] = entry
        if len(self._entries) > self._most:
            self._entries.popitem(last=False)
        return entry

    def keep_only(self, is_wanted: Callable[[Entry], bool]) -> None:
        self._entries = OrderedDict(item for item in self._entries.items() if is_wanted(item[1]))

    def __iter__(self) -> Iterator[Entry]:
        return reversed(self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)
