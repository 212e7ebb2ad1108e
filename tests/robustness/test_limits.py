"""Small files that ask for much. Each is refused, or built with little memory and work."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from helpers import ms_wire as wire

import ohai
from ohai import limits
from ohai.cpu import machine
from ohai.cpu.steps import encoding
from ohai.errors import LimitError, ShapeError
from ohai.format.writer import write_model
from ohai.graph import Graph
from ohai.ops.arithmetic import MulFusion
from ohai.ops.attributes import PadMode, ResizeMethod
from ohai.ops.control import Call, PartialFusion
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.expanding import BroadcastTo
from ohai.ops.image import Resize
from ohai.ops.layout import Transpose
from ohai.ops.lists import TensorList, TensorListFromTensor
from ohai.ops.matmul import MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.selection import Unique
from ohai.ops.unary import Neg

MIB = 1 << 20


def ones(*shape):
    return Graph.constant(np.ones(shape), "float32")


def ints(*values):
    return Graph.constant(values, "int32")


def spread(graph, *shape):
    """A large constant that takes no room in the file."""
    return graph.add(BroadcastTo(), ones(1), ints(*shape))


def file_of(make):
    graph = Graph()
    graph.outputs = make(graph)
    return write_model(graph)


@contextlib.contextmanager
def peak_under(nbytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < nbytes
    finally:
        tracemalloc.stop()


def many_large_results(g):
    x = g.input("x", (1 << 28,))
    return [g.add(Neg(), x) for _ in range(5)]


def one_weight_packed_many_ways(g):
    weights = spread(g, 1 << 20, 1)  # A column is padded to a whole vector.
    x = g.input("x", (1, 1 << 20))
    scaled = [g.add(MulFusion(), weights, Graph.constant(n, "float32")) for n in range(2, 22)]
    return [g.add(MatMulFusion(), x, each) for each in scaled]


def many_tables(g):
    x = g.input("x", (1, 1, 2, 1))
    return [g.add(Resize(method=ResizeMethod.CUBIC), x, ints(1, 200_000 + n)) for n in range(50)]


REFUSED = {
    many_large_results: "OHAI_MAX_WORKING_BYTES",
    one_weight_packed_many_ways: "OHAI_MAX_DERIVED_BYTES",
    many_tables: "OHAI_MAX_PLAN_BYTES",
}


@pytest.mark.parametrize(("make", "variable"), REFUSED.items())
def test_sums_are_limited(make, variable):
    with pytest.raises(LimitError, match=f"over the limit of [0-9]+; set {variable} to allow more"):
        ohai.Model(file_of(make), 1)


def test_a_limit_can_be_raised_but_not_past_what_a_plan_can_address(monkeypatch):
    monkeypatch.setattr(limits.working_bytes, "value", 1 << 50)
    assert len(ohai.Model(file_of(many_large_results)).outputs) == 5
    monkeypatch.setattr(limits.tensor_bytes, "value", 1 << 50)
    with pytest.raises(LimitError, match="a plan cannot address"):
        ohai.Model(file_of(lambda g: [g.add(Neg(), g.input("x", (1 << 20, 1 << 20)))]))


def test_a_refused_resize_leaves_the_model_working():
    model = ohai.Model(file_of(lambda g: [g.add(Neg(), x) for x in [g.input("x", (2,))] * 5]))
    with pytest.raises(LimitError, match="OHAI_MAX_WORKING_BYTES"):
        model.resize([(1 << 28,)])
    assert model.run([np.float32([1, 2])])[4].tolist() == [-1, -2]


def a_large_constant_product(g):
    square = spread(g, 2048, 2048)
    return [g.add(Neg(), g.add(MatMulFusion(), square, square))]


def a_large_constant_convolution(g):
    image, kernel = spread(g, 1, 1000, 1000, 1), spread(g, 1, 500, 500, 1)
    return [g.add(Neg(), g.add(Conv2DFusion(pad_mode=PadMode.SAME), image, kernel))]


@pytest.mark.parametrize("make", [a_large_constant_product, a_large_constant_convolution])
def test_long_work_on_constants_is_left_to_the_run(make, monkeypatch):
    for slow in (MatMulFusion, Conv2DFusion):
        monkeypatch.setattr(slow, "reference", lambda *_: pytest.fail("it was folded"))
    assert ohai.Model(file_of(make), 1).workspace_size > MIB


def test_shape_rules_that_read_large_constants_share_one_budget(monkeypatch):
    def make(g):
        data = spread(g, 2 * MIB)
        return [g.add(Unique(), data) for _ in range(200)]

    def counted(op, x):
        reads.append(x.values())
        return x.with_shape((1,))

    reads = []
    monkeypatch.setattr(Unique, "infer", counted)
    monkeypatch.setattr(Unique, "reference", lambda op, x: x[:1])
    ohai.Model(file_of(make), 1)
    assert 0 < len(reads) < 50


def test_a_message_does_not_spell_out_a_long_list():
    content = file_of(lambda g: [g.add(Transpose(), g.input("x", (2,)), ints(*range(5000)))])
    with pytest.raises(ShapeError) as failure:
        ohai.Model(content)
    assert len(str(failure.value)) < 400


def a_very_wide_resize(g):
    return [g.add(Resize(method=ResizeMethod.CUBIC), g.input("x", (1, 1, 2, 1)), ints(1, 1 << 28))]


def a_very_deep_strided_product(g):
    x, weights = g.input("x", (1 << 25, 2)), g.input("weights", (1 << 25, 2))
    return [g.add(MatMulFusion(transpose_a=True), x, weights)]


def a_padded_copy_of_terabytes(g):
    far = Conv2DFusion(pad_list=(8000,) * 4)
    return [g.add(far, g.input("x", (1, 1, 1, 4096)), ones(1, 1, 1, 4096))]


def very_many_bands(g):
    pool = MaxPoolFusion(kernel_size=(1, 1))
    wide = Conv2DFusion(pad_list=(0, 0, 1 << 15, 1 << 15))
    y = g.add(wide, g.input("x", (1, 8000, 1, 1)), ones(1, 1, 1, 1))
    return [g.add(MaxPoolFusion(kernel_size=(1, 1 << 16)), g.add(pool, y))]


@pytest.mark.parametrize(
    "make",
    [a_very_wide_resize, a_very_deep_strided_product, a_padded_copy_of_terabytes, very_many_bands],
)
def test_planning_one_huge_node_takes_little_memory(make):
    content = file_of(make)
    with peak_under(4 * MIB):
        ohai.memory_needs(content, 1)


def test_layers_that_each_scale_a_shared_weight_do_not_each_copy_it(monkeypatch):
    def make(g):
        x, weights = g.input("x", (1, 1, 1, 512)), ones(512, 1, 1, 512)
        scales = (Graph.constant(np.full(512, n), "float32") for n in range(60))
        return [g.add(MulFusion(), g.add(Conv2DFusion(), x, weights), s) for s in scales]

    content = file_of(make)
    monkeypatch.setattr(limits.derived_bytes, "value", MIB)
    monkeypatch.setattr(limits.constant_ratio, "value", 4)
    with peak_under(16 * MIB):  # The copies would take 60.
        ohai.Model(content, 1)


def test_phases_in_many_stretches_are_not_all_unrolled(monkeypatch):
    def make(g):
        spreading = Conv2dTransposeFusion(stride=(32, 32))
        return [g.add(spreading, g.input("x", (16, 4, 64, 1)), ones(1, 33, 33, 1))]

    monkeypatch.setattr(encoding, "MOST_UNROLLED_BYTES", 1 << 16)
    monkeypatch.setattr(machine, "core_cache_bytes", lambda: 256 << 10)
    assert ohai.Model(file_of(make), 1).native_call is None


def test_a_few_bytes_of_sparse_weights_cannot_stand_for_a_large_layer():
    weight = wire.tensor("w", (1 << 13, 1 << 13), wire.INT8, bytes(16), [wire.parameter()], 2)
    with pytest.raises(LimitError, match="OHAI_MAX_DECODED_BYTES"):
        ohai.Model(wire.with_weight(weight, wire.MATMUL))


def test_a_loop_that_never_ends_is_stopped(monkeypatch):
    def calling(index, is_tail_call):
        graph = Graph()
        closure = graph.add(PartialFusion(sub_graph_index=index), graph.input("x", (1,)))
        graph.outputs = [graph.add(Call(is_tail_call=is_tail_call), closure)]
        return graph

    graph = calling(1, False)
    graph.subgraphs = [calling(2, True), calling(1, True)]
    monkeypatch.setattr(limits.call_count, "value", 1000)
    with pytest.raises(LimitError, match="OHAI_MAX_CALLS"):
        ohai.Model(graph).predict([0.0])


def test_a_tensor_list_is_limited_as_one_tensor_is(monkeypatch):
    with pytest.raises(LimitError, match="tensor list"):
        TensorListFromTensor().reference(np.broadcast_to(np.float32(0), (1 << 28,)))
    monkeypatch.setattr(limits.tensor_bytes, "value", 3 * MIB)
    item, items = np.zeros(MIB, np.uint8), TensorList()
    for index in (0, 1, 1, 1, 0):  # Replacing an item adds nothing.
        items = items.with_item(index, item)
    with pytest.raises(LimitError, match="OHAI_MAX_TENSOR_BYTES"):
        items.with_item(2, item)
