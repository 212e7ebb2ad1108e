"""The file of results: the hardware, and for each measure its rows and the times behind them."""

from __future__ import annotations

import json
import os
import platform
import re
from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_PATH = Path(__file__).with_name("results.json")


class Row(NamedTuple):
    measure: str
    value: float
    detail: str = ""
    unit: str = "x"

    @property
    def figure(self) -> str:
        return f"{self.value:.{2 if self.unit == 'x' else 1}f}{self.unit}"

    def cells(self) -> tuple[str, str]:
        return self.measure, self.figure + (f" ({self.detail})" if self.detail else "")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def threads_text(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def hardware(instruction_set: str) -> str:
    cpus = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpus)
    cpu = name[1].strip() if name else platform.machine()
    if family := re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)", cpus):
        cpu += f" (family {family[1]}, model {family[2]})"  # A virtual machine's name says little.
    return f"{cpu}, {len(os.sched_getaffinity(0))} CPUs, {instruction_set.upper()} kernels"


def load(path: Path) -> dict[str, Any]:
    results: dict[str, Any] = json.loads(path.read_text())
    return results


def merge(path: Path, machine: str, name: str, record: dict[str, Any], order: list[str]) -> None:
    """Replace one measure's record. Those from other hardware do not compare, and are dropped."""
    earlier = load(path) if path.exists() else {}
    records = earlier["measures"] if earlier.get("hardware") == machine else {}
    records[name] = record
    results = {"hardware": machine, "measures": {k: records[k] for k in order if k in records}}
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(path)
