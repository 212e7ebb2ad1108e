"""Run a model on every instruction set that this CPU offers, and compare the results.

`make test-older-cpus` runs this under qemu-user, where an instruction that the emulated CPU lacks
ends the process. The arguments are the sets that the CPU must offer, and no others.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import numpy as np

import ohai
from ohai.cpu.kernels import instruction_sets
from ohai.format.reader import read_model
from ohai.graph import Array

DIGITS = Path(__file__).resolve().parents[1] / "examples" / "digits" / "digits.ms"


def results_on(name: str) -> list[Array]:
    os.environ["OHAI_ISA"] = name
    graph = read_model(DIGITS.read_bytes()).graph
    graph.outputs = [*graph.outputs, *graph.inputs]  # A copy, which even the reference set makes.
    model = ohai.Model(graph, threads=2)
    image = np.random.default_rng(0).random(model.inputs[0].shape, np.float32)
    return list(model.predict(image))


def main(expected: list[str]) -> None:
    offered = list(instruction_sets())
    if offered != expected:
        sys.exit(f"this CPU offers {', '.join(offered)}, not {', '.join(expected)}")
    *others, reference = map(results_on, offered)
    for name, results in zip(offered, others, strict=False):
        for result, wanted in zip(results, reference, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, err_msg=name)
    print(f"{', '.join(offered)} agree")


if __name__ == "__main__":
    main(sys.argv[1:])
