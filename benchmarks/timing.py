"""Times calls. MindSpore Lite's worker imports this, so it keeps to Python 3.7."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

# Longer than any engine's idle threads spin.
_PAUSE_SECONDS = 0.2


def take_turn(run: Callable[[], object], seconds: float, least_calls: int = 2) -> list[float]:
    """The seconds of each call, after one that warms the caches and wakes the threads."""
    clock = time.perf_counter
    run()
    samples: list[float] = []
    deadline = clock() + seconds
    while len(samples) < least_calls or clock() < deadline:
        start = clock()
        run()
        samples.append(clock() - start)
    return samples


def take_turns(
    runs: Sequence[Callable[[], object]], rounds: int, seconds: float
) -> list[list[float]]:
    """The samples of runs that share this process. A busy spell on the machine meets them all."""
    samples: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for index, run in enumerate(runs):
            time.sleep(_PAUSE_SECONDS)
            samples[index] += take_turn(run, seconds, least_calls=1)
    return samples


def share_of_a_core(run: Callable[[], object], rate: float, seconds: float) -> float:
    """The whole process's use of the CPU while it makes `rate` calls a second."""
    start, used = time.perf_counter(), time.process_time()
    for call in range(1, round(rate * seconds) + 1):
        run()
        time.sleep(max(0.0, start + call / rate - time.perf_counter()))
    return (time.process_time() - used) / (time.perf_counter() - start)
