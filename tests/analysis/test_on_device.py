"""`ohai compare --device` and `--fp16`."""

import numpy as np
import pytest
from helpers.command_line import ohai, refusal, write_classifier

from ohai import analysis
from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion
from ohai.ops.softmax import Softmax
from ohai.ops.unary import Sqrt


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(build):
    graph = Graph()

    def node(op, *inputs, name):
        result = graph.add(op, *inputs, name=name)
        result.name = f"{name}_out"
        return result

    graph.outputs = [build(node, graph.input("x", (-1, 2)))]
    save_model(graph, "net.ms")


def number(value, name):
    return Graph.constant(np.float32([value]), name=name)


def masked(node, x):
    penalty = node(MulFusion(), x, number(-3e38, "lowest"), name="mask")
    return node(Softmax(axis=(-1,)), penalty, name="soft")


def length(node, x):
    return node(Sqrt(), node(MulFusion(), x, x, name="square"), name="root")


def guarded(node, x):
    return node(DivFusion(), x, node(AddFusion(), x, number(1e-12, "eps"), name="add"), name="div")


@pytest.mark.parametrize(
    ("build", "x", "node", "tensor", "peak"),
    [
        (masked, [0, 1], "mask", "lowest", 3e38),
        (length, [1, 300], "square", "square_out", 9e4),
        (length, [1, 1e5], "square", "x", 1e5),
        (guarded, [0, 1], "div", "div_out", 1),
    ],
    ids=["a weight", "a result", "an input", "a divisor that vanishes"],
)
def test_the_first_overflow_is_named(build, x, node, tensor, peak):
    write(build)
    np.save("x.npy", np.float32([x]))
    (found,) = ohai("compare", "net.ms", "--fp16", "x.npy", "--json", status=1).json["overflows"]
    assert (found["node"], found["tensor"], found["peak"]) == (node, tensor, pytest.approx(peak))
    text = ohai("compare", "net.ms", "x.npy", "--fp16", status=1).out
    assert f"First overflow: node '{node}'" in text
    assert ("float16 ends at 65504" in text) == (peak > 65504)


def test_values_within_range_agree_to_the_digits_of_float16():
    write(length)
    inputs = [np.float32([[1.2345, 250]])]
    assert analysis.compare("net.ms", inputs=inputs, fp16=True).agrees
    assert not analysis.compare("net.ms", inputs=inputs, fp16=True, tolerance=1e-7).agrees


@pytest.mark.parametrize("reference", [[], ["net.onnx"]], ids=["the CPU", "the source"])
def test_a_real_device_is_compared_tensor_by_tensor(reference):
    write_classifier("net.onnx", batch="N")
    ohai("convert", "net.onnx")
    done = ohai("compare", "net.ms", *reference, "--device", "onnxruntime-cpu", "--json")
    assert {"conv1", "conv2", "head"} <= {entry["node"] for entry in done.json["tensors"]}


def test_a_named_device_overflows_only_with_fp16(monkeypatch):
    monkeypatch.setenv("OHAI_SIM_DEVICE", "kirin")
    write(masked)
    np.save("x.npy", np.float32([[0, 1]]))
    npu = ohai("devices", "--json").json[0]["name"]
    ohai("compare", "net.ms", "x.npy", "--device", npu)
    assert "'lowest'" in ohai("compare", "net.ms", "x.npy", "--device", npu, "--fp16", status=1).out


def test_the_cpu_is_never_passed_off_as_the_device(monkeypatch, tmp_path):
    write(length)
    assert "give a REFERENCE" in refusal("compare", "net.ms", status=2)
    (tmp_path / "npu.ini").write_text("[device]\noperators = Abs\nfeatures = cache")
    monkeypatch.setenv("OHAI_SIM_DEVICE", "npu.ini")
    on_device = "compare", "net.ms", "--device", "simulated"
    assert "computes none of the model's nodes" in refusal(*on_device, status=2)
    assert "has no float16" in refusal(*on_device, "--fp16", status=2)
