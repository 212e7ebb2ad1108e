from pathlib import Path

import numpy as np
import pytest
from helpers.command_line import ohai, refusal, write_classifier, write_node

from ohai import analysis
from ohai.format.reader import read_model
from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion
from ohai.ops.unary import Abs, Sqrt


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifier("net.onnx", batch="N")
    ohai("convert", "net.onnx")
    return read_model(Path("net.ms").read_bytes()).graph


def alter(graph, name):
    (weights,) = (node.inputs[1] for node in graph.nodes if node.name == name)
    weights.data = weights.data.copy()
    weights.data.flat[5] += 0.05
    save_model(graph, "altered.ms")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_conversion_agrees_with_its_source(layout):
    ohai("convert", "net.onnx", "--input-format", layout)
    result = ohai("compare", "net.ms", "net.onnx", "--json").json
    assert {"conv1", "conv2", "tanh", "head"} <= {entry["node"] for entry in result["tensors"]}


@pytest.mark.parametrize("reference", ["net.onnx", "net.ms"])
def test_progress_advances_through_each_stage(reference):
    shares = {}

    def report(stage, done, total):
        shares.setdefault(stage, []).append(done / total)

    analysis.compare("net.ms", reference, progress=report)
    assert list(shares) == ["run", "reference", "compare"]
    for series in shares.values():
        assert series == sorted(set(series))
        assert series[0] < 0.5 < series[-1] == 1


@pytest.mark.parametrize("reference", ["net.onnx", "net.ms"])
@pytest.mark.parametrize("name", ["conv1", "conv2", "head"])
def test_one_altered_weight_names_its_node(graph, name, reference):
    alter(graph, name)
    assert (
        f"First difference: node '{name}'" in ohai("compare", "altered.ms", reference, status=1).out
    )


def test_a_file_that_names_tensors_after_nodes_as_other_converters_do(graph):
    for node in graph.nodes[:-1]:
        node.outputs[0].name = node.name
    save_model(graph, "other.ms")
    ohai("compare", "other.ms", "net.onnx")
    alter(graph, "conv2")
    assert (
        ohai("compare", "altered.ms", "net.onnx", "--json", status=1).json["first"]["node"]
        == "conv2"
    )


def test_the_saved_node_shows_the_difference_alone(graph):
    alter(graph, "conv2")
    done = ohai("compare", "altered.ms", "net.onnx", "--save-node", "bug", "--json", status=1)
    ohai("run", "bug/model.ms", "bug/input_0.bin", "-o", "y.npy")
    distance = np.abs(np.load("y.npy").ravel() - np.fromfile("bug/expected.bin", np.float32))
    assert distance.max() == pytest.approx(done.json["first"]["absolute"], rel=1e-3)


def test_quantised_tensors_are_compared_as_real_numbers():
    Path("samples").mkdir()
    np.save("samples/x.npy", np.random.default_rng(0).normal(size=(4, 8, 8, 3)))
    ohai("convert", "net.onnx", "-o", "int8.ms", "--calibration", "samples", "--io-type", "int8")
    for reference in "net.ms", "net.onnx":
        ohai("compare", "int8.ms", reference, "samples/x.npy", "--tolerance", 0.1)
        ohai("compare", "int8.ms", reference, "samples/x.npy", status=1)


def test_nan_agrees_only_with_nan():
    write_node("sqrt.ms", Sqrt(), (9,))
    write_node("abs.ms", Abs(), (9,))
    ohai("compare", "sqrt.ms", "sqrt.ms")
    assert "it is nan" in ohai("compare", "sqrt.ms", "abs.ms", "--tolerance", 99, status=1).out


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38])
def test_a_mask_hides_no_error_beside_it(mask):
    def write(path, *offsets):
        graph = Graph()
        x, added = graph.input("x", (3,)), graph.constant(offsets, "float32")
        graph.outputs = [graph.add(AddFusion(), x, added, name="y")]
        save_model(graph, path)

    write("right.ms", 0, 0, mask)
    write("wrong.ms", 0, 0.5, mask)
    write("rounded.ms", 0, 0, mask * (1 + 1e-6))
    assert analysis.compare("rounded.ms", "right.ms").agrees
    assert analysis.compare("wrong.ms", "right.ms").first[1].position == (1,)


def test_models_with_other_inputs_are_refused():
    write_node("add.ms", AddFusion(), (2,), (2,))
    assert "1 inputs, and the reference has 2" in refusal("compare", "net.ms", "add.ms", status=2)
