"""Where the time of real runs goes: by node, by operator, and as a trace."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from ohai.cpu.planning.plan import Plan
from ohai.cpu.timing import Laps, Timer
from ohai.diagnostics.attribution import Attribution, Part
from ohai.diagnostics.folders import is_usable, make_folder, make_numbered_folder
from ohai.diagnostics.peak import peak_flops
from ohai.diagnostics.probe import Probe
from ohai.diagnostics.trace import Trace
from ohai.graph import Graph, Node
from ohai.support.files import Path, write_atomically
from ohai.support.text import printable

_MOST_OTHERS_SHOWN = 4


class Timing(NamedTuple):
    """Totals over all runs. For an operator's, `name` is the operator too."""

    name: str
    operator: str
    calls: int
    seconds: float


class Work(NamedTuple):
    """A `Timing`, and what was done in that time."""

    timing: Timing
    flops: int
    kernels: tuple[str, ...]  # "numpy" stands for the operator's reference.
    others: tuple[str, ...]  # The nodes that were fused into this one.


class Profile(Probe):
    """With a `folder`, `profile.txt` and `trace.json` in `folder/N` are current after each run.

    >>> profile = model.attach(Profile())
    >>> model.predict(images)
    >>> print(profile.table())
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.runs = 0
        self.directory: str | None = None
        self._folder = None if folder is None else make_folder(folder)
        self._process = os.getpid()
        self._attributions = weakref.WeakKeyDictionary[Graph, Attribution]()
        self._totals = _Totals()
        self._run_start = 0

    @property
    def seconds(self) -> float:
        """Of all runs and resizes, less the profile's own work."""
        return self._totals.whole_ns / 1e9

    @property
    def planning_seconds(self) -> float:
        """The part of `seconds` that went into resizing, planning and packing."""
        return self._totals.planning_ns / 1e9

    def work(self) -> list[Work]:
        """For each node that ran, slowest first."""
        return _ranked(row.work() for row in self._totals.rows.copy().values())

    def by_node(self) -> list[Timing]:
        return [work.timing for work in self.work()]

    def by_type(self) -> list[Timing]:
        return [work.timing for work in _by_type(self.work())]

    def table(self) -> str:
        nodes, runs, total = self.work(), max(self.runs, 1), self.seconds or 1
        in_nodes = sum(work.timing.seconds for work in nodes)
        peak = self._totals.threads * peak_flops()

        def share(seconds: float) -> str:
            return f"{1000 * seconds / runs:10.3f} {seconds / total:7.1%}"

        def row(work: Work, label: str) -> str:
            rate = work.flops / (work.timing.seconds or 1)
            speed = f"{rate / 1e9:8.1f} {rate / peak:5.0%}" if rate else " " * 14
            kernels = "+".join(work.kernels)
            return f"{share(work.timing.seconds)} {work.timing.calls:8} {speed}  {label}: {kernels}"

        heading = f"{'ms/run':>10} {'share':>7} {'calls':>8} {'GFLOP/s':>8} {'peak':>5}"
        lines = [
            f"runs: {self.runs}",
            f"peak: {peak / 1e9:.0f} GFLOP/s on {self._totals.threads} thread(s)",
            "",
            f"{'ms/run':>10} {'share':>7}",
            f"{share(in_nodes)}  nodes",
            f"{share(self.planning_seconds)}  planning",
            f"{share(max(self.seconds - in_nodes - self.planning_seconds, 0))}  between plans",
            f"{share(self.seconds)}  total",
            "",
            f"{heading}  operator: kernels",
            *(row(work, printable(work.timing.name)) for work in _by_type(nodes)),
            "",
            f"{heading}  node: kernels",
            *(row(work, _label(work)) for work in nodes),
        ]
        return "\n".join(lines) + "\n"

    def save_trace(self, path: Path) -> None:
        """In the Trace Event format, which Perfetto opens."""
        self._totals.trace.save(path)

    def timer(self, source: Graph) -> Timer:
        if source not in self._attributions:
            self._attributions[source] = Attribution(source)
        return _Recorder(self._totals, self._attributions[source])

    def begin(self) -> None:
        self._totals.uncounted_ns = 0
        self._run_start = time.monotonic_ns()

    def end(self, error: Exception | None) -> None:
        totals, duration = self._totals, time.monotonic_ns() - self._run_start
        totals.whole_ns += duration - totals.uncounted_ns
        name = "run" if error is None else "failed run"
        totals.trace.add([(Part(name, "run"), self._run_start, duration)])
        self.runs += 1
        if self._folder is not None:
            self._update_files(self._folder)

    def _update_files(self, folder: str) -> None:
        """After each run, because a C program may end without a word to the library."""
        if self.directory is None or not is_usable(self.directory, self._process):
            self.directory, self._process = make_numbered_folder(folder), os.getpid()
        self._totals.trace.mirror(os.path.join(self.directory, "trace.json"))
        write_atomically(os.path.join(self.directory, "profile.txt"), self.table().encode())


