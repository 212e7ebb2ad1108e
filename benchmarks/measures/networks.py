"""Whole networks at batch 1."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator

from benchmarks.measures.bench import Bench, Unavailable, speed_up
from benchmarks.results import Row, duration, threads_text

SUITE = (
    *("mobilenet_v2", "mobilenet_v3_small", "resnet18", "resnet50", "squeezenet1_1"),
    *("minilm_l6", "unet_small"),
)
ODD = ("odd_resnet", "odd_mobilenet", "odd_inception", "odd_encoder")
# Rounding every tensor to 8 bits moves a deep network's output by some hundredths of its peak.
INT8_TOLERANCE = 0.1


def suite_on_one_thread(bench: Bench) -> Iterator[Row]:
    return _suite(bench, 1)


def suite_on_two_threads(bench: Bench) -> Iterator[Row]:
    return _suite(bench, 2)


def _suite(bench: Bench, threads: int) -> Iterator[Row]:
    ratios, label = {}, threads_text(threads)
    for name in SUITE:
        source = bench.store.source(name)
        peers = {
            peer: bench.peer(peer, source) for peer in ("onnxruntime", "openvino", "mnn", "ncnn")
        }
        with contextlib.suppress(Unavailable):
            peers["mslite"] = bench.mslite(name)
        entrants = {key: peer._replace(is_optional=True) for key, peer in peers.items()}
        entrants["ohai"] = bench.ohai(bench.store.converted_upstream(name))
        ratios[name] = speed_up(bench.hold(name, entrants, threads))
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    yield Row(f"Suite against each model's fastest peer, {label}: geomean", mean)
    yield Row(f"The lowest of those, {label}", ratios[worst], worst)


def _against_onnxruntime(bench: Bench, name: str, threads: int) -> tuple[float, float]:
    """The speed-up, and ohai's time."""
    entrants = {
        "onnxruntime": bench.peer("onnxruntime", bench.store.source(name)),
        "ohai": bench.ohai(bench.store.converted(name)),
    }
    results = bench.hold(name, entrants, threads)
    return speed_up(results), results["ohai"].least_seconds


def call_overhead(bench: Bench) -> Iterator[Row]:
    ratio, seconds = _against_onnxruntime(bench, "mlp_tiny", 1)
    yield Row("`mlp_tiny` (the cost of a call) against ONNX Runtime", ratio, duration(seconds))


def lstm(bench: Bench) -> Iterator[Row]:
    for threads in (1, 2):
        label = threads_text(threads)
        ratio, seconds = _against_onnxruntime(bench, "lstm", threads)
        yield Row(f"2-layer LSTM against ONNX Runtime, {label}", ratio, duration(seconds))


def odd_sizes(bench: Bench) -> Iterator[Row]:
    for threads in (1, 2):
        label = threads_text(threads)
        ratios = [_against_onnxruntime(bench, name, threads)[0] for name in ODD]
        measure = f"{len(ODD)} networks of odd sizes against ONNX Runtime, {label}: the lowest"
        yield Row(measure, min(ratios), f"geomean {statistics.geometric_mean(ratios):.2f}x")


def full_int8(bench: Bench) -> Iterator[Row]:
    for name in ("mobilenet_v2", "resnet50"):
        entrants = {
            "float": bench.ohai(bench.store.converted(name)),
            "int8": bench.ohai(bench.store.in_int8(name))._replace(tolerance=INT8_TOLERANCE),
        }
        results = bench.hold(name, entrants)
        detail = duration(results["int8"].least_seconds)
        yield Row(f"Full-int8 {name} against ohai's float", speed_up(results, "int8"), detail)
