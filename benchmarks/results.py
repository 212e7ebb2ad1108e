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
    """`value` should reach `target`, or if it `is_cost`, stay within it."""

    measure: str
    value: float
    target: float | None
    detail: str = ""
    is_cost: bool = False
    unit: str = "x"

    @property
    def is_missed(self) -> bool:
        if self.target is None:
            return False
        return self.value > self.target if self.is_cost else self.value < self.target

    def cells(self) -> tuple[str, str, str]:
        result = f"{self.value:.{2 if self.unit == 'x' else 1}f}{self.unit}"
        result += f" ({self.detail})" if self.detail else ""
        if self.target is None:
            return self.measure, result, ""
        target = f"{'at most' if self.is_cost else 'at least'} {self.target:g}{self.unit}"
        return self.measure, result, target + (": missed" if self.is_missed else "")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def threads_text(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def hardware(instruction_set: str) -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = name[1].strip() if name else platform.machine()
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
