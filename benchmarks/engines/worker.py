"""Runs one engine on one model. Commands come, and replies go, as lines of JSON.

python -m benchmarks.engines.worker ENGINE MODEL INPUTS THREADS
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.engines import decoding, libraries, ndk, peers

ENGINES = {
    engine.__name__: engine
    for engine in (
        *(ndk.ohai, peers.mslite, peers.onnxruntime, peers.openvino, peers.mnn, peers.ncnn),
        *(decoding.ohai_stepping, decoding.ohai_generating, decoding.onnxruntime_generating),
        *(libraries.numpy, libraries.torch),
    )
}
_PR_SET_PDEATHSIG = 1


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def serve(engine: str, model: str, inputs: str, threads: str) -> None:
    # A suspended worker would not see its pipe close.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Engines print.

    def reply(**message: Any) -> None:
        print(json.dumps(message), file=replies, flush=True)

    feeds = dict(np.load(inputs))
    loaded = ENGINES[engine](Path(model))
    idle, start = _megabytes("VmRSS"), time.perf_counter()
    session = loaded.build(feeds, int(threads))
    session.run()
    reply(version=loaded.version, build_seconds=time.perf_counter() - start, idle_megabytes=idle)
    for command, *arguments in map(json.loads, sys.stdin):
        if command == "turn":
            reply(samples=timing.take_turn(session.run, *arguments))
        elif command == "pace":
            reply(share_of_a_core=timing.share_of_a_core(session.run, *arguments))
        elif command == "finish":
            peak = _megabytes("VmHWM")
            np.save(arguments[0], session.fetch())
            reply(peak_megabytes=peak)


if __name__ == "__main__":
    serve(*sys.argv[1:])
