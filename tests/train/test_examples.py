"""The training examples, run as their comments say."""

import re
import sys

import numpy as np
from helpers.c_programs import ROOT, compile_c, run

import ohai

DIGITS = ROOT / "examples" / "digits"


def held_out_accuracy(path, invert=False):
    records = np.fromfile(DIGITS / "test.bin", np.uint8).reshape(-1, 65)
    images = records[:, 1:].reshape(-1, 8, 8, 1) / 16
    (scores,) = ohai.Model(path).predict(1 - images if invert else images)
    return (scores.argmax(1) == records[:, 0]).mean()


def test_the_c_example_learns_the_digits(tmp_path):
    program = compile_c(ROOT / "examples" / "c" / "train.c", tmp_path)
    done = run(program, DIGITS, tmp_path / "trained.ms")
    right, count = map(int, re.search(r"\((\d+) of (\d+) held-out", done.stdout).groups())
    assert done.stderr == ""
    assert right / count == held_out_accuracy(tmp_path / "trained.ms") >= 0.97


def test_the_c_example_personalizes_a_recurrent_network(tmp_path):
    program = compile_c(ROOT / "examples" / "c" / "personalize.c", tmp_path)
    done = run(program, DIGITS, tmp_path, env={"OHAI_STRICT": "error"})
    scores = {name: float(n) for name, n in re.findall(r"(\w+)\.ms +accuracy (.+)%", done.stdout)}
    assert done.stderr == ""
    assert scores["before"] < 70 and scores["float"] > 93
    sizes = {name: (tmp_path / f"{name}.ms").stat().st_size for name in scores}
    for name in "weights", "full":
        assert abs(scores[name] - scores["float"]) <= 2
        assert sizes[name] < sizes["float"] / 2


def test_the_python_example_adapts_the_network(tmp_path):
    run(sys.executable, ROOT / "examples" / "python" / "train.py", tmp_path / "inverted.ms")
    assert held_out_accuracy(DIGITS / "digits.ms", invert=True) < 0.5
    assert held_out_accuracy(tmp_path / "inverted.ms", invert=True) > 0.9


def test_the_committed_networks_are_trained_and_untrained():
    assert held_out_accuracy(DIGITS / "digits.ms") >= 0.97
    untrained = ohai.train.Trainer(DIGITS / "digits_train.ms")
    assert held_out_accuracy(untrained.export_bytes()) < 0.3
