"""One token at a time from a decoder of GPT-2's size."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.measures.bench import Bench, speed_up
from benchmarks.measures.networks import INT8_TOLERANCE
from benchmarks.results import Row, duration

_STEPS_PER_TURN = 6


def int8_weights(bench: Bench) -> Iterator[Row]:
    quantized = bench.ohai(bench.store.with_int8_weights("decoder"), "ohai_stepping")
    entrants = {
        "float": bench.ohai(bench.store.converted("decoder"), "ohai_stepping"),
        "int8": quantized._replace(tolerance=INT8_TOLERANCE),
    }
    results = bench.hold("decoder", entrants)
    detail = duration(results["int8"].least_seconds)
    yield Row("Decoder step, int8 weights against float", speed_up(results, "int8"), detail)
    small, large = results["int8"].peak_megabytes, results["float"].peak_megabytes
    detail = f"{small:.0f} MB"
    yield Row("Its peak memory against float's", small / large, detail)


def resizing(bench: Bench) -> Iterator[Row]:
    """Both take the same steps. These grow longer, so medians are compared."""
    entrants = {
        "onnxruntime": bench.peer("onnxruntime_generating", bench.store.source("decoder")),
        "ohai": bench.ohai(bench.store.converted("decoder"), "ohai_generating"),
    }
    turns = [("turn", 0, _STEPS_PER_TURN)] * bench.rounds
    theirs, ours = (r.median_seconds for r in bench.hold("decoder", entrants, 1, turns).values())
    measure = "Float decoder, resized at every step, against ONNX Runtime"
    yield Row(measure, theirs / ours, duration(ours))
