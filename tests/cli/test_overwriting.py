"""No command replaces a file that it reads, or one whose name it only assumed."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers.command_line import ohai, refusal

from ohai.format.reader import read_model
from ohai.format.writer import save_model
from ohai.train import Trainer

COMMANDS = [
    ("run net.ms x.npy -o x.npy", 1),
    ("run net.ms image=x.npz -o ./x.npz", 1),
    ("benchmark net.ms --trace net.ms", 255),
    ("benchmark net.ms --input x.bin --trace x.bin", 255),
    ("benchmark-train train.ms --export train", 255),
    ("benchmark-train train.ms --inference train.ms", 255),
    ("benchmark-train train.ms --export new --inference new", 255),
    ("compare model.ms net.onnx --tolerance 0 --save-node .", 2),
    ("compare net.ms net.onnx --tolerance 0 --save-node .", 2),
    ("convert net.onnx --verify-on x.npz -o x.npz", 1),
    ("convert net.onnx --config quant.cfg -o quant.cfg", 1),
    ("convert net.onnx --calibration samples -o samples/x.npy", 1),
    ("convert split.onnx -o split.data", 1),
    ("convert pair.ms -o pair.msw", 1),
    ("inspect net.ms --graph link.dot", 1),
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def inputs(net, folder):
    shutil.copy("net.ms", "model.ms")
    Path("link.dot").symlink_to("net.ms")
    Path("samples").mkdir()
    shutil.copy("x.npy", "samples")
    np.savez("x.npz", image=np.zeros((1, 8, 8, 3), np.float32))
    Path("quant.cfg").write_text("[common_quant_param]\nquant_type=WEIGHT_QUANT")
    external = {"save_as_external_data": True, "location": "split.data", "size_threshold": 256}
    onnx.save(onnx.load("net.onnx"), "split.onnx", **external)
    save_model(read_model(Path("net.ms").read_bytes()).graph, "pair.ms", external_from=0)
    ohai("convert", "net.onnx", "--trainable", "-o", "train.ms")
    return contents(folder)


@pytest.mark.parametrize(("command", "status"), COMMANDS)
def test_inputs_are_spared(inputs, folder, command, status):
    line = refusal(*command.split(), status=status)
    assert "choose" in line or "same file" in line
    assert contents(folder) == inputs


def test_a_saved_node_replaces_an_earlier_one(net):
    for _ in range(2):
        done = ohai("compare", "net.ms", "net.onnx", "--tolerance=0", "--save-node=bug", status=1)
        assert "Saved that node" in done.out


def test_a_training_model_has_a_name_of_its_own(net):
    inference = Path("net.ms").read_bytes()
    ohai("convert", "net.onnx", "--trainable")
    assert Path("net.ms").read_bytes() == inference
    assert len(Trainer("net_train.ms").inputs) == 2
