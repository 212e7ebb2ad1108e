"""Writes the tensors of a run to files, and saves the node at which it went wrong."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ohai.diagnostics.folders import file_stem, is_usable, make_folder, make_numbered_folder
from ohai.diagnostics.probe import Probe
from ohai.diagnostics.reproducer import Reproducer, save_node
from ohai.errors import Error, InputError
from ohai.graph import Array, Node, Value, dtypes
from ohai.support import log
from ohai.support.files import Path, write_atomically
from ohai.support.text import quoted

SIDES = {"both": ("input", "output"), "inputs": ("input",), "outputs": ("output",), "none": ()}


class Dump(Probe):
    """Keeps the latest run's `tensors`, of the named `nodes` or else of all, in `folder/N`.

    A node that fails is saved there as a model; with `nan`, so is the first to give a NaN.
    """

    def __init__(
        self, folder: Path, nodes: Iterable[str] = (), tensors: str = "both", nan: bool = False
    ) -> None:
        if tensors not in SIDES:
            raise InputError(f"the tensors to dump are one of {', '.join(SIDES)}, not {tensors!r}")
        self.directory: str | None = None
        self.faults: list[Reproducer] = []
        self._folder = make_folder(folder)
        self._nodes = frozenset([nodes] if isinstance(nodes, str) else nodes)
        self._unseen = set(self._nodes)
        self._sides = SIDES[tensors]
        self._seeks_nan = nan
        self._process = 0
        self._stems: dict[object, str] = {}
        self._stem_counts: Counter[str] = Counter()
        self._written: set[str] = set()
        self._saved: set[tuple[str, str]] = set()
        self._running: tuple[Node, Sequence[Array]] | None = None

    def begin(self) -> None:
        if not is_usable(self.directory, self._process):
            self.directory, self._process = make_numbered_folder(self._folder), os.getpid()
            self._written.clear()
            self._saved.clear()
            log.info(f"dumping to {quoted(self.directory)}")
        while self._written:
            with contextlib.suppress(OSError):
                os.unlink(self._written.pop())

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        self._unseen.discard(node.name)
        self._write(node, "input", node.inputs, inputs)
        self._running = node, [x.copy() for x in inputs] if node.op.writes else inputs

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        running, self._running = self._running, None
        self._write(node, "output", node.outputs, outputs)
        if self._seeks_nan and running and any(map(_has_nan, outputs)):
            self._seeks_nan = False
            was_given = any(map(_has_nan, running[1]))
            self._save(*running, "nan", "was given a NaN" if was_given else "gave the first NaN")

    def end(self, error: Exception | None) -> None:
        running, self._running = self._running, None
        if error is not None and running:
            self._save(*running, "failed", "failed")
        elif error is None and self._unseen:
            names = ", ".join(map(quoted, sorted(self._unseen)))
            log.warning(f"nothing was dumped for {names}: the model ran no node of that name")
            self._unseen.clear()

    def _write(
        self, node: Node, side: str, values: Sequence[Value], arrays: Sequence[Array]
    ) -> None:
        if side not in self._sides or (self._nodes and node.name not in self._nodes):
            return
        for index, (value, array) in enumerate(zip(values, arrays, strict=True)):
            shape = "".join(f"{size}_" for size in array.shape)
            kind = dtypes.name(array.dtype).capitalize().replace("Uint", "UInt")
            name = f"{self._stem(node)}_{side}_{index}_shape_{shape}{kind}_{value.format.name}.bin"
            self._written.add(self._path(name))
            write_atomically(self._path(name), array.tobytes())

    def _save(self, node: Node, inputs: Sequence[Array], kind: str, what: str) -> None:
        """Once for each node. The run's own outcome matters more than a failure here."""
        if (kind, self._stem(node)) in self._saved:
            return
        self._saved.add((kind, self._stem(node)))
        folder = self._path(f"{kind}_{self._stem(node)}")
        try:
            self.faults.append(save_node(node, inputs, folder))
        except Error as error:
            log.warning(f"{node} {what}, and cannot be saved: {error}")
        else:
            log.warning(f"{node} {what}; it is saved with its inputs in {quoted(folder)}")

    def _stem(self, node: Node) -> str:
        """Two nodes may have one name, or names that differ only where a path cannot."""
        key = node.name, node.outputs
        if key not in self._stems:
            stem = file_stem(node.name)
            self._stem_counts[stem] += 1
            count = self._stem_counts[stem]
            self._stems[key] = stem if count == 1 else f"{stem}~{count}"
        return self._stems[key]

    def _path(self, name: str) -> str:
        assert self.directory is not None  # `begin` has made it.
        return os.path.join(self.directory, name)


def _has_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array).any())
