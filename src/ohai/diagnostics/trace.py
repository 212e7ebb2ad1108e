"""Spans of time, in the Trace Event format."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from ohai.diagnostics.attribution import Part
from ohai.support.files import Path, file_error, write_atomically
from ohai.support.text import printable

# A profile's totals go on after its trace is full, so it may stay on for days.
_MOST_EVENTS = 200_000
_START, _END = b'{"traceEvents": [\n', b"\n]}\n"


class _Event(NamedTuple):
    part: Part
    start_ns: int
    duration_ns: int
    thread: int


class Trace:
    def __init__(self) -> None:
        self._events: list[_Event] = []
        self._mirrored = 0

    def add(self, spans: Iterable[tuple[Part, int, int]]) -> None:
        """Each has its start and its duration, in nanoseconds."""
        if room := _MOST_EVENTS - len(self._events):
            thread = threading.get_native_id()
            self._events += [_Event(*span, thread) for span in spans][:room]

    def save(self, path: Path) -> None:
        write_atomically(path, _START + _encoded(self._events[:]) + _END)

    def mirror(self, path: str) -> None:
        """Bring one file up to date, by adding what it lacks."""
        saved, self._mirrored = self._mirrored, 0  # After a failure, it is written whole.
        if not saved or not os.path.exists(path):
            self.save(path)
        elif fresh := self._events[saved:]:
            try:
                with open(path, "r+b") as file:
                    file.seek(-len(_END), os.SEEK_END)
                    file.write(b",\n" + _encoded(fresh) + _END)
            except OSError as error:
                raise file_error("write", path, error) from None
        self._mirrored = len(self._events)


def _encoded(events: Iterable[_Event]) -> bytes:
    records = (
        {"name": printable(part.name), "cat": printable(part.operator), "ph": "X"}
        | {"ts": start / 1000, "dur": duration / 1000, "pid": os.getpid(), "tid": thread}
        | {"args": _details(part)}
        for part, start, duration, thread in events
    )
    return ",\n".join(map(json.dumps, records)).encode()


def _details(part: Part) -> dict[str, object]:
    others = ", ".join(map(printable, part.others))
    details = {"kernels": " ".join(part.kernels), "with": others, "flops": part.flops}
    return {name: value for name, value in details.items() if value}
