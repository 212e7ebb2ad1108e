"""What ohai costs the process that holds it."""

from __future__ import annotations

import functools
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.contest import ROOT, Failure
from benchmarks.measures.bench import Bench, output_of
from benchmarks.results import Row, duration
from benchmarks.timing import take_turn
from ohai.cli.config import CFLAGS, LIBS

_DIGIT_BYTES = 65
_FRAMES_PER_SECOND, _PACED_SECONDS = 30, 3


def footprint(bench: Bench) -> Iterator[Row]:
    name = "resnet50"
    entrants = {
        "mslite": bench.mslite(name),
        "ohai": bench.ohai(bench.store.converted_upstream(name)),
    }
    builds = [bench.hold(name, entrants, commands=[]) for _ in range(bench.rounds)]
    theirs, ours = (min(build[engine].peak_megabytes for build in builds) for engine in entrants)
    measure = f"Peak memory on {name} against MindSpore Lite's"
    yield Row(measure, ours / theirs, f"{ours:.0f} MB")
    theirs, ours = (min(build[engine].build_seconds for build in builds) for engine in entrants)
    measure = f"Build and first run of {name} against MindSpore Lite's"
    yield Row(measure, ours / theirs, duration(ours))


def start_up(bench: Bench) -> Iterator[Row]:
    """Whole processes. The demo is given one digit, so it ends with its first result."""
    digits = ROOT / "examples" / "digits"
    with tempfile.TemporaryDirectory() as scratch:
        program, digit = Path(scratch, "classify"), Path(scratch, "digit.bin")
        digit.write_bytes((digits / "test.bin").read_bytes()[:_DIGIT_BYTES])
        compiler = shlex.split(os.environ.get("CC") or "cc")
        output_of([*compiler, "-O2", ROOT / "examples/c/classify.c", "-o", program, *CFLAGS, *LIBS])
        demo = functools.partial(output_of, [program, digits / "digits.ms", digit])
        numpy = functools.partial(output_of, [sys.executable, "-c", "import numpy"])
        if "accuracy: 1 of 1" not in demo():
            raise Failure("the C demo does not recognise its first digit")
        turns = [[min(take_turn(run, 0)) for run in (demo, numpy)] for _ in range(bench.rounds)]
    ours, theirs = map(min, zip(*turns, strict=True))
    measure = 'The C demo, from start to first result, against `python -c "import numpy"`'
    yield Row(measure, ours / theirs, duration(ours))


def idle_use(bench: Bench) -> Iterator[Row]:
    name = "mobilenet_v3_192"  # About a millisecond on two threads.
    entrants = {"ohai": bench.ohai(bench.store.converted(name))}
    commands = [("turn", 0.1), ("pace", _FRAMES_PER_SECOND, _PACED_SECONDS)]
    result = bench.hold(name, entrants, 2, commands)["ohai"]
    measure = f"Share of one core for {name}, {_FRAMES_PER_SECOND} times a second on 2 threads"
    detail = f"a run takes {duration(result.least_seconds)}"
    yield Row(measure, 100 * result.share_of_a_core, detail, unit="%")
