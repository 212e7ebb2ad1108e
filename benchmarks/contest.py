"""Times engines side by side.

Each has a process of its own. They take turns, round after round, and a process is suspended
outside its turn, so that one's spinning threads cannot take cores from the next.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ohai.converter.deviation import relative_error
from ohai.graph import Array

ROOT = Path(__file__).resolve().parents[1]
_REPLY_SECONDS = 300
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "GLOG_v": "3"}


class Failure(Exception):
    """Something could not be measured."""


class Entrant(NamedTuple):
    python: str
    engine: str
    model: Path
    tolerance: float = 1e-3  # The largest error in the output, as a share of the peak.
    is_optional: bool = False


@dataclass
class Result:
    version: str
    build_seconds: float  # With the first run.
    idle_megabytes: float  # Resident once the engine is imported.
    peak_megabytes: float
    error: float
    least_seconds: float = 0
    median_seconds: float = 0
    share_of_a_core: float = 0


class Standings(NamedTuple):
    results: dict[str, Result]
    left_out: dict[str, str]  # With the reasons.


def hold(
    entrants: Mapping[str, Entrant], inputs: Path, threads: int, commands: Sequence[Sequence[Any]]
) -> Standings:
    """Give each command to every entrant. Outputs must agree with the first one's that runs."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {}
        for name, entrant in entrants.items():
            workers[name] = _Worker(entrant, inputs, threads, scratch / name)
            stack.callback(workers[name].close)
            workers[name].ask(None)
        order = list(workers.values())
        for command in commands:
            for worker in order:
                worker.ask(command)
            order.append(order.pop(0))

        standings, reference = Standings({}, {}), None
        for name, worker in workers.items():
            output = worker.finish()
            if output is not None:
                reference = output if reference is None else reference
                error = relative_error(output.ravel(), reference.ravel())
                if error <= entrants[name].tolerance:
                    standings.results[name] = worker.result(error)
                    continue
                worker.fault = f"its output is off by {error:.1e} of the peak"
            if not entrants[name].is_optional:
                raise Failure(f"{name} on {entrants[name].model.name}: {worker.fault}")
            standings.left_out[name] = worker.fault
        return standings


class _Worker:
    """After a fault it ignores commands."""

    def __init__(self, entrant: Entrant, inputs: Path, threads: int, stem: Path) -> None:
        self.fault = ""
        self._replies: dict[str, Any] = {}
        self._samples: list[float] = []
        self._log, self._output = stem.with_suffix(".log"), stem.with_suffix(".npy")
        arguments = [entrant.engine, str(entrant.model), str(inputs), str(threads)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [entrant.python, "-m", "benchmarks.engines.worker", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=ROOT,
                env={**os.environ, **_QUIET, "OPENBLAS_NUM_THREADS": str(threads)},
            )

    def ask(self, command: Sequence[Any] | None) -> None:
        """Resume the process for one reply. None awaits the reply that ends its build."""
        if self.fault:
            return
        commands, replies = self._process.stdin, self._process.stdout
        assert commands and replies
        self._process.send_signal(signal.SIGCONT)
        if command is not None:
            with contextlib.suppress(BrokenPipeError):  # The missing reply tells of it.
                os.write(commands.fileno(), json.dumps(command).encode() + b"\n")
        if not select.select([replies], [], [], _REPLY_SECONDS)[0]:
            self._process.kill()
            self.fault = f"no reply in {_REPLY_SECONDS} s"
        elif line := replies.readline():
            self._process.send_signal(signal.SIGSTOP)
            reply = json.loads(line)
            self._samples += reply.pop("samples", [])
            self._replies.update(reply)
        else:
            status = self._process.wait()
            said = self._log.read_text(errors="replace").splitlines()
            self.fault = said[-1] if said and status > 0 else f"exit status {status}"

    def finish(self) -> Array | None:
        self.ask(["finish", str(self._output)])
        return None if self.fault else np.load(self._output)

    def result(self, error: float) -> Result:
        result = Result(**self._replies, error=error)
        if self._samples:
            result.least_seconds = min(self._samples)
            result.median_seconds = statistics.median(self._samples)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
