import numpy as np
import pytest
from helpers import ms_wire as wire
from helpers.ms_wire import ABS, ADD, model, node, subgraph, tensor, with_weight
from numpy.testing import assert_array_equal

import ohai
from ohai import limits
from ohai.errors import Error, LimitError, ModelError, UnsupportedError
from ohai.format.reader import read_model
from ohai.graph import Format
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.registry import Unsupported

X, Y, Z = tensor("x"), tensor("y"), tensor("z")
W = tensor("w", data=np.float32([1, -2]))
ONE = [node("n", ABS, [0], [1])]


def operator_of(primitive, fields=None, version=None):
    content = model([X, Y], [node("n", primitive, [0], [1], fields)], [0], [1], version=version)
    return read_model(content).graph.nodes[0].op


def weight_of(*arguments, **options):
    content = with_weight(tensor("w", *arguments, **options), ADD, quant_type=0)
    return read_model(content).graph.nodes[0].inputs[1]


def test_a_hand_assembled_model_runs_although_its_nodes_are_out_of_order():
    nodes = [node("second", ABS, [2], [3]), node("first", ADD, [0, 1], [2])]
    content = model([X, W, Y, tensor("")], nodes, [0], [3], version="MindSpore Lite 9.1.0")
    assert read_model(content).version == "MindSpore Lite 9.1.0"
    built = ohai.Model(content)
    assert built.outputs[0].name == "3"
    assert_array_equal(built.predict(np.float32([1, 1]))[0], [2, 1])


def test_attributes_come_from_their_slots_and_absent_ones_take_the_wire_default():
    fields = {0: np.int32(1), 2: np.int64([2, 3]), 4: np.int8(1), 7: np.int64(4), 10: np.int8(3)}
    conv = operator_of(wire.CONV, fields)
    assert (conv.format, conv.stride, conv.group, conv.dilation) == (Format.NHWC, (2, 3), 4, ())
    assert conv.pad_mode is PadMode.SAME
    assert conv.activation_type is ActivationType.RELU6
    assert operator_of(75).epsilon == float(np.float32(1e-5))
    assert operator_of(17, {6: np.bool_(True)}).global_ is True
    rows = [{0: np.int64([0, 1])}, {0: np.int64([2, 3])}]
    assert operator_of(107, {0: {0: rows}}).paddings == ((0, 1), (2, 3))


@pytest.mark.parametrize(
    "value", [np.int64(4), np.int64(1 << 40), np.bool_(True), np.float32(0.5), "a", np.int64([0])]
)
def test_an_unknown_field_is_refused(value):
    with pytest.raises(UnsupportedError, match="node 'n': its Conv2DFusion sets field 21"):
        operator_of(wire.CONV, {7: np.int64(4), 20: value})


@pytest.mark.parametrize("value", [np.int64(0), np.bool_(False), "", np.int64([])])
def test_an_unknown_field_that_is_empty_means_nothing(value):
    assert operator_of(wire.CONV, {7: np.int64(4), 20: value}).group == 4


def test_unknown_operators_are_kept_so_that_a_build_can_list_them():
    custom = operator_of(191, {0: "Mystery", 1: [{0: "key", 1: b"\x00\xff"}]})
    assert custom.fields == {"type": "Mystery", "attr": {"key": b"\x00\xff"}}
    assert operator_of(240).label == "primitive 240"
    assert isinstance(operator_of(94, version="MindSpore Lite 1.5.0"), Unsupported)
    assert operator_of(94, version="MindSpore Lite 1.10.0").primitive == "SwitchLayer"


def test_raw_constants_are_read_only_views_of_the_content():
    content = with_weight(W, ADD, quant_type=0)
    data = read_model(content).graph.nodes[0].inputs[1].data
    assert np.shares_memory(data, np.frombuffer(content, np.uint8))
    assert not data.flags.writeable


@pytest.mark.parametrize("name", ["", "four"])
def test_wide_constants_are_aligned_wherever_they_lie(name):
    content = with_weight(tensor(name, dtype=35, data=np.int64([1 << 40, -1])), ADD)
    data = read_model(content).graph.nodes[0].inputs[1].data
    assert data.flags.aligned
    assert data.tolist() == [1 << 40, -1]


