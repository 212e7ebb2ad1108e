"""Tells timers where a run's time goes, while it runs just as it does without them."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

import numpy as np

from ohai._kernels import ffi, lib
from ohai.graph import Node

if TYPE_CHECKING:
    from ohai.cpu.planning.plan import Plan

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Only a plan with a loop has more laps than fragments.
_MOST_REPEATED_LAPS = 4096


class Laps:
    """What native/kernels/run/laps.h measures, where the parts are a plan's fragments."""

    def __init__(self, ends: Sequence[int]) -> None:
        self.made_at = time.monotonic_ns()
        self.run_duration = 0  # The laps and what the run does around them, but none of the timing.
        self._ends = ffi.new("int64_t[]", list(ends))
        self.calls, self.durations = np.zeros((2, len(ends)), np.int64)
        self._kept = np.empty((len(ends) + _MOST_REPEATED_LAPS, 3), np.int64)
        self.native = native = ffi.new("struct laps *", {"current": {"part": lib.NO_PART}})
        native.ends, native.parts, native.room = self._ends, len(ends), len(self._kept)
        native.calls = ffi.from_buffer("int64_t[]", self.calls)
        native.durations = ffi.from_buffer("int64_t[]", self.durations)
        native.kept = ffi.from_buffer("struct lap[]", self._kept)

    @property
    def kept(self) -> list[list[int]]:
        """The fragment, start and duration of the first laps."""
        return list(self._kept[: self.native.count].tolist())


class Timer(Protocol):
    """Times are those of `time.monotonic_ns`."""

    def plan_ran(self, plan: Plan, laps: Laps) -> None: ...

    def node_ran(self, node: Node, start: int, duration: int) -> None:
        """One that no plan holds, such as a node whose output's shape depends on data."""

    def planned(self, start: int, duration: int) -> None: ...


_timers: ContextVar[Sequence[Timer]] = ContextVar("timers", default=())
current_timers = _timers.get


@contextlib.contextmanager
def timed_by(timers: Sequence[Timer]) -> Iterator[None]:
    """With none, it keeps what is being timed as a whole from being counted twice."""
    token = _timers.set(timers)
    try:
        yield
    finally:
        _timers.reset(token)


def planning(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Marks a function whose time goes into rewriting, planning or packing."""

    @functools.wraps(function)
    def timed(*arguments: _P.args, **named: _P.kwargs) -> _T:
        if not current_timers():
            return function(*arguments, **named)
        with _span(lambda timer, *times: timer.planned(*times)):
            return function(*arguments, **named)

    return timed


def outside_plans(node: Node, function: Callable[..., _T], *arguments: object) -> _T:
    """`function(node, *arguments)`, whose time is that node's."""
    if not current_timers():
        return function(node, *arguments)
    with _span(lambda timer, *times: timer.node_ran(node, *times)):
        return function(node, *arguments)


@contextlib.contextmanager
def _span(tell: Callable[[Timer, int, int], None]) -> Iterator[None]:
    timers, start = current_timers(), time.monotonic_ns()
    with timed_by(()):
        yield
    duration = time.monotonic_ns() - start
    for timer in timers:
        tell(timer, start, duration)
