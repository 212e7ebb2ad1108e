"""Convert the exported models, check them against ONNX Runtime, and time the two side by side.

    python -m benchmarks.pretrained.compare CACHE [NAME ...] [--threads N] [--seconds S]

CACHE is the folder that export.py filled. Every sample is checked, and the first is timed.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

import ohai
from benchmarks.timing import take_turns
from ohai.converter.deviation import relative_error

TOLERANCE = 1e-3
# The cache of a language model has four axes, but is no image.
INPUT_FORMATS = {
    "minilm": "NHWC",
    "resnet18": "NHWC",
    "vit": "NHWC",
    "distilgpt2": "NCHW",
    "whisper": "NHWC",
}
ROUNDS = 5


def compare(source: Path, threads: int, seconds: float) -> tuple[float, list[float]]:
    """The worst error over the samples, and the times of ohai and ONNX Runtime, if asked for."""
    layout = INPUT_FORMATS[source.stem]
    ohai.convert(source, source.with_suffix(".ms"), layout)
    model = ohai.Model(source.with_suffix(".ms"), threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    errors = []
    for path in sorted(source.parent.glob(f"{source.stem}.*.npz"), reverse=True):
        feeds = dict(np.load(path))
        inputs = []
        for info in model.inputs:
            array = feeds[info.name]
            array = array.transpose(0, 2, 3, 1) if (array.ndim, layout) == (4, "NHWC") else array
            inputs.append(np.ascontiguousarray(array, info.dtype))
        pairs = zip(model.predict(*inputs), session.run(None, feeds), strict=True)
        errors += [relative_error(got, expected) for got, expected in pairs]
    runs = [lambda: model.predict(*inputs), lambda: session.run(None, feeds)]
    samples = take_turns(runs, ROUNDS, seconds / ROUNDS) if seconds else []
    return max(errors), list(map(statistics.median, samples))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(INPUT_FORMATS)}; all by default")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="for each timing; 0 only checks")
    arguments = parser.parse_args()
    sources = [arguments.cache / f"{name}.onnx" for name in arguments.names or INPUT_FORMATS]
    for source in sources:
        if source.stem not in INPUT_FORMATS or not source.with_suffix(".0.npz").exists():
            parser.error(f"export.py has not written {source} and its samples")

    print(f"{'model':12}{'error/peak':>12}{'ohai ms':>12}{'ORT ms':>12}{'speed-up':>12}")
    ratios, wrong = [], []
    for source in sources:
        error, times = compare(source, arguments.threads, arguments.seconds)
        line = f"{source.stem:12}{error:12.1e}"
        if times:
            ratios.append(times[1] / times[0])
            line += f"{times[0] * 1e3:12.2f}{times[1] * 1e3:12.2f}{ratios[-1]:11.2f}x"
        print(line, flush=True)
        if error > TOLERANCE:
            wrong.append(source.stem)
    if ratios:
        print(f"{'geomean':48}{statistics.geometric_mean(ratios):11.2f}x")
    if wrong:
        print(f"over {TOLERANCE} of the peak: {', '.join(wrong)}", file=sys.stderr)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
