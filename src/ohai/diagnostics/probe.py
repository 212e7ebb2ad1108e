"""Observers that stay with a model from run to run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ohai.cpu import Observer
from ohai.cpu.timing import Timer, timed_by
from ohai.errors import FileError
from ohai.graph import Array, Graph, Node
from ohai.support import log


class Probe:
    """Give one to `Model.attach`. It serves one model, and is called under that model's lock."""

    def timer(self, source: Graph) -> Timer | None:
        """A probe that gives one is not told of nodes. Any other makes runs go node by node."""
        return None

    def begin(self) -> None:
        """A run starts."""

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        """A node starts."""

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """A node has its results."""

    def end(self, error: Exception | None) -> None:
        """The run is over."""


def run_probed(
    run: Callable[[Observer | None], list[Array]],
    probes: Sequence[Probe],
    source: Graph,
    observer: Observer | None,
) -> list[Array]:
    """Call `run` with one observer that tells the caller's own, if any, and the probes."""
    timers = [probe.timer(source) for probe in probes]
    watchers = list(itertools.compress(probes, (timer is None for timer in timers)))
    observers = watchers if observer is None else [observer, *watchers]
    probes = [*watchers, *itertools.compress(probes, timers)]  # Timers start last and end first.
    for probe in probes:
        probe.begin()
    try:
        with timed_by(list(filter(None, timers))):
            results = run(_Nest(observers) if observers else None)
    except Exception as error:
        for probe in reversed(probes):
            try:
                probe.end(error)
            except FileError as failure:  # It must not hide why the run failed.
                log.warning(str(failure))
        raise
    for probe in reversed(probes):
        probe.end(None)
    return results


class _Nest:
    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        for observer in self._observers:
            observer.before(node, inputs)

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for observer in reversed(self._observers):
            observer.after(node, inputs, outputs)
