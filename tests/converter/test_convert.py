"""The options of `ohai.convert`, and what it says when it cannot convert."""

import sys

import numpy as np
import onnx
import pytest
from helpers.onnx_sources import primitives, source, to_nhwc
from helpers.single_node import normal

import ohai
from ohai import errors
from ohai.converter.importer import import_onnx
from ohai.converter.quantization import Calibrated, Weights
from ohai.converter.refusals import Unconvertible
from ohai.train import Trainer

IMAGE = normal(2, 3, 8, 8)


@pytest.fixture
def net():
    text = """(float[N,3,8,8] x) => (float[N,16,6,6] features, float[N,10] y) {
        c = Conv(x, w, b) features = Relu(c) t = Tanh(features) f = Flatten(t) y = Gemm(f, m) }"""
    return source(text, w=normal(16, 3, 3, 3) / 5, b=normal(16), m=normal(576, 10))


def test_layouts_and_fixed_shapes(net):
    usual = ohai.Model(ohai.convert(net).graph)
    assert usual.inputs[0].shape == (-1, 8, 8, 3)
    options = {"output_format": "nhwc", "input_shapes": {"x": IMAGE.shape}}
    swapped = ohai.Model(ohai.convert(net, None, "NCHW", **options).graph)
    assert swapped.inputs[0].shape == IMAGE.shape
    expected = to_nhwc(usual.predict(to_nhwc(IMAGE))[0])
    np.testing.assert_allclose(swapped.predict(IMAGE)[0], expected, atol=1e-5)


def test_tensors_are_found_by_their_source_names(net):
    tensors = import_onnx(net).tensors
    assert (tensors["t"].value.name, tensors["t"].order) == ("t", (0, 2, 3, 1))
    assert "c" not in tensors


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"fp16": True}, 0.6),
        ({"quantize": "weights"}, 0.45),
        ({"quantize": Weights(bits=6)}, 0.4),
        ({"quantize": "dynamic"}, 0.45),
        ({"quantize": Calibrated([[to_nhwc(IMAGE)]])}, 0.5),
        ({"quantize": Calibrated([[to_nhwc(IMAGE)]], io_dtype="int8")}, 0.5),
    ],
)
def test_smaller_files_report_what_they_lose(net, options, size):
    conversion = ohai.convert(net, verify=[{"x": IMAGE}], **options)
    assert len(conversion.to_bytes()) < size * len(ohai.convert(net).to_bytes())
    assert 1e-5 < conversion.differences[-1].error < 0.1


@pytest.mark.parametrize(
    ("operator", "shape", "weight"),
    [
        ("Gemm", (2, 32), (32, 32)),
        ("Conv", (2, 32, 9), (32, 32, 3)),
    ],
)
def test_a_skipped_node_is_known_by_its_source_name(operator, shape, weight):
    text = f"(float{list(shape)} x) => (float[] y) {{ y = {operator}(x, w, b) }}"
    model = source(text, w=normal(*weight), b=normal(32))
    model.graph.node[0].name = "head"
    samples = [[normal(*shape)]]
    for scheme in (Weights(), Calibrated(samples)):
        lost, kept = (
            ohai.convert(model, quantize=scheme._replace(skip=skip), verify=True).differences[0]
            for skip in ([], ["head"])
        )
        assert kept.error < 1e-5 < lost.error


