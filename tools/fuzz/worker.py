"""Tries mutants one after another, and notes each step in a journal before taking it.

A line is `number, seed, stages, outcome`, with tabs between. One that has no end says where the
process died.
"""

from __future__ import annotations

import gc
import os
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path
from random import Random

import ohai
from tools.fuzz import isolation
from tools.fuzz.seeds import Seeds
from tools.fuzz.trial import try_model

MEMORY_CAP = 3 << 30
# Of the processor's time, for each stage, so that a busy machine finds no false hangs.
_CPU_SECONDS = 10
_DEADLOCK_SECONDS = 900


def work(journal: Path, first: int, end: int, seeds: Seeds) -> None:
    if "ASAN_OPTIONS" not in os.environ:  # It reserves terabytes, and has a cap of its own.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    warnings.simplefilter("error")  # A host's stderr is not the place for numpy's remarks.
    isolation.isolate()
    gc.freeze()
    with journal.open("ab", buffering=0) as file:

        def announce(stage: str) -> None:
            file.write(f"{stage} ".encode())
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            signal.alarm(_DEADLOCK_SECONDS)

        for number in range(first, end):
            random = Random(number)
            seed = seeds.draw(random)
            content = seed.mutant(random)
            file.write(f"{number}\t{seed.path}\t".encode())
            try:
                try_model(random, content, seed.trains, announce)
                outcome = "passed"
            except Exception as error:
                outcome = describe(error)
            file.write(f"\t{outcome}\n".encode())


def describe(error: Exception) -> str:
    if isinstance(error, ohai.Error):
        return "refused" if str(error).isprintable() else f"not one plain line: {str(error)!a}"
    frames = traceback.extract_tb(error.__traceback__)
    frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{kind} at {place}: {str(error)[:160]!a}"


if __name__ == "__main__":
    journal, first, end, *folders = sys.argv[1:]
    work(Path(journal), int(first), int(end), Seeds([Path(folder) for folder in folders]))
