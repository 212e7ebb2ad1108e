"""Runs models on MindSpore Lite, in its own Python, each in a fork that may crash or hang.

A request is a line that names a folder with `model.ms` and `in0.npz`, `in1.npz` and so on. The fork
leaves `out0.npz`, ... and `log` there, and the reply is its status from `waitpid`.
"""

from __future__ import annotations

import os
import signal
import sys
import traceback
from pathlib import Path

import mindspore_lite as lite
import numpy as np

# Of the processor's time, so that a busy machine finds no false hangs.
_CPU_SECONDS = 60
# Of the clock's, for a deadlock. A model gets one more for each megabyte.
_SECONDS = 10


def run(folder: Path, threads: int) -> None:
    context = lite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = threads
    model = lite.Model()
    model.build_from_file(str(folder / "model.ms"), lite.ModelType.MINDIR_LITE, context)
    for index in range(len(list(folder.glob("in*.npz")))):
        arrays = list(np.load(folder / f"in{index}.npz").values())
        shapes = [list(array.shape) for array in arrays]
        if shapes != [tensor.shape for tensor in model.get_inputs()]:
            model.resize(model.get_inputs(), shapes)
        inputs = model.get_inputs()
        for tensor, array in zip(inputs, arrays):
            tensor.set_data_from_numpy(array)
        results = [tensor.get_data_to_numpy() for tensor in model.predict(inputs)]
        np.savez(folder / f"out{index}.npz", *results)


def serve(threads: int) -> None:
    for line in sys.stdin:
        folder = Path(line.rstrip("\n"))
        if not os.fork():
            log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
            os.dup2(log, 1)
            os.dup2(log, 2)
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            signal.alarm(_SECONDS + ((folder / "model.ms").stat().st_size >> 20))
            try:
                run(folder, threads)
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(os.wait()[1], flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
