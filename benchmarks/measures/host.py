"""What ohai costs the process that holds it."""

from __future__ import annotations

import functools
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.contest import ROOT, Failure
from benchmarks.measures.bench import Bench, Unavailable, output_of
from benchmarks.results import Row, duration
from benchmarks.timing import take_turn
from ohai.cli.config import CFLAGS, LIBS, NODE_HOOK

_DIGITS = ROOT / "examples" / "digits"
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
    theirs, ours = (builds[0][engine].build_seconds for engine in entrants)
    yield Row("The same for the first of those builds", ours / theirs, duration(ours))


def start_up(bench: Bench) -> Iterator[Row]:
    """Whole processes. The demo is given one digit, so it ends with its first result."""
    with tempfile.TemporaryDirectory() as scratch:
        program, digit = _compiled("examples/c/classify.c", scratch), Path(scratch, "digit.bin")
        digit.write_bytes((_DIGITS / "test.bin").read_bytes()[:_DIGIT_BYTES])
        demo = functools.partial(output_of, [program, _DIGITS / "digits.ms", digit])
        numpy = functools.partial(output_of, [sys.executable, "-c", "import numpy"])
        if "accuracy: 1 of 1" not in demo():
            raise Failure("the C demo does not recognise its first digit")
        turns = [[min(take_turn(run, 0)) for run in (demo, numpy)] for _ in range(bench.rounds)]
    ours, theirs = map(min, zip(*turns, strict=True))
    measure = 'The C demo, from start to first result, against `python -c "import numpy"`'
    yield Row(measure, ours / theirs, duration(ours))


def busy_host(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        program = _compiled("benchmarks/busy_host.c", scratch)
        models = _DIGITS / "digits.ms", bench.store.converted("mobilenet_v2")
        spinning, building = map(float, output_of([program, *models]).split())
    measure = "A resize and run from C beside a thread that builds, against beside one that spins"
    yield Row(measure, building / spinning, duration(building))


def javascript(bench: Bench) -> Iterator[Row]:
    if not shutil.which("node"):
        raise Unavailable("Node.js is not installed")
    version = output_of(["node", "--version"]).strip().removeprefix("v")
    if tuple(map(int, version.split(".")[:2])) < (20, 6):
        raise Unavailable(f"Node.js {version} is older than 20.6")
    script = ROOT / "benchmarks" / "javascript.mjs"
    command = ["node", "--import", NODE_HOOK.as_uri(), str(script), str(_DIGITS / "digits.ms")]
    times = json.loads(output_of(command))
    measure = f"Time that ArkTS adds to a prediction of the digits network, on Node.js {version}"
    with_data, direct = (f"{times[name]:.1f} µs" for name in ("withData", "direct"))
    detail = f"{with_data} with `setData` and `getData`; from C it takes {direct}"
    yield Row(measure, times["predict"], detail, unit=" µs")


def _compiled(source: str, folder: str) -> Path:
    program, compiler = Path(folder, "program"), shlex.split(os.environ.get("CC") or "cc")
    output_of([*compiler, "-O2", "-pthread", ROOT / source, "-o", program, *CFLAGS, *LIBS])
    return program


def idle_use(bench: Bench) -> Iterator[Row]:
    name = "mobilenet_v3_192"  # About a millisecond on two threads.
    entrants = {"ohai": bench.ohai(bench.store.converted(name))}
    commands = [("turn", 0.1), ("pace", _FRAMES_PER_SECOND, _PACED_SECONDS)]
    result = bench.hold(name, entrants, 2, commands)["ohai"]
    measure = f"Share of one core for {name}, {_FRAMES_PER_SECOND} times a second on 2 threads"
    detail = f"a run takes {duration(result.least_seconds)}"
    yield Row(measure, 100 * result.share_of_a_core, detail, unit="%")
