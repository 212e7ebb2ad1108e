import shutil
from xml.etree import ElementTree

import pytest
from helpers.command_line import HOSTILE, ohai, refusal, write_classifier, write_node

from ohai.ops.registry import create
from ohai.ops.unary import Abs


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifier("net.onnx", batch="N")
    ohai("convert", "net.onnx")


def test_counts():
    summary = ohai("inspect", "net.ms", "--json", "--shape", "image:2,8,8,3").json
    nodes = {node["name"]: node for node in summary["nodes"]}
    assert summary["parameters"] == 4 * 27 + 6 * 36 + 6 * 5
    assert nodes["conv1"]["flops"] == 2 * (2 * 8 * 8) * (4 * 27)
    assert nodes["conv2"]["outputs"] == [{"dtype": "float32", "shape": [2, 3, 3, 6]}]
    assert nodes["head"]["flops"] == 2 * 2 * 6 * 5
    assert summary["memory"]["workspace"] >= 4 * (2 * 8 * 8 * 4)


def test_open_sizes_are_shown_and_the_ones_counted_at():
    done = ohai("inspect", "net.ms")
    assert done.row("image") == ["image", "float32", "[-1,8,8,3]", "NHWC"]
    assert done.row("scores") == ["scores", "float32", "[-1,5]"]
    assert "image [1,8,8,3]" in done.out


def test_a_model_that_does_not_build_is_still_shown():
    write_node("m.ms", create("Mfcc", {}), (2,))
    summary = ohai("inspect", "m.ms", "--json").json
    assert "Mfcc" in summary["problems"][0] and summary["nodes"][0]["flops"] is None


def test_placement(tmp_path, monkeypatch):
    (tmp_path / "sim.ini").write_text("[device]\nname = NPU_sim\nexcept_operators = MatMulFusion\n")
    monkeypatch.setenv("OHAI_SIM_DEVICE", "sim.ini")
    done = ohai("inspect", "net.ms", "--device", "NPU_sim", "--shape", "1,8,8,3")
    assert done.row("conv1") == ["conv1", "Conv2DFusion", "NPU_sim"]
    assert done.row("head")[2] == "CPU" and done.row("head")[3:]
    assert "NPU_sim: 5 of 6 nodes" in done.out


def test_dot_needs_no_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ohai("inspect", "net.ms", "--graph", "net.dot")
    assert (tmp_path / "net.dot").read_text().count(" -> ") == 7
    assert "Graphviz" in refusal("inspect", "net.ms", "--graph", "net.svg")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_picture_shows_names_as_they_are():
    write_node("m.ms", Abs(), (2,), name=HOSTILE)
    ohai("inspect", "m.ms", "--graph", "m.svg")
    shown = HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\n")
    assert shown in ElementTree.parse("m.svg").getroot().itertext()
