"""Requests per second of two single-threaded models on two threads, against one on one.

    python benchmarks/throughput.py first.ms [second.ms]

Each is measured by calling the models from threads, and through a ModelManager's queues. With one
file, the two models are instances of it.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ohai
from ohai.graph import Array

IN_FLIGHT = 4

Requests = Generator[object, None, None]
Way = Callable[[ohai.ModelManager, int, list[Array]], Requests]


class Rates(NamedTuple):
    gain: float
    one_model: float
    two_models: float


def sample_inputs(model: ohai.Model) -> list[Array]:
    random = np.random.default_rng(0)
    model.require_known_shapes()
    return [random.random(info.shape).astype(info.dtype) for info in model.inputs]


def by_calling(manager: ohai.ModelManager, model_id: int, inputs: list[Array]) -> Requests:
    model = manager.model(model_id)
    while True:
        yield model.run(inputs)


def by_queue(manager: ohai.ModelManager, model_id: int, inputs: list[Array]) -> Requests:
    waiting = deque(manager.submit(model_id, *inputs) for _ in range(IN_FLIGHT))
    try:
        while True:
            yield waiting.popleft().result()
            waiting.append(manager.submit(model_id, *inputs))
    finally:
        for future in waiting:
            future.result()


def rate(results: Requests, seconds: float) -> float:
    """Of a generator that yields once for each finished request."""
    with contextlib.closing(results):
        next(results)
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            next(results)
            count += 1
    return count / elapsed


def measure(way: Way, manager: ohai.ModelManager, ids: list[int], seconds: float) -> list[float]:
    """Each model's rate, with all of them running at once."""
    streams = [way(manager, each, sample_inputs(manager.model(each))) for each in ids]
    with ThreadPoolExecutor(len(ids)) as threads:
        return list(threads.map(rate, streams, [seconds] * len(ids)))


def compare(paths: Sequence[Path], seconds: float, rounds: int) -> dict[str, Rates]:
    """For each way of making requests, the median round."""
    medians = {}
    with ohai.ModelManager(workers=2) as manager:
        ids = [manager.load(path) for path in paths]
        for each in ids:
            manager.start(each)
        for name, way in ("threads", by_calling), ("manager", by_queue):
            taken = []
            for _ in range(rounds):
                alone = [measure(way, manager, [each], seconds)[0] for each in ids]
                together = measure(way, manager, ids, seconds)
                # Each against its own rate, so that a quick model cannot hide a slow one.
                gain = sum(both / one for both, one in zip(together, alone, strict=True))
                taken.append(Rates(gain, statistics.mean(alone), sum(together)))
            medians[name] = sorted(taken)[(rounds - 1) // 2]
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path)
    parser.add_argument("second", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=2, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is shown")
    options = parser.parse_args()
    paths = options.first, options.second or options.first
    for name, (gain, one, two) in compare(paths, options.seconds, options.rounds).items():
        print(f"{name}: one model {one:.1f}/s, two models {two:.1f}/s, {gain:.2f}x")


if __name__ == "__main__":
    main()