def test_unusual_constants():
    assert weight_of((0, 3), wire.INT32, b"").data.shape == (0, 3)
    assert weight_of((), 41, np.float32([7, 8])).data.tolist() == 7
    assert weight_of((2,), wire.BOOL, b"\x00\x07").data.view(np.uint8).tolist() == [0, 1]
    text = np.int32([2, 16, 18, 19]).tobytes() + b"abc"
    assert weight_of((2,), wire.STRING, text).data.tobytes() == text
    unknown = weight_of((3,), wire.LIST, np.int32([0, 0, -1])).data.item()
    assert (unknown.dtype, unknown.element_shape, unknown.length) == (None, None, 0)
    known = weight_of((2,), wire.LIST, np.int32([43, 1, 5, 2, 1, 5, 1, 5])).data.item()
    assert (known.dtype, known.element_shape, known.length) == (np.float32, (5,), 2)


def test_the_entrys_tail_call_returns_the_outputs_of_the_last_subgraph():
    graph = read_model(wire.loop()).graph
    call = graph.nodes[-1]
    assert not call.op.is_tail_call
    assert [value.name for value in call.outputs] == ["once", "twice"]
    assert graph.outputs == [call.outputs[1]]
    assert not set(graph.values()) & set(graph.subgraphs[0].values())


def with_second_input(*arguments, **options):
    return with_weight(tensor("w", *arguments, **options), ADD)


def two_graphs(first, second):
    return model([X, Y], ONE, [0], [1], [subgraph("a", [0], [1], first), second])


INVALID = {
    "no outputs": model([X, Y], ONE, [0], []),
    "no tensor 7": model([X, Y], [node("n", ABS, [7], [1])], [0], [1]),
    "'n': it has no operator": model([X, Y], [node("n", 0, [0], [1])], [0], [1]),
    "9 is not the id of a quantType": with_weight(W, quant_type=9),
    "77 is not a valid activation_type": with_weight(W, ADD, {0: np.int8(77)}),
    "'z', which has no data": model([X, Y, Z], [node("n", ADD, [0, 2], [1])], [0], [1]),
    "outputs needs tensor 'z'": model([X, Y, Z], ONE, [0], [2]),
    "'y' comes both from node 'n'": model([X, Y], [*ONE, node("m", ABS, [0], [1])], [0], [1]),
    "'y' comes both": model([X, Y], [node("n", ABS, [0], [1, 1])], [0], [1]),
    "'w' comes both from the data": model([X, W], ONE, [0], [1]),
    "'x' comes both from the list of inputs": model([X, Y], [node("n", ABS, [1], [0])], [0], [1]),
    "own result": model([X, Y], [node("n", ADD, [0, 1], [1])], [0], [1]),
    "neither numbers nor strings": model([tensor("x", dtype=wire.LIST), Y], ONE, [0], [1]),
    "99 is not the id of a supported data type": with_second_input(dtype=99),
    "40 is not the id of a format": with_second_input(slots={3: np.int32(40)}),
    r"\[-2\] is not a shape": with_second_input((-2,)),
    r"its shape is \[-1\]": with_second_input((-1,), data=bytes(8)),
    "holds 4 bytes, and needs 8": with_second_input(data=bytes(4)),
    "nodeType is 1": with_second_input(data=bytes(8), slots={0: np.int32(1)}),
    "table of strings": with_second_input(dtype=wire.STRING, data=np.int32([1, 12, 99])),
    "describe a tensor list": with_second_input(dtype=wire.LIST, data=np.int32([43, 5, 0])),
    "list of 1000000": with_second_input(dtype=wire.LIST, data=np.int32([43, 0, 10**6])),
    "no node 3": two_graphs([3], subgraph("b", [], [], [])),
    "listed twice": two_graphs([0], subgraph("b", [0], [1], [0])),
    "subgraph 'b': the list of outputs needs": two_graphs([0], subgraph("b", [], [1], [])),
    "cannot call subgraph 0": wire.loop(callee=0),
    "cannot call subgraph 2": wire.loop(callee=2),
    "binds 2 values": wire.loop(bound=(0, 0)),
    "no subgraph that runs last returns output 'argument'": wire.loop(output=3),
}