class _Row:
    def __init__(self, part: Part) -> None:
        self.part = part
        self.calls = self.duration_ns = self.flops = 0

    def work(self) -> Work:
        name, operator, others, kernels, _ = self.part
        timing = Timing(name, operator, self.calls, self.duration_ns / 1e9)
        return Work(timing, self.flops, kernels, others)


class _Totals:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], _Row] = {}
        self.trace = Trace()
        self.threads = 1
        self.whole_ns = self.planning_ns = 0
        self.uncounted_ns = 0  # Of this run: the profile's own work, and what is counted already.

    def count(self, part: Part, calls: int, duration_ns: int) -> None:
        row = self.rows.get(part[:2]) or self.rows.setdefault(part[:2], _Row(part))
        if part.kernels != row.part.kernels:  # Another shape may take another route.
            row.part = part._replace(kernels=_union(row.part.kernels, part.kernels))
        row.calls += calls
        row.duration_ns += duration_ns
        row.flops += calls * part.flops


class _Recorder(NamedTuple):
    totals: _Totals
    attribution: Attribution

    def plan_ran(self, plan: Plan, laps: Laps) -> None:
        totals, parts = self.totals, self.attribution.of_plan(plan)
        measured = zip(parts, laps.calls.tolist(), laps.durations.tolist(), strict=True)
        for part, calls, duration in measured:
            if calls:
                totals.count(part, calls, duration)
        totals.trace.add((parts[index], start, duration) for index, start, duration in laps.kept)
        totals.threads = plan.threads
        totals.uncounted_ns += time.monotonic_ns() - laps.made_at - laps.run_duration

    def node_ran(self, node: Node, start: int, duration: int) -> None:
        part = self.attribution.of_node(node)
        self.totals.count(part, 1, duration)
        self.totals.trace.add([(part, start, duration)])
        self.totals.uncounted_ns += time.monotonic_ns() - start - duration

    def planned(self, start: int, duration: int) -> None:
        self.totals.planning_ns += duration
        self.totals.whole_ns += duration
        self.totals.uncounted_ns += duration
        self.totals.trace.add([(Part("planning", "planning"), start, duration)])


def _by_type(nodes: Iterable[Work]) -> list[Work]:
    groups: dict[str, list[Work]] = {}
    for work in nodes:
        groups.setdefault(work.timing.operator, []).append(work)
    return _ranked(_summed(operator, group) for operator, group in groups.items())


def _summed(name: str, group: list[Work]) -> Work:
    calls, seconds = sum(w.timing.calls for w in group), sum(w.timing.seconds for w in group)
    kernels = _union(*(work.kernels for work in group))
    return Work(Timing(name, name, calls, seconds), sum(work.flops for work in group), kernels, ())


def _union(*lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in lists for name in names))


def _ranked(rows: Iterable[Work]) -> list[Work]:
    return sorted(rows, key=lambda work: -work.timing.seconds)


def _label(work: Work) -> str:
    label = f"{work.timing.name} ({work.timing.operator})"
    if work.others:
        label += f" with {', '.join(work.others[:_MOST_OTHERS_SHOWN])}"
    if len(work.others) > _MOST_OTHERS_SHOWN:
        label += f" and {len(work.others) - _MOST_OTHERS_SHOWN} more"
    return printable(label)
