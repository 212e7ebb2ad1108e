"""Observers that stay with a model from run to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from ohai.cpu import Observer
from ohai.errors import FileError
from ohai.graph import Array, Node
from ohai.support import log


class Probe:
    """Give one to `Model.attach`. It serves one model, and is called under that model's lock."""

    # Such a probe is told last and first, so that it does not time the others.
    measures_time: ClassVar[bool] = False

    def begin(self) -> None:
        """A run starts."""

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        """A node starts."""

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """A node has its results."""

    def end(self, error: Exception | None) -> None:
        """The run is over."""


def run_probed(
    run: Callable[[Observer], list[Array]], probes: Sequence[Probe], observer: Observer | None
) -> list[Array]:
    """Call `run` with one observer that tells the caller's own, if any, and all the probes."""
    probes = sorted(probes, key=lambda probe: probe.measures_time)
    for probe in probes:
        probe.begin()
    try:
        results = run(_Nest(probes if observer is None else [observer, *probes]))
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
