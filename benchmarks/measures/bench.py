"""What a measure works with."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import contest
from benchmarks.contest import Entrant, Result
from benchmarks.models.store import Store

_TURN_SECONDS = 0.04


class Unavailable(Exception):
    """This machine lacks what a measure needs."""


@dataclass
class Bench:
    store: Store
    peers_python: str
    mslite_python: str | None
    rounds: int
    contests: list[dict[str, Any]] = field(default_factory=list)  # For the record.

    def ohai(self, model: Path, engine: str = "ohai") -> Entrant:
        return Entrant(sys.executable, engine, model)

    def peer(self, engine: str, model: Path) -> Entrant:
        return Entrant(self.peers_python, engine, model)

    def mslite(self, name: str) -> Entrant:
        if self.mslite_python is None:
            raise Unavailable("MindSpore Lite's wheel needs x86-64 and Python 3.7")
        return Entrant(self.mslite_python, "mslite", self.store.converted_upstream(name))

    def hold(
        self,
        name: str,
        entrants: Mapping[str, Entrant],
        threads: int = 1,
        commands: Sequence[Sequence[Any]] | None = None,
    ) -> dict[str, Result]:
        """A contest on the inputs of the model `name`, of timed turns unless `commands` differ."""
        if commands is None:
            commands = [("turn", _TURN_SECONDS)] * self.rounds
        results, left_out = contest.hold(entrants, self.store.inputs(name), threads, commands)
        records = {entrant: asdict(result) for entrant, result in results.items()}
        self.contests.append(
            {"model": name, "threads": threads, "results": records, "left_out": left_out}
        )
        times = [f"{k} {v.least_seconds * 1e3:.4g}" for k, v in results.items() if v.least_seconds]
        if times:
            print(f"  {name}, {threads}T, ms: {', '.join(times)}", file=sys.stderr)
        for entrant, reason in left_out.items():
            print(f"  {name}: {entrant} is left out: {reason}", file=sys.stderr)
        return results


def output_of(command: Sequence[str | Path], **variables: str) -> str:
    # An installed package has its bytecode, and a checkout must be let to write it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise contest.Failure(f"{Path(command[0]).name} failed: {reason}")
    return done.stdout


def speed_up(results: Mapping[str, Result], contender: str = "ohai") -> float:
    """Against the fastest of the others."""
    others = [result.least_seconds for name, result in results.items() if name != contender]
    if not others:
        raise contest.Failure(f"nothing ran that {contender} could be compared with")
    return min(others) / results[contender].least_seconds