def test_trainable(net, tmp_path):
    ohai.convert(net, tmp_path / "net.ms", trainable={"batch_size": 2, "output": "y"})
    trainer = Trainer(tmp_path / "net.ms")
    trainer.training = True
    losses = [trainer.predict(to_nhwc(IMAGE), [1, 7])[0].item() for _ in range(10)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("has_runtime", [True, False])
def test_external_data_is_verified_and_written(net, tmp_path, monkeypatch, has_runtime):
    if not has_runtime:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    path, stages = tmp_path / "réseau 1.onnx", []
    onnx.save(net, path, save_as_external_data=True, location="weights", size_threshold=0)
    conversion = ohai.convert(
        path, tmp_path / "net.ms", verify=True, progress=lambda *report: stages.append(report[0])
    )
    assert [name for name, error in conversion.differences if error < 1e-5] == ["features", "y"]
    assert list(dict.fromkeys(stages)) == ["import", "verify", "write"]
    assert primitives(ohai.Model(tmp_path / "net.ms").graph) == primitives(conversion.graph)
    (tmp_path / "weights").write_bytes(b"short")
    with pytest.raises(errors.ModelError, match="cut short"):
        ohai.convert(path)


def test_every_refused_node_is_listed():
    text = """(float[2,3] x, int64[1] i) => (float[] y, int64[] j) {
        a = Multinomial(x) b = Relu<novel=1>(a) y = local.Mystery(b) j = Cast<to=8>(i)
        unused = Multinomial(x) }"""
    with pytest.raises(
        Unconvertible, match=r"4 nodes.*express.*Multinomial 'a'.*'novel'.*'local'.*string"
    ) as caught:
        ohai.convert(source(text))
    assert [refusal.node for refusal in caught.value.refusals] == ["a", "b", "y", "j"]


def test_refusals_are_grouped_by_cause_with_the_cause_first():
    chain = " ".join(f"t{i} = local.{'AB'[i % 2]}(x)" for i in range(9))
    terms = ", ".join(f"t{i}" for i in range(9))
    nodes = f"d = Multinomial(x) {chain} y = Sum(d, {terms})"
    with pytest.raises(Unconvertible) as caught:
        ohai.convert(source(f"(float[3,3] x) => (float[] y) {{ {nodes} }}"))
    assert str(caught.value) == (
        "cannot convert 10 nodes: no .ms primitives express this operator (Multinomial 'd'); "
        "no such operator of the domain 'local' is supported "
        "(A 't0', 't2', 't4' and 2 more, B 't1', 't3', 't5' and 1 more)"
    )


def test_what_only_ohai_runs_is_converted_with_a_warning():
    heard = []
    ohai.convert(source("(int32[2,2] x) => (int32[] y) { y = MatMul(x, x) }"), warn=heard.append)
    assert heard == [
        "for MindSpore Lite on a device, node 'y' (MatMulFusion): "
        "it has no kernel for int32; use float32 (run on 2.0.0; read in 2.1-oh4.1, 2.1, 2.7)"
    ]


def test_an_input_that_is_channels_last_already_is_pointed_out():
    model = source("(float[1,8,8,3] x) => (float[] y) { y = Transpose<perm=[0,3,1,2]>(x) }")
    (warning,) = ohai.convert(model, None, "NHWC", warn=[].append).warnings
    assert "input format NCHW" in warning
    assert not ohai.convert(model, None, "NCHW").warnings


def test_a_form_that_was_made_for_devices_draws_no_warning():
    model = source("(int32[3] a, int32[3] b) => (int32[] y) { y = Div(a, b) }")
    assert not ohai.convert(model).warnings


def test_names_that_are_not_utf8_are_escaped():
    model = source("(float[2] xQQ) => (float[2] yQQ) { yQQ = Neg(xQQ) }")
    graph = ohai.Model(
        ohai.convert(model.SerializeToString().replace(b"QQ", b"\xe9a")).to_bytes()
    ).graph
    assert [value.name for value in graph.inputs + graph.outputs] == [r"x\xe9a", r"y\xe9a"]


def test_a_gap_among_any_number_of_inputs_is_refused():
    with pytest.raises(Unconvertible, match="'inputs' is missing"):
        ohai.convert(source("(float[2] x) => (float[] y) { y = Concat<axis=0>(x, , x) }"))


def test_a_function_that_calls_itself_is_stopped():
    text = """(float[1] x) => (float[] y) { y = local.F(x) }
    <domain: "local", opset_import: ["local": 1]> F (p) => (q) { q = local.F(p) }"""
    with pytest.raises(errors.LimitError, match="nested"):
        ohai.convert(source(text))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_format": "NWHC"}, "NHWC or NCHW"),
        ({"input_shapes": {"z": [1]}}, "no input 'z'; the model takes 'x'"),
        ({"input_shapes": {"x": [1, 8, 8, 3]}}, r"does not fit the source's \[-1,3,8,8\]"),
        ({"quantize": "int3"}, "'weights', 'dynamic'"),
        ({"quantize": "weights", "fp16": True}, "only one"),
        ({"verify": [{"x": ["text"]}]}, "sample for 'x' does not suit"),
        ({"verify": [{"x": to_nhwc(IMAGE)}]}, r"must be in the source's layout, \[-1,3,8,8\]"),
        ({"verify": [{"z": IMAGE}]}, "an array for each of 'x'"),
    ],
)
def test_wrong_options(net, options, message):
    with pytest.raises(errors.InputError, match=message):
        ohai.convert(net, **options)


def test_other_files_are_named(net):
    for content, message in {
        b"": "not an ONNX model",
        net.SerializeToString()[:999]: "cut short",
        ohai.convert(net).to_bytes(): ".ms model already",
    }.items():
        with pytest.raises(errors.ModelError, match=message):
            ohai.convert(content)
