"""The rows of the benchmarks that can also be run on their own."""

from __future__ import annotations

import json
import os
import statistics
import sys
from collections.abc import Iterator

from benchmarks import throughput
from benchmarks.contest import ROOT, Failure
from benchmarks.measures.bench import Bench, Unavailable, output_of
from benchmarks.pretrained import compare
from benchmarks.results import Row, duration, threads_text

_PRETRAINED_THREADS, _PRETRAINED_SECONDS = 2, 0.5
_THROUGHPUT_SECONDS = 0.5
_ROUNDS = 3  # A round of these takes seconds.


def pretrained(bench: Bench) -> Iterator[Row]:
    sources = [bench.store.folder / "pretrained" / f"{name}.onnx" for name in compare.INPUT_FORMATS]
    if not all(source.with_suffix(".0.npz").exists() for source in sources):
        raise Unavailable("the pretrained models have not been exported")
    ratios = {}
    for source in sources:
        error, (ours, theirs) = compare.compare(source, _PRETRAINED_THREADS, _PRETRAINED_SECONDS)
        if error > compare.TOLERANCE:
            raise Failure(f"ohai on {source.name}: its output is off by {error:.1e} of the peak")
        ratios[source.stem] = theirs / ours
        print(f"  {source.stem}: {duration(ours)} against {duration(theirs)}", file=sys.stderr)
    measure = f"Pretrained models against ONNX Runtime, {threads_text(_PRETRAINED_THREADS)}"
    detail = ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios.items())
    yield Row(f"{measure}: geomean", statistics.geometric_mean(ratios.values()), detail)


def training(bench: Bench) -> Iterator[Row]:
    rounds = f"--rounds={min(bench.rounds, _ROUNDS)}"
    command = [bench.peers_python, "-m", "benchmarks.training", rounds]
    printed = output_of(command, PYTHONPATH=os.pathsep.join([str(ROOT / "src"), str(ROOT)]))
    for case in map(json.loads, printed.splitlines()):
        step = f"{case['model']} at batch {case['batch']}"
        measure = f"Training {step}, against PyTorch, {threads_text(case['threads'])}"
        yield Row(measure, case["torch"] / case["ohai"], duration(case["ohai"]))


def two_models(bench: Bench) -> Iterator[Row]:
    paths = [bench.store.converted_upstream(name) for name in ("mobilenet_v2", "squeezenet1_1")]
    rates = throughput.compare(paths, _THROUGHPUT_SECONDS, min(bench.rounds, _ROUNDS))
    detail = f"{rates['manager'].gain:.2f}x through a `ModelManager`"
    measure = "Throughput of two single-threaded models on two threads, against one"
    yield Row(measure, rates["threads"].gain, detail)
