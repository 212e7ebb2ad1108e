"""Wrapping a vendor's model, and building the result."""

import pytest
from helpers.simulation import assert_computes_chain, build, chain
from helpers.single_node import floats, table
from onnx import TensorProto, helper, numpy_helper

import ohai
from ohai.converter.third_party import convert_third_party
from ohai.errors import ConfigError, DeviceError, ModelError, UnsupportedError
from ohai.format.reader import read_model
from ohai.format.schema import Framework
from ohai.format.writer import write_model
from ohai.graph import Format

both = pytest.mark.parametrize("device", ["onnxruntime-cpu", "openvino-cpu"])

SECTION = {
    "input_dtypes": "float32;float32",
    "input_shapes": "2,3;1",
    "output_dtypes": "float32;float32",
    "output_shapes": "2,3;1",
}
VALUES = floats([[1, 2, 3], [4, 5, 6]])


def vendor_onnx(external=False):
    """scaled = x * scale + 1 and its total, for any number of rows. Both others are scalars."""
    one = numpy_helper.from_array(floats(1), "one")
    if external:
        one.data_location = TensorProto.EXTERNAL
    nodes = [
        helper.make_node("Constant", [], ["one"], value=one),
        helper.make_node("Mul", ["x", "scale"], ["product"]),
        helper.make_node("Add", ["product", "one"], ["scaled"]),
        helper.make_node("ReduceSum", ["scaled"], ["total"], keepdims=0),
    ]
    shapes = {"x": ["rows", 3], "scale": [], "scaled": ["rows", 3], "total": []}
    ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
    graph = helper.make_graph(nodes, "vendor", ends[:2], ends[2:])
    opsets = [helper.make_opsetid("", 13)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


@pytest.fixture
def wrapped(tmp_path):
    def convert(blob, **changes):
        lines = [f" {key} = {value}" for key, value in (SECTION | changes).items()]
        (tmp_path / "net.cfg").write_text("\r\n".join(["[third_party_model]", *lines]), "utf-8-sig")
        (tmp_path / "net.om").write_bytes(blob)
        convert_third_party(tmp_path / "net.om", tmp_path / "net.cfg", tmp_path / "net.ms")
        return tmp_path / "net.ms"

    return convert


def test_the_file_has_the_layout_that_devices_expect(wrapped):
    path = wrapped(
        b"IMOD...",
        input_names='"image"; scale  # checked',
        input_dtypes="uint8;float16",
        input_formats="NCHW;NC",
        extended_parameters="core:0;mode:fast",
    )
    file = read_model(path.read_bytes(), None)
    (node,) = file.graph.nodes
    assert file.framework == Framework.THIRD_PARTY
    assert b"subgraph_0_third_party" in path.read_bytes()
    assert (node.name, node.op.custom_type) == ("Custom", "ThirdPartyModel")
    assert node.op.attr == {"core": b"0", "mode": b"fast"}
    assert [(v.name, str(v.type), v.format) for v in node.inputs + node.outputs] == [
        ("image", "uint8[2,3]", Format.NCHW),
        ("scale", "float16[1]", Format.NC),
        ("ThirdPartyModel", "uint8[7]", Format.NHWC),
        ("out_0", "float32[2,3]", Format.NHWC),
        ("out_1", "float32[1]", Format.NHWC),
    ]
    assert file.graph.inputs == list(node.inputs[:2])
    assert node.inputs[-1].data.tobytes() == b"IMOD..."


BAD_SECTIONS = {
    "unknown key": ({"input_shape": "1"}, "no key 'input_shape'"),
    "no shapes": ({"output_shapes": ""}, "needs output_shapes"),
    "no types": ({"input_dtypes": ""}, "needs input_dtypes"),
    "dynamic": ({"input_shapes": "-1,3;1"}, "sizes above 0"),
    "zero": ({"input_shapes": "0;1"}, "sizes above 0"),
    "scalar": ({"input_shapes": ";1"}, "empty item"),
    "type": ({"input_dtypes": "float;uint32"}, "'float', which is not one of float64"),
    "format": ({"output_formats": "NHWC;CHW"}, "'CHW'"),
    "count": ({"input_names": "a"}, "input_names has 1 items, and input_shapes has 2"),
    "colons": ({"extended_parameters": "a:b:c"}, "key:value"),
    "twice": ({"extended_parameters": "a:1;a:2"}, "'a' twice"),
}


@table(("changes", "message"), BAD_SECTIONS)
def test_a_bad_section_writes_nothing(wrapped, tmp_path, changes, message):
    with pytest.raises(ConfigError, match=f"net.cfg': .*{message}"):
        wrapped(b"blob", **changes)
    assert not (tmp_path / "net.ms").exists()


def test_an_empty_model_or_a_missing_section_is_refused(wrapped, tmp_path):
    with pytest.raises(ModelError, match="is empty"):
        wrapped(b"")
    (tmp_path / "net.cfg").write_text("[other]")
    with pytest.raises(ConfigError, match=r"no \[third_party_model\] section"):
        convert_third_party(tmp_path / "net.cfg", tmp_path / "net.cfg")


@both
def test_a_wrapped_onnx_file_runs_and_is_cached(wrapped, device, tmp_path):
    path = wrapped(vendor_onnx())
    for _ in range(2):
        model = build(path, device=device, cpu=False, CachePath=str(tmp_path))
        scaled, total = model.predict(VALUES, floats([2]))
        assert (scaled.tolist(), total.tolist()) == ([[3, 5, 7], [9, 11, 13]], [48])
    assert model.placement == [("Custom", "Custom", device, "")]
    with pytest.raises(DeviceError, match="shapes that it was converted with"):
        model.resize([(4, 3), (1,)])


@both
def test_tensors_are_matched_by_name_if_the_names_are_the_files(wrapped, device):
    names = {"input_names": "scale;x", "output_names": "total;scaled"}
    path = wrapped(vendor_onnx(), input_shapes="1;2,3", output_shapes="1;2,3", **names)
    total, scaled = build(path, device=device).predict(floats([1]), VALUES)
    assert (total.tolist(), scaled.tolist()) == ([27], (VALUES + 1).tolist())


MISFITS = {
    "another format": (b"IMOD" + bytes(60), {}, "reads only ONNX files.*IMOD"),
    "external weights": (vendor_onnx(external=True), {}, "weights in other files"),
    "count": (vendor_onnx(), {"input_shapes": "2,3", "input_dtypes": "float32"}, "has 2 inputs"),
    "type": (vendor_onnx(), {"input_dtypes": "int32;float32"}, "'x' is float.*declared as int32"),
    "shape": (vendor_onnx(), {"output_shapes": "2,4;1"}, r"'scaled' is float\[-1,3\]"),
}


@both
@table(("blob", "changes", "message"), MISFITS)
def test_a_blob_that_the_device_does_not_take_fails_the_build(
    wrapped, device, blob, changes, message
):
    with pytest.raises(DeviceError, match=f"cannot take the third-party model: .*{message}"):
        build(wrapped(blob, **changes), device=device)


@both
def test_an_output_of_another_size_than_declared_is_an_error(wrapped, device):
    with pytest.raises(DeviceError):
        build(wrapped(vendor_onnx(), output_shapes="1,3;1"), device=device).predict(VALUES, [1])


@pytest.mark.parametrize("device", [None, ohai.devices.DeviceOptions(12345)])
def test_the_cpu_never_pretends_to_run_it(wrapped, device):
    with pytest.raises(
        UnsupportedError, match=r"node 'Custom'.*cannot run on the CPU.*NNRT device"
    ):
        ohai.Model(wrapped(vendor_onnx()), device=device)


def test_the_simulated_devices_format_is_a_model_file(wrapped, simulate):
    declared = {"input_dtypes": "float32", "output_dtypes": "float32", "input_shapes": "2,4"}
    simulate(route="offline_only")
    assert_computes_chain(build(wrapped(write_model(chain()), output_shapes="2,3", **declared)))
    with pytest.raises(DeviceError, match=r"declared as turning .* into \[float32\[6\]\]"):
        build(wrapped(write_model(chain()), output_shapes="6", **declared))
    simulate(fail="compile")
    with pytest.raises(DeviceError, match="failure at compile"):
        build(wrapped(write_model(chain()), output_shapes="2,3", **declared))
