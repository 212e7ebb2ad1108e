"""Keeps a worker going through its crashes, and sums up its journal."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ohai.kernels_build import build_kernels
from tools.fuzz.worker import MEMORY_CAP

ROOT = Path(__file__).resolve().parents[2]

# The last three keep the unrolled kernels quick to compile. UBSan traps, and ASan says where.
_SANITIZERS = (
    "-O1 -g1 -fsanitize=address,undefined -fsanitize-undefined-trap-on-error "
    "-fno-sanitize-address-use-after-scope --param=asan-instrumentation-with-call-threshold=0"
)
_ASAN_OPTIONS = (
    "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16:allocator_may_return_null=1:"
    f"max_allocation_size_mb={MEMORY_CAP >> 21}:hard_rss_limit_mb={MEMORY_CAP >> 20}:"
    "handle_sigill=1"
)
_HARMLESS = ("passed", "refused", "out of memory")


class Entry(NamedTuple):
    number: int
    seed: str
    stages: list[str]
    outcome: str

    @property
    def is_finding(self) -> bool:
        """A run may take as long as its model says. Nothing else may."""
        return not self.outcome.startswith((*_HARMLESS, "slow run"))


def sanitized(folder: Path) -> dict[str, str]:
    """Copy the package with kernels under ASan and UBSan. Gives the environment that uses it."""
    skipped = shutil.ignore_patterns("*.so", "__pycache__", "lib", "include")
    shutil.copytree(ROOT / "src/ohai", folder / "ohai", ignore=skipped, dirs_exist_ok=True)
    os.environ["CFLAGS"] = _SANITIZERS
    build_kernels(folder / "ohai", folder / "work")
    ask = [*shlex.split(os.environ.get("CC") or "cc"), "-print-file-name=libasan.so"]
    runtime = subprocess.check_output(ask, text=True).strip()
    return {"PYTHONPATH": str(folder), "LD_PRELOAD": runtime, "ASAN_OPTIONS": _ASAN_OPTIONS}


def run(
    journal: Path, numbers: range, folders: Sequence[Path], environment: Mapping[str, str]
) -> list[Entry]:
    """Try those of `numbers` that come after the journal's last. Gives all its entries."""
    journal.touch()
    _end_last_line(journal, None)
    while True:
        entries = read(journal)
        first = max(numbers.start, entries[-1].number + 1 if entries else 0)
        if first >= numbers.stop:
            return entries
        arguments = map(str, (journal, first, numbers.stop, *folders))
        done = subprocess.run(
            [sys.executable, "-m", "tools.fuzz.worker", *arguments],
            cwd=ROOT,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            stderr=subprocess.PIPE,
            errors="replace",
        )
        if done.returncode and not _end_last_line(journal, done):
            raise RuntimeError(f"the worker failed between two mutants:\n{done.stderr}")


def read(journal: Path) -> list[Entry]:
    rows = (line.split("\t") for line in journal.read_text().splitlines())
    return [Entry(int(number), seed, stages.split(), last) for number, seed, stages, last in rows]


def summary(entries: Sequence[Entry]) -> str:
    """A line for each outcome, with the first mutants that had it."""
    kinds: dict[str, list[Entry]] = {}
    for entry in entries:
        kinds.setdefault(entry.outcome.partition(": ")[0], []).append(entry)
    stages = Counter(stage for entry in entries for stage in set(entry.stages))
    seeds = len({entry.seed for entry in entries})
    lines = [f"{len(entries)} mutants of {seeds} seeds; reached: {dict(stages.most_common())}"]
    for alike in sorted(kinds.values(), key=len, reverse=True):
        examples = f" {[entry.number for entry in alike[:4]]} {alike[0].seed}"
        is_usual = alike[0].outcome in _HARMLESS
        lines.append(f"{len(alike):8} {alike[0].outcome}{'' if is_usual else examples}")
    return "\n".join(lines)


def _end_last_line(journal: Path, death: subprocess.CompletedProcess[str] | None) -> bool:
    """Give an unfinished line its cause, or drop it if a person stopped the campaign."""
    whole, newline, last = journal.read_text().rpartition("\n")
    if last and death:
        last = f"{last}\t{_cause(death, last.split()[-1])}\n"
        journal.with_name(f"{last.split()[0]}.log").write_text(death.stderr)
    journal.write_text(whole + newline + (last if death else ""))
    return bool(last)


def _cause(death: subprocess.CompletedProcess[str], stage: str) -> str:
    if death.returncode == -signal.SIGPROF:
        return f"slow {stage}"
    if report := re.search(r"SUMMARY: \w+: (.*)", death.stderr):
        return report[1]
    return f"exit status {death.returncode} in a {stage}"