OTHER_FILES = {
    "empty file": b"",
    "encrypted": b"\xd8\x5e\x3a\x7f" + bytes(40),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(40),
    "MindIR": b"\x0a\x050.1.1\x12\x09MindSpore",
    "ONNX.*ohai convert": b"\x08\x08\x12\x07pytorch",
    "TensorFlow or Caffe": b"\x0a\x05LeNet",
    "NPU offline": b"IMOD" + bytes(40),
    "external weights": b"\x78\x56\x34\x12" + bytes(40),
    "zip archive": b"PK\x03\x04" + bytes(40),
    "LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "v0 schema": wire.assemble({0: "net", 1: "MindSpore Lite 1.0.0"}, None),
    "1.1 or earlier": wire.assemble({1: "0.6.0-beta", 4: np.uint32([1]), 6: ONE, 7: [X, Y]}, None),
    "convert it again from": wire.assemble({4: np.uint32([1]), 6: ONE, 7: [X, Y]}, None),
    "bytes 68 69": b"hi",
    "obfuscated": model([X, Y], ONE, [0], [1], slots={9: np.bool_(True)}),
    "obfuscated model": model([X, Y], ONE, [0], [1], slots={10: np.bool_(True)}),
    "without obfuscation": model([X, Y], [node("n", 194, [0], [1])], [0], [1]),
}


@pytest.mark.parametrize("message", INVALID | OTHER_FILES)
def test_refusals_name_the_cause(message):
    with pytest.raises(ModelError, match=message):
        read_model((INVALID | OTHER_FILES)[message])


@pytest.mark.parametrize(
    ("variable", "content"),
    [
        ("OHAI_MAX_RANK", with_second_input((1,) * 17)),
        ("OHAI_MAX_TENSOR_BYTES", model([tensor("x", (-1, 1 << 20, 1 << 20)), Y], ONE, [0], [1])),
        ("OHAI_MAX_TENSOR_BYTES", with_second_input((0, 1 << 30, 1 << 30))),
        ("OHAI_MAX_DECODED_BYTES", with_second_input((1 << 30,), wire.INT8, bytes(2))),
    ],
    ids=["rank", "input", "empty constant", "decoded size"],
)
def test_a_small_file_cannot_claim_much(variable, content):
    with pytest.raises(LimitError, match=variable):
        read_model(content)


def test_the_node_limit_is_adjustable(monkeypatch):
    monkeypatch.setattr(limits.node_count, "value", 3)
    with pytest.raises(LimitError, match="node count is 4"):
        read_model(wire.loop())


def test_shared_tables_cannot_multiply_the_work():
    wide = node("n", ABS, [0] * 5000, [])
    with pytest.raises(ModelError, match="overlap"):
        read_model(model([X], [wide] * 5000, [0], [0]))


def test_shared_data_counts_each_time_it_is_used():
    large = tensor("w", (1 << 18,), data=bytes(1 << 20))
    with pytest.raises(LimitError, match="OHAI_MAX_DECODED_BYTES"):
        read_model(model([large] * 1000, [], [], range(1000)))


SCALES = [wire.parameter(0.5, 1, 4), wire.parameter(0.25, 0, 4, mean=1)]
SEEDS = {
    "control flow": wire.loop(),
    "quantised": with_weight(tensor("w", (2, 4), wire.INT8, bytes(range(4)), SCALES)),
    "attributes": with_weight(W, 107, {0: {0: [{0: np.int64([0, 1])}]}}),
}


@pytest.mark.parametrize("content", SEEDS.values(), ids=list(SEEDS))
def test_every_truncation_that_loses_more_than_padding_is_refused(content):
    for length in range(len(content) - 7):
        with pytest.raises(ModelError):
            read_model(content[:length])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", SEEDS.values(), ids=list(SEEDS))
def test_mutations_read_or_give_one_line(content):
    refused = 0
    for position in range(len(content)):
        for byte in (0, 3, 0x80, 0xFF):
            try:
                read_model(content[:position] + bytes([byte]) + content[position + 1 :])
            except Error as error:
                assert str(error).isprintable()
                refused += 1
    assert refused > len(content)
