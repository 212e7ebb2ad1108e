"""Published models, called as applications call them, beside ONNX Runtime in this process."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ohai
from benchmarks.contest import Failure
from benchmarks.measures.bench import Bench
from benchmarks.models.applications import FLOAT, INT8, ROUNDS, Application, sentence
from benchmarks.results import Row, threads_text
from ohai.converter.quantization import Calibrated
from ohai.graph import Array
from ohai.support.foreign import import_onnxruntime

Predict = Callable[[Mapping[str, Array]], list[Array]]

_LEAST_PEAK = 0.01  # A detector's output for noise is near zero.
_NEW_LENGTHS = range(16, 80)


class _Ratios(NamedTuple):
    speed: float
    first_round: float
    start: float  # Loading and the first call; less is better.


def on_one_thread(bench: Bench) -> Iterator[Row]:
    ratios = {name: _contest(bench, name, FLOAT[name], 1) for name in FLOAT}
    yield _speed_row(ratios, 1)
    first_rounds = statistics.geometric_mean(each.first_round for each in ratios.values())
    yield Row("The same in the first round, while templates are made", first_rounds)
    starts = statistics.geometric_mean(each.start for each in ratios.values())
    yield Row("Their time to load and answer once, against ONNX Runtime's", starts)


def on_two_threads(bench: Bench) -> Iterator[Row]:
    yield _speed_row({name: _contest(bench, name, FLOAT[name], 2) for name in FLOAT}, 2)


def quantised(bench: Bench) -> Iterator[Row]:
    for name, application in INT8.items():
        speed = _contest(bench, name, application, 1).speed
        yield Row(f"{name}'s published int8 file against ONNX Runtime", speed)


def calibrated(bench: Bench) -> Iterator[Row]:
    for name in "YOLOv8n", "PP-OCRv4":
        yield Row(f"Full-int8 {name} against ohai's float", _calibrated_speed(bench, FLOAT[name]))


def _calibrated_speed(bench: Bench, application: Application) -> float:
    """Calibrated on the first round's calls, and timed on the others."""
    source, converted = bench.store.published(application)
    floats, samples = ohai.Model(converted, 1), []

    def record(inputs: Mapping[str, Array]) -> list[Array]:
        samples.append(list(inputs.values()))
        return floats.predict(**inputs)

    _play(record, application, 0)
    scheme = Calibrated(samples)
    conversion = ohai.convert(source, None, "NCHW", quantize=scheme, warn=lambda message: None)
    int8 = ohai.Model(conversion.to_bytes(), 1)

    def seconds(model: ohai.Model, turn: int) -> float:
        return sum(_play(lambda inputs: model.predict(**inputs), application, turn)[0])

    rounds = [seconds(floats, turn) / seconds(int8, turn) for turn in range(ROUNDS)]
    return statistics.median(rounds[1:])


def new_length(bench: Bench) -> Iterator[Row]:
    _, converted = bench.store.published(FLOAT["MiniLM"])
    model, random, ratios = ohai.Model(converted, 1), np.random.default_rng(0), []
    for length in random.permutation(_NEW_LENGTHS):
        inputs, seconds = sentence(length, random), []
        for _ in range(2):
            start = time.perf_counter()
            model.predict(**inputs)
            seconds.append(time.perf_counter() - start)
        ratios.append(seconds[0] / seconds[1])
    yield Row("MiniLM's time at a new length, against a repeat of it", statistics.median(ratios))


def _speed_row(ratios: Mapping[str, _Ratios], threads: int) -> Row:
    measure = f"Published models against ONNX Runtime, {threads_text(threads)}: geomean"
    detail = ", ".join(f"{name} {each.speed:.2f}x" for name, each in ratios.items())
    return Row(measure, statistics.geometric_mean(each.speed for each in ratios.values()), detail)


def _contest(bench: Bench, name: str, application: Application, threads: int) -> _Ratios:
    source, converted = bench.store.published(application)
    began = time.perf_counter()
    their_model = onnxruntime_predictor(source, threads)
    between = time.perf_counter()
    our_model = ohai.Model(converted, threads)
    their_load, our_load = between - began, time.perf_counter() - between
    rounds = []
    for turn in range(ROUNDS):
        theirs, expected = _play(their_model, application, turn)
        ours, actual = _play(lambda inputs: our_model.predict(**inputs), application, turn)
        for got, wanted in zip(actual, expected, strict=True):
            allowed = application.tolerance * max(np.abs(wanted).max(), _LEAST_PEAK)
            if got.shape != wanted.shape or not np.abs(got - wanted).max() <= allowed:
                raise Failure(f"ohai on {name}: its output differs from ONNX Runtime's")
        rounds.append(sum(theirs) / sum(ours))
        if turn == 0:
            start = (our_load + ours[0]) / (their_load + theirs[0])
    ratios = _Ratios(statistics.median(rounds[1:]), rounds[0], start)
    print(f"  {name}, {threads}T: {', '.join(f'{x:.2f}' for x in ratios)}", file=sys.stderr)
    return ratios


def onnxruntime_predictor(source: Path, threads: int) -> Predict:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def _play(predict: Predict, application: Application, turn: int) -> tuple[list[float], list[Array]]:
    """The time of each call, and its first output."""
    seconds, outputs = [], []

    def run(**inputs: Array) -> list[Array]:
        start = time.perf_counter()
        results = predict(inputs)
        seconds.append(time.perf_counter() - start)
        outputs.append(results[0])
        return results

    application.calls(run, turn, np.random.default_rng(turn))
    return seconds, outputs
