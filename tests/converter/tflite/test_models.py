"""Whole TensorFlow Lite models: their ends, control flow, verification and damage."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from helpers.tflite_sources import Net, check, options, run_litert

import ohai
from ohai.analysis import compare
from ohai.cli.app import main
from ohai.converter.refusals import Unconvertible
from ohai.converter.source import VerificationError
from ohai.converter.tflite.rules import RULES
from ohai.errors import LimitError, ModelError, UnsupportedError
from ohai.graph import Format

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def network(shape=(1, 8, 6, 3), grid=None):
    """With a `grid`, its ends are int8."""
    net = Net()
    x = net.input(shape, "int8" if grid else "float32", grid, "image")
    x = net.add("DEQUANTIZE", [x]) if grid else x
    inputs = [x, net.constant(floats(4, 3, 3, 3)), net.constant(floats(4))]
    y = net.add("TANH", [net.add("CONV_2D", inputs, options("Conv2D", strideH=2, strideW=2))])
    y = net.add("QUANTIZE", [y], None, "int8", grid) if grid else y
    net.graph.tensors[y].name = "features"
    return net.returning(y)


@pytest.mark.parametrize("shape", [(1, 8, 6, 3), (-1, -1, -1, 3)])
def test_names_layouts_and_open_sizes_stay_the_sources(shape):
    graph = check(network(shape), [floats(1, 8, 6, 3)], [floats(2, 5, 9, 3)]).graph
    ends = [(value.name, value.format) for value in (*graph.inputs, *graph.outputs)]
    assert ends == [("image", Format.NHWC), ("features", Format.NHWC)]
    assert graph.inputs[0].type.shape == shape and len(graph.nodes) == 2


@pytest.mark.parametrize("grid", [None, (0.01, 3)])
def test_channels_come_first_on_request(grid):
    source = network(grid=grid).to_bytes()
    x = (floats(1, 8, 6, 3) * (30 if grid else 1)).astype("int8" if grid else "float32")
    conversion = ohai.convert(source, None, "NCHW", output_format="NCHW")
    (got,) = ohai.Model(conversion.to_bytes()).predict(x.transpose(0, 3, 1, 2))
    (expected,) = run_litert(source, [x])
    np.testing.assert_allclose(got, expected.transpose(0, 3, 1, 2), atol=1e-5)
    assert (conversion.graph.outputs[0].quantization is None) == (grid is None)


def test_a_size_that_is_built_in_is_guarded_in_int8_too():
    net, grid = Net(), (0.1, 0)
    x = net.input((1, 3, 2), "int8", grid)
    net.returning(net.add("SQUEEZE", [x], options("Squeeze"), "int8", grid))
    conversion = check(net, [np.arange(6, dtype=np.int8).reshape(1, 3, 2)])
    with pytest.raises(ohai.Error, match="is built in"):
        ohai.Model(conversion.to_bytes()).predict(np.zeros((2, 3, 2), np.int8))


def test_names_may_repeat_and_an_output_may_be_an_input():
    net = Net()
    a, b = net.input((2,), name="x"), net.input((2,), "int8", (0.5, 1), name="x")
    y = net.add("NEG", [a])
    net.graph.tensors[y].name = ""
    graph = check(net.returning(y, b, a), [floats(2), np.int8([3, -4])]).graph
    assert len({value.name for value in graph.inputs}) == 2


def test_weights_may_follow_the_flatbuffer():
    net, w = Net(), floats(3)
    y = net.add("ADD", [net.input((3,)), net.constant(w)], options("Add"))
    net.model.buffers[1] = schema.BufferT(None, 4096, w.nbytes)
    source = net.returning(y).to_bytes().ljust(4096) + w.tobytes()
    (got,) = ohai.Model(ohai.convert(source).to_bytes()).predict(np.ones(3, np.float32))
    np.testing.assert_array_equal(got, w + 1)
    with pytest.raises(ModelError, match="a buffer ends at byte 4108 of 4107"):
        ohai.convert(source[:-1])


def unary_subgraph(main, kind):
    net = Net(main)
    return net.returning(net.add(kind, [net.input((3,))], shape=(3,))).index


def test_if():
    net = Net()
    then, otherwise = unary_subgraph(net, "NEG"), unary_subgraph(net, "TANH")
    settings = options("If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    net.returning(net.add("IF", [net.input((1,), "bool"), net.input((3,))], settings))
    check(net, *([np.array([flag]), floats(3)] for flag in (True, False)))


def test_while():
    net = Net()
    cond, body = Net(net), Net(net)
    (count, _), (left, x) = ((n.input((), "int32"), n.input((3,))) for n in (cond, body))
    cond.returning(cond.add("GREATER", [count, cond.constant(0)], None, "bool"))
    fewer = body.add("SUB", [left, body.constant(1)], options("Sub"), "int32")
    body.returning(fewer, body.add("COS", [x], shape=(3,)))
    settings = options("While", condSubgraphIndex=cond.index, bodySubgraphIndex=body.index)
    first = [net.input((), "int32"), net.input((3,))]
    net.returning(*net.add("WHILE", first, settings, ["int32", "float32"]))
    check(net, *([np.array(passes, np.int32), floats(3)] for passes in (0, 1, 11)))


def composite(net, index):
    settings = options("StableHLOComposite", name="own", decompositionSubgraphIndex=index)
    settings.compositeAttributes = list(flexbuffers.Dumps({}))
    return net.returning(net.add("STABLEHLO_COMPOSITE", [net.input((3,))], settings, shape=(3,)))


def test_a_composite_is_its_definition():
    net = Net()
    check(composite(net, unary_subgraph(net, "SIN")), [floats(3)])


def test_a_subgraph_that_calls_itself_is_refused():
    net = composite(Net(), 1)
    composite(Net(net), 1)
    with pytest.raises(LimitError, match="nested over"):
        ohai.convert(net.to_bytes())


def lstm(shape, weights, time_major=False):
    """`weights` are eight pairs of a matrix and its grid."""
    net, width = Net(), len(weights[0][0])
    matrices = [net.constant(*pair) for pair in weights]
    biases = [net.constant(floats(width)) for _ in range(4)]
    states = [net.tensor(shape=(shape[time_major], width)) for _ in range(2)]
    for state in states:
        net.graph.tensors[state].isVariable = True
    inputs = [net.input(shape), *matrices, -1, -1, -1, *biases, -1, -1, *states, *[-1] * 4]
    fields = {"fusedActivationFunction": 4, "cellClip": 0.8, "timeMajor": time_major}
    settings = options("UnidirectionalSequenceLSTM", **fields)
    return net.returning(net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, settings))


@pytest.mark.parametrize("time_major", [False, True])
def test_an_lstm_clips_its_cell_and_says_that_it_keeps_no_state(time_major):
    weights = [(floats(4, depth), None) for depth in (3, 4) for _ in range(4)]
    conversion = check(lstm((5, 9, 3), weights, time_major), [floats(5, 9, 3)])
    assert any("keeps no state" in warning for warning in conversion.warnings)


def test_an_lstms_int8_weights_stay_small():
    x, scales = floats(1, 3, 96), np.linspace(1e-3, 2e-3, 8)
    weights = [((floats(96, 96) * 30).astype(np.int8), (scale, 0)) for scale in scales]
    source = lstm(x.shape, weights).to_bytes()
    content = ohai.convert(source, warn=lambda message: None).to_bytes()
    (got,) = ohai.Model(content).predict(x)
    np.testing.assert_allclose(got, run_litert(source, [x])[0], atol=0.02)
    assert len(content) < 1.3 * len(source)


def test_one_error_names_all_that_is_refused():
    net = Net()
    y = net.add("Landmarks2TransformMatrix", [net.input((2, 2))], shape=(2, 2))
    net.returning(net.add("MATRIX_DIAG", [y]))
    with pytest.raises(Unconvertible, match=r"2 nodes.*custom.*Landmarks2Transf.*MATRIX_DIAG 't2'"):
        ohai.convert(net.to_bytes())


def _spoiled(part, field, value):
    net = network(grid=(0.1, 0))
    parts = {
        "model": net.model,
        "graph": net.graph,
        "conv": net.graph.operators[1],
        "options": net.graph.operators[1].builtinOptions,
        "input": net.graph.tensors[0],
        "grid": net.graph.tensors[0].quantization,
        "weights": net.graph.tensors[2],
    }
    setattr(parts[part], field, value)
    return net.to_bytes()


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("model", "version", 4, "version 4"),
        ("graph", "outputs", [], "no outputs"),
        ("graph", "inputs", [], "nothing before it gives"),
        ("conv", "opcodeIndex", 9, "no operator 9"),
        ("conv", "inputs", [1, 99], "no tensor 99"),
        ("conv", "inputs", [1, -1], "input 'w' is missing"),
        ("options", "strideW", 0, "must be positive"),
        ("options", "fusedActivationFunction", 5, "fused activation 5"),
        ("input", "type", schema.TensorType.STRING, "type string"),
        ("input", "shape", [1 << 20] * 4, "OHAI_MAX_TENSOR_BYTES"),
        ("grid", "scale", [-1.0], "scales must lie between"),
        ("grid", "zeroPoint", [300], "do not fit in int8"),
        ("weights", "buffer", 77, "no buffer 77"),
        ("weights", "shape", [4, 3, 3, 30], "holds 108 values"),
    ],
)
def test_a_damaged_model_gets_its_cause(part, field, value, message):
    with pytest.raises(ohai.Error, match=message):
        ohai.convert(_spoiled(part, field, value))


def test_a_file_that_is_cut_short_or_no_model(tmp_path):
    path = tmp_path / "net.tflite"
    for content, message in (network().to_bytes()[:200], "cut short"), (b"<html>", "not a Tensor"):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=f"net.tflite.*{message}"):
            ohai.convert(path)


def test_the_commands_convert_verify_and_compare(tmp_path, capsys):
    source, result = tmp_path / "net.tflite", tmp_path / "net.ms"
    source.write_bytes(network((-1, 8, 6, 3), (0.01, 3)).to_bytes())
    assert main(["convert", str(source), "--verify"]) == 0
    assert "output features: within" in capsys.readouterr().out
    flags = ["convert", "--fmk=TFLITE", f"--modelFile={source}", f"--outputFile={tmp_path}/other"]
    assert main([*flags, "--inputDataType=INT8"]) == 0
    assert (tmp_path / "other.ms").read_bytes() == result.read_bytes()
    assert main([*flags, "--outputDataType=FLOAT"]) == 0
    assert ohai.Model(tmp_path / "other.ms").outputs[0].dtype == np.float32
    comparison = compare(result, source)
    assert comparison.agrees and len(comparison.tensors) >= 3


def test_verification_finds_a_fault_in_a_quantised_model(monkeypatch):
    monkeypatch.setitem(RULES, "TANH", RULES["QUANTIZE"])
    monkeypatch.setattr("ohai.converter.verification._NOISY_RUNS", 2)
    with pytest.raises(VerificationError, match="'features'"):
        ohai.convert(network(grid=(0.01, 3)).to_bytes(), verify=True)


def test_verification_reports_what_litert_refuses():
    net = network()
    net.model.operatorCodes[0].version = 99
    with pytest.raises(VerificationError, match=r"does not run: .*CONV_2D.* version '99'"):
        ohai.convert(net.to_bytes(), verify=True)


def test_verification_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(UnsupportedError, match="pip install ai-edge-litert"):
        ohai.convert(network().to_bytes(), verify=True)


def test_converting_needs_neither_onnx_nor_litert(tmp_path):
    (tmp_path / "net.tflite").write_bytes(network().to_bytes())
    program = (
        "import sys; sys.modules.update(onnx=None, ai_edge_litert=None)\n"
        "from ohai.cli.app import main; sys.exit(main(['convert', 'net.tflite']))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert ohai.Model(tmp_path / "net.ms").inputs[0].name == "image"
