"""Time per node and per operator, and a trace of it."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ohai.diagnostics.folders import is_usable, make_folder, make_numbered_folder
from ohai.diagnostics.probe import Probe
from ohai.graph import Array, Node
from ohai.support.files import Path, file_error, write_atomically
from ohai.support.text import printable

# The totals go on after the trace is full, so a profile may stay on for days.
_MOST_EVENTS = 200_000
_TRACE_START, _TRACE_END = b'{"traceEvents": [\n', b"\n]}\n"


class Timing(NamedTuple):
    """Totals over all runs. For an operator's, `name` is the operator too."""

    name: str
    operator: str
    calls: int
    seconds: float


class _Event(NamedTuple):
    name: str
    category: str
    start_ns: int
    duration_ns: int
    thread: int


class Profile(Probe):
    """With a `folder`, `profile.txt` and `trace.json` in `folder/N` are current after each run.

    >>> profile = model.attach(Profile())
    >>> model.predict(images)
    >>> print(profile.table())
    """

    measures_time = True

    def __init__(self, folder: Path | None = None) -> None:
        self.runs = 0
        self.directory: str | None = None
        self._folder = None if folder is None else make_folder(folder)
        self._totals: dict[tuple[str, str], tuple[int, int]] = {}
        self._events: list[_Event] = []
        self._events_saved = 0
        self._process = os.getpid()
        self._thread = self._run_start = self._node_start = 0

    def by_node(self) -> list[Timing]:
        """Slowest first."""
        totals = self._totals.copy().items()
        return _ranked(Timing(*key, calls, ns / 1e9) for key, (calls, ns) in totals)

    def by_type(self) -> list[Timing]:
        groups: dict[str, list[Timing]] = {}
        for timing in self.by_node():
            groups.setdefault(timing.operator, []).append(timing)
        return _ranked(
            Timing(name, name, sum(t.calls for t in group), sum(t.seconds for t in group))
            for name, group in groups.items()
        )

    def table(self) -> str:
        lines = [f"runs: {self.runs}"]
        for title, timings in ("operator", self.by_type()), ("node", self.by_node()):
            total = sum(timing.seconds for timing in timings) or 1
            lines += ["", f"{'ms/run':>10} {'share':>7} {'calls':>8}  {title}"]
            for name, operator, calls, seconds in timings:
                label = printable(name if title == "operator" else f"{name} ({operator})")
                each = 1000 * seconds / max(self.runs, 1)
                lines.append(f"{each:10.3f} {seconds / total:7.1%} {calls:8}  {label}")
        return "\n".join(lines) + "\n"

    def save_trace(self, path: Path) -> None:
        """In the Trace Event format, which Perfetto opens."""
        write_atomically(path, _TRACE_START + _encoded(self._events[:]) + _TRACE_END)

    def begin(self) -> None:
        self._thread = threading.get_native_id()
        self._run_start = time.perf_counter_ns()

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        self._node_start = time.perf_counter_ns()

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        duration = time.perf_counter_ns() - self._node_start
        key = node.name, node.op.primitive
        calls, total = self._totals.get(key, (0, 0))
        self._totals[key] = calls + 1, total + duration
        self._record(*key, self._node_start, duration)

    def end(self, error: Exception | None) -> None:
        duration = time.perf_counter_ns() - self._run_start
        self._record("run" if error is None else "failed run", "run", self._run_start, duration)
        self.runs += 1
        if self._folder is not None:
            self._update_files(self._folder)

    def _record(self, name: str, category: str, start: int, duration: int) -> None:
        if len(self._events) < _MOST_EVENTS:
            self._events.append(_Event(name, category, start, duration, self._thread))

    def _update_files(self, folder: str) -> None:
        """After each run, because a C program may end without a word to the library."""
        if self.directory is None or not is_usable(self.directory, self._process):
            self.directory, self._process = make_numbered_folder(folder), os.getpid()
        trace = os.path.join(self.directory, "trace.json")
        saved, self._events_saved = self._events_saved, 0  # After a failure, it is written whole.
        if not saved or not os.path.exists(trace):
            self.save_trace(trace)
        elif fresh := self._events[saved:]:
            _extend_trace(trace, fresh)
        self._events_saved = len(self._events)
        write_atomically(os.path.join(self.directory, "profile.txt"), self.table().encode())


def _ranked(timings: Iterable[Timing]) -> list[Timing]:
    return sorted(timings, key=lambda timing: -timing.seconds)


def _encoded(events: Iterable[_Event]) -> bytes:
    records = (
        {"name": printable(name), "cat": category, "ph": "X"}
        | {"ts": start / 1000, "dur": duration / 1000, "pid": os.getpid(), "tid": thread}
        for name, category, start, duration, thread in events
    )
    return ",\n".join(map(json.dumps, records)).encode()


def _extend_trace(path: str, events: Iterable[_Event]) -> None:
    try:
        with open(path, "r+b") as file:
            file.seek(-len(_TRACE_END), os.SEEK_END)
            file.write(b",\n" + _encoded(events) + _TRACE_END)
    except OSError as error:
        raise file_error("write", path, error) from None
