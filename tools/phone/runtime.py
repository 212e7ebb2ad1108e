"""The real MindSpore Lite, and whether it agrees with ohai."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import ohai
from ohai.format.writer import write_model
from ohai.graph import Array, Graph, Node
from ohai.support.text import dims

Sample = Sequence[Array]

# As a share of a result's peak. MindSpore Lite approximates exponentials and trigonometry.
TOLERANCE = 3e-3
# Below this, a result is taken for the rounding error of something larger.
_LEAST_PEAK = 1e-2
# It is logged for every model with branches.
_HARMLESS = "The subgraph has been infer shape"


class Runtime:
    def __init__(self, python: str, threads: int = 1) -> None:
        self._server = subprocess.Popen(
            [python, Path(__file__).with_name("server.py"), str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # The wheel's numpy must start no threads before it forks.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def close(self) -> None:
        self._server.communicate()

    def fault(
        self, content: bytes, samples: Sequence[Sample], tolerance: float = TOLERANCE
    ) -> str | None:
        """What goes wrong when one instance runs the samples in turn, and then the last again."""
        model, samples = ohai.Model(content, threads=1), [*samples, samples[-1]]
        expected = [model.predict(*sample) for sample in samples[:-1]]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model.ms").write_bytes(content)
            for index, sample in enumerate(samples):
                np.savez(folder / f"in{index}.npz", *(np.array(x, order="C") for x in sample))
            status = self._run(folder)
            for index, wanted in enumerate([*expected, expected[-1]]):
                path = folder / f"out{index}.npz"
                if not path.exists():
                    return _failure(status, (folder / "log").read_text(errors="replace"))
                for got, want in zip(np.load(path).values(), wanted, strict=True):
                    if difference := _difference(got, want, tolerance):
                        return f"run {index + 1} gives {difference}"
        return None

    def culprit(self, graph: Graph, samples: Sequence[Sample], tolerance: float) -> Node | None:
        """A node whose result goes wrong, though the results before it are right."""
        nodes = () if graph.subgraphs else graph.nodes
        sound, faulty = 0, len(nodes)
        while faulty - sound > 1:
            middle = (sound + faulty) // 2
            read = {value for node in nodes[:middle] for value in node.inputs}
            ends = [v for node in nodes[:middle] for v in node.outputs if v not in read]
            start = write_model(Graph(graph.inputs, ends, nodes[:middle]))
            if self.fault(start, samples, tolerance):
                faulty = middle
            else:
                sound = middle
        return nodes[sound] if nodes else None

    def _run(self, folder: Path) -> int:
        assert self._server.stdin and self._server.stdout
        print(folder, file=self._server.stdin, flush=True)
        if not (reply := self._server.stdout.readline()):
            raise ChildProcessError("MindSpore Lite did not start")
        return int(reply)


def _failure(status: int, log: str) -> str:
    if os.WIFSIGNALED(status):
        return f"it dies of {signal.Signals(os.WTERMSIG(status)).name}"
    logged = re.findall(r"^\[ERROR\].*?([\w.]+:\d+\] .*)", log, re.MULTILINE)
    errors = [line for line in logged if _HARMLESS not in line]
    return "it fails: " + "; ".join(errors[:2] or log.splitlines()[-1:])


def _difference(got: Array, want: Array, tolerance: float) -> str | None:
    if got.shape != want.shape and not got.size == want.size <= 1:
        return f"the shape {dims(got.shape)} for {dims(want.shape)}"
    got, want = got.ravel(), want.ravel()
    peak = np.abs(want[np.isfinite(want)].astype(float)).max(initial=_LEAST_PEAK)
    slack = tolerance * peak if want.dtype.kind == "f" else 0
    wrong = ~np.isclose(got, want, rtol=0, atol=slack, equal_nan=True)
    if not wrong.any():
        return None
    return (
        f"{wrong.sum()} of {want.size} values wrong, such as {got[wrong][0]} for {want[wrong][0]}"
    )
