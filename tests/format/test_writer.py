import numpy as np
import pytest
from flatbuffers.table import Table
from helpers import ms_wire as wire

from ohai.errors import BadAttribute, ModelError, UnsupportedError
from ohai.format import schema
from ohai.format.reader import read_model
from ohai.format.writer import write_model
from ohai.graph import Format, Graph, Node, Quantization, QuantType, TensorType, Value, dtypes
from ohai.ops import registry
from ohai.ops.lists import TensorList
from ohai.ops.quantization import Dequantize

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
# These take part in the graph's structure, or mark a file as obfuscated.
STRUCTURAL = {"NONE", "Call", "PartialFusion", "GenOP"}


def rewritten(graph, **options):
    return read_model(write_model(graph, **options)).graph


def described(graph):
    """Everything that a file keeps of a graph, as plain data."""
    numbers = {value: number for number, value in enumerate(graph.values())}

    def plain(item):
        return (item.dtype, item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item

    def value(v):
        parameters = v.quantization and [*map(plain, v.quantization)]
        return numbers[v], v.name, v.type, v.format, plain(v.data), parameters

    def node(n):
        operands = [*map(value, n.inputs)], [*map(value, n.outputs)]
        return n.name, n.op.primitive, dict(registry.fields_of(n.op)), n.quant_type, operands

    interface = [*map(value, graph.inputs)], [*map(value, graph.outputs)]
    return graph.name, interface, [*map(node, graph.nodes)], [*map(described, graph.subgraphs)]


def random_attribute(random, field):
    numbers = tuple(random.integers(-99, 99, random.integers(4)).tolist())
    if field.enum:
        return field.enum(random.choice(list(field.enum)))
    if field.kind == "scalar":
        return schema.rounded(field.of, int(random.integers(-2, 3)))
    samples = {
        "scalars": numbers,
        "string": "naïve\n",
        "table": (numbers, (1 << 40,)),
        "tables": {"key": bytes(len(numbers)), "other": b"\xff"},
    }
    return samples[field.kind]


def random_value(random, name, is_constant):
    dtype = np.dtype(random.choice(DTYPES))
    shape = tuple(random.integers(0 if is_constant else -1, 4, random.integers(4)).tolist())
    data = np.asarray(random.integers(-9, 9, shape)).astype(dtype) if is_constant else None
    grid = Quantization.per_tensor(random.random(), 3) if dtype == np.int8 else None
    label = Format(random.integers(len(Format)))
    return Value(name, TensorType(dtype, shape), data, format=label, quantization=grid)


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_of_every_primitive_survive(seed):
    random = np.random.default_rng(seed)
    graph = Graph([random_value(random, "in/put:\udcff", False)], name="net")
    values = list(graph.inputs)
    for name in random.permutation(sorted(set(schema.PRIMITIVE_NAMES) - STRUCTURAL)).tolist():
        fields = {field.name: random_attribute(random, field) for field in schema.fields(name)}
        values.append(random_value(random, f"{name}.weight", True))
        inputs = [values[i] for i in random.integers(len(values), size=random.integers(4))]
        values.append(random_value(random, name, False))
        kind = QuantType(random.choice(list(QuantType)))
        graph.insert(Node(registry.create(name, fields), inputs, values[-1:], name, kind))
    graph.outputs = [values[-1], values[0], values[1], values[-1]]
    result = rewritten(graph)
    assert described(result) == described(graph)
    assert all(v.data.ctypes.data % 16 == 0 for v in result.values() if is_raw(v))


def is_raw(value):
    return value.data is not None and value.data.size and value.data.dtype != bool


@pytest.mark.parametrize("name", sorted(registry.PRIMITIVES))
def test_an_operator_declares_its_schema_fields_with_the_wire_defaults(name):
    declared = registry.PRIMITIVES[name]().attributes
    for field in schema.fields(name):
        default = declared[field.name]
        if field.kind == "scalar":
            default = schema.rounded(field.of, default)
        assert default == (() if field.kind == "table" else field.default), field.name


def one_node(op, weight, quant_type=QuantType.WEIGHT):
    graph = Graph()
    graph.outputs = [Value("y", TensorType(dtypes.FLOAT32, (-1, 3)))]
    graph.insert(Node(op, [graph.input("x", (-1, 2)), weight], graph.outputs, "fc", quant_type))
    return graph


MATMUL = registry.create("MatMulFusion", {})
COLUMNS = Quantization(np.float32([1, 2, 3]), np.int32([-1, 0, 1]), 1, 8, np.float32([0, 5, 0]))


def weight(grid=COLUMNS):
    return Value("w", data=np.arange(6, dtype=np.int8).reshape(3, 2).T, quantization=grid)


def field(table, slot):
    return table.Offset(4 + 2 * slot)


def item(table, slot, index):
    return Table(table.Bytes, table.Indirect(table.Vector(field(table, slot)) + 4 * index))


def scalar(table, slot, dtype):
    assert (table.Pos + field(table, slot)) % np.dtype(dtype).itemsize == 0
    return np.frombuffer(table.Bytes, dtype, 1, table.Pos + field(table, slot))[0]


def test_the_flatbuffers_library_finds_each_field_in_its_slot():
    content = write_model(one_node(MATMUL, weight()), framework=schema.Framework.ONNX)
    root = Table(content, int.from_bytes(content[:4], "little"))
    assert content[4:8] == b"MSL2"
    assert root.String(root.Pos + field(root, 1)) == b"MindSpore Lite 2.0.0"
    assert scalar(root, 2, "<i4") == 2
    assert scalar(item(root, 6, 0), 5, "<i4") == 4
    tensor = item(root, 7, 1)
    assert scalar(tensor, 1, "<i4") == wire.INT8
    assert content.startswith(bytes([0, 2, 4, 1, 3, 5]), tensor.Vector(field(tensor, 6)))
    rows = [item(tensor, 7, index) for index in range(tensor.VectorLen(field(tensor, 7)))]
    assert [scalar(row, 0, "<f8") for row in rows] == [1, 2, 3]
    assert [scalar(row, 1, "<i4") for row in rows] == [-1, 0, 1]
    assert [scalar(row, 8, "<f4") for row in rows] == [0, 5, 0]


def test_channel_parameters_survive():
    graph = one_node(MATMUL, weight())
    assert described(rewritten(graph)) == described(graph)


def test_a_tensor_list_constant_survives():
    boxed = np.empty((), object)
    boxed[()] = TensorList(dtypes.INT32, (-1, 2), 3)
    result = rewritten(one_node(MATMUL, Value("list", data=boxed))).nodes[0].inputs[1].data.item()
    assert (result.dtype, result.element_shape, result.length) == (np.int32, (-1, 2), 3)


def test_the_outputs_of_control_flow_go_back_to_the_last_subgraph():
    graph = read_model(wire.loop()).graph
    assert described(rewritten(graph)) == described(graph)
    graph.outputs[0].name = "renamed"
    assert rewritten(graph).subgraphs[0].outputs[1].name == "renamed"


def test_branches_that_each_end_the_model_leave_its_outputs_on_the_call():
    graph = Graph()
    x, condition = graph.input("x", (2,)), graph.input("if", (), "bool")
    closures = []
    for number, name in enumerate(["Abs", "Neg"], 1):
        branch = Graph(name=name)
        branch.outputs = [branch.add(registry.create(name, {}), branch.input("a", (2,)))]
        graph.subgraphs.append(branch)
        closures.append(graph.add(registry.create("PartialFusion", {"sub_graph_index": number}), x))
    chosen = graph.add(registry.create("Switch", {}), condition, *closures)
    graph.outputs = [graph.add(registry.create("Call", {"is_tail_call": False}), chosen, name="y")]
    result = rewritten(graph)
    assert [value.name for value in result.outputs] == ["y"]
    assert [each.outputs[0].name for each in result.subgraphs] == ["Abs-op0", "Neg-op0"]


REFUSALS = {
    "no operator Dequantize": (UnsupportedError, Dequantize(quantization=COLUMNS), weight(None)),
    "only along axis 0": (UnsupportedError, MATMUL.replace(transpose_b=True), weight()),
    "do not fit in 2 bits": (ModelError, MATMUL, weight(COLUMNS._replace(bits=2))),
    "cannot hold 1.5 as axis": (
        BadAttribute,
        registry.create("Concat", {"axis": 1.5}),
        weight(None),
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_a_file_cannot_hold_is_refused(message):
    kind, op, constant = REFUSALS[message]
    with pytest.raises(kind, match=f"'(fc|w)'.*{message}"):
        write_model(one_node(op, constant))
