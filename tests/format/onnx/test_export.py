"""Exported files, checked by onnx and run by onnxruntime."""

import onnx
import pytest
from helpers import networks
from helpers.onnx_cases import CASES, Weight, assert_same, one_node, op
from helpers.onnx_sources import source
from helpers.single_node import normal, table

import ohai
from ohai.errors import InputError, UnsupportedError
from ohai.format.onnx import export_onnx, save_onnx
from ohai.graph import Graph
from ohai.ops.attributes import PadMode, ResizeMethod
from ohai.passes.quantizer import quantize_dynamic, quantize_weights, to_float16


def assert_agrees(graph, exported, *inputs):
    import onnxruntime

    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feeds = {info.name: x for info, x in zip(exported.graph.input, inputs, strict=True)}
    assert_same(session.run(None, feeds), ohai.Model(graph, 1).predict(*inputs))


def sizes(info):
    return [dim.dim_value or -1 for dim in info.type.tensor_type.shape.dim]


@pytest.mark.parametrize("name", CASES)
def test_every_rule_writes_valid_onnx(name):
    onnx.checker.check_model(export_onnx(one_node(*CASES[name])[0]), full_check=True)


@pytest.mark.parametrize(
    "form", [lambda graph: graph, quantize_weights, quantize_dynamic, to_float16]
)
@pytest.mark.parametrize("network", [networks.mlp, networks.cnn, networks.encoder])
def test_a_saved_file_keeps_names_and_results(network, form, tmp_path):
    graph = form(network())
    save_onnx(graph, tmp_path / "net.onnx")
    exported = onnx.load(tmp_path / "net.onnx")
    for infos, values in (
        (exported.graph.input, graph.inputs),
        (exported.graph.output, graph.outputs),
    ):
        assert [info.name for info in infos] == [value.name for value in values]
    assert_agrees(graph, exported, *networks.batch_for(ohai.Model(graph)))


def test_a_chain_of_convolutions_is_transposed_only_at_its_ends():
    graph = Graph()
    x = graph.input("x", (1, 5, 5, 2))
    for _ in range(2):
        x = graph.add(op("Conv2DFusion"), x, graph.constant(normal(2, 2, 2, 2)))
    graph.outputs = [x]
    kinds = [node.op_type for node in export_onnx(graph).graph.node]
    assert kinds == ["Transpose", "Conv", "Conv", "Transpose", "Identity"]


IMAGE = normal(1, 8, 8, 4)
HALVING = {"kernel_size": (3, 3), "strides": (2, 2)}
ANY_IMAGE = {
    "same convolution": (
        op("Conv2DFusion", pad_mode=PadMode.SAME, stride=(2, 2)),
        [Weight(2, 3, 3, 4)],
    ),
    "deconvolution": (
        op("Conv2dTransposeFusion", stride=(2, 2), pad_list=(1, 0, 1, 0)),
        [Weight(4, 3, 3, 2)],
    ),
    "same pool": (op("AvgPoolFusion", pad_mode=PadMode.SAME, **HALVING), []),
    "pool rounded up": (op("MaxPoolFusion", round_mode=1, **HALVING), []),
    "nearest by 2": (op("Resize", method=ResizeMethod.NEAREST), [[2.0, 2.0]]),
    "nearest by 3": (op("Resize", method=ResizeMethod.NEAREST), [[3.0, 3.0]]),
    "nearest to a size": (op("Resize", method=ResizeMethod.NEAREST), [[5, 6]]),
    "linear by 2": (op("Resize"), [[1.0, 2.0, 2.0, 1.0]]),
    "split channels": (op("Split", axis=3, output_num=1), []),
    "drop a row": (op("StridedSlice"), [[1], [9999], [1], [1]]),
    "last row": (op("Gather"), [-1, 1]),
    "a later row": (op("Gather"), [8, 1]),
    "pixels as a sequence": (op("Reshape"), [[0, -1, 4]]),
    "Flatten": (op("Flatten"), []),
    "ExpandDims": (op("ExpandDims"), [1]),
    "Unsqueeze": (op("Unsqueeze", axis=(0, -1)), []),
    "DepthToSpace": (op("DepthToSpace", block_size=2), []),
    "PadFusion": (op("PadFusion"), [[0, 0, 1, 2, 3, 4, 0, 0]]),
    "ZerosLike": (op("ZerosLike"), []),
    "Size": (op("Size"), []),
    "InstanceNorm": (op("InstanceNorm", epsilon=1e-5), []),
}


@table(("operator", "parameters"), ANY_IMAGE)
def test_unknown_dimensions_are_kept(operator, parameters):
    graph, _ = one_node(operator, [IMAGE, *parameters])
    exported = export_onnx(graph, {"in0": (-1, -1, -1, 4)})
    assert sizes(exported.graph.input[0]) == [-1, -1, -1, 4]
    for shape in ((1, 9, 14, 4), (3, 16, 5, 4)):
        assert_agrees(graph, exported, normal(*shape))


def test_shape_arithmetic_is_exported_when_it_varies():
    graph = Graph()
    x = graph.input("x", (-1, -1))

    def constant(value):
        return graph.constant(value, "int32")

    shape = graph.add(op("Shape"), x)
    length = graph.add(op("Gather"), shape, constant(1), constant(0))
    steps = graph.add(op("Range"), constant(0), length, constant(1))
    grid = graph.add(op("BroadcastTo"), steps, shape)
    graph.outputs = [graph.add(op("Reshape"), grid, graph.add(op("ReverseV2", axis=(0,)), shape))]
    assert_agrees(graph, export_onnx(graph), normal(3, 11))


def converted(signature, body):
    return ohai.convert(source(f"{signature} {{{body}}}")).graph


def size(tensor, axis):
    """ONNX text that defines the scalar `tensor_axis`."""
    return f"""{tensor}_s{axis} = Shape<start={axis}, end={axis + 1}>({tensor})
        {tensor}_{axis} = Squeeze({tensor}_s{axis})
        {tensor}_{axis}f = Cast<to=1>({tensor}_{axis})"""


FROM_SIZES = {
    "a threshold": (
        "(float[1,L] x) => (float[1,L] y)",
        f"""{size("x", 1)}
        limit = Constant<value_float=2048.0>()
        half = Constant<value_float=0.5>()
        one = Constant<value_float=1.0>()
        long = Greater(x_1f, limit)
        factor = Where(long, half, one)
        y = Mul(x, factor)""",
        [[(1, 7)], [(1, 3000)]],
    ),
    "a ratio": (
        "(float[1,H,W] x) => (float[1,H,W] y)",
        f"{size('x', 1)} {size('x', 2)} ratio = Div(x_1f, x_2f) y = Mul(x, ratio)",
        [[(1, 4, 4)], [(1, 3, 12)]],
    ),
    "a whole ratio": (
        "(float[1,H,W] x) => (float[1,H,W] y)",
        f"{size('x', 1)} {size('x', 2)} n = Div(x_1, x_2) f = Cast<to=1>(n) y = Add(x, f)",
        [[(1, 4, 4)], [(1, 13, 3)]],
    ),
    "an offset": (
        "(float[1,N] ids, float[1,M] mask) => (float[1,N] y)",
        f"{size('ids', 1)} {size('mask', 1)} past = Sub(mask_1f, ids_1f) y = Add(ids, past)",
        [[(1, 4), (1, 4)], [(1, 2), (1, 9)]],
    ),
    "a batch beside a size that only one value suits": (
        "(float[B,C] x, float[K] bias) => (float[B,5] y)",
        "w = Constant<value=float[1,5] {1,2,3,4,5}>() z = MatMul(x, w) y = Add(z, bias)",
        [[(1, 1), (5,)], [(3, 1), (1,)]],
    ),
}


@table(("signature", "body", "runs"), FROM_SIZES)
def test_no_size_that_varies_is_frozen(signature, body, runs):
    graph = converted(signature, body)
    exported = export_onnx(graph)
    for shapes in runs:
        assert_agrees(graph, exported, *(normal(*shape) for shape in shapes))


def test_a_batch_that_small_sizes_do_not_suit_stays_dynamic():
    graph, _ = one_node(op("Reshape"), [normal(11, 2048), [-1, 2048 * 11]])
    exported = export_onnx(graph, {"in0": (-1, 2048)})
    assert sizes(exported.graph.input[0]) == [-1, 2048]
    assert_agrees(graph, exported, normal(22, 2048))


def test_fixed_shapes_are_asked_for_where_they_are_needed():
    graph, _ = one_node(op("Resize", method=ResizeMethod.CUBIC), [IMAGE, [2.0, 2.0]])
    with pytest.raises(UnsupportedError, match=r"node 'tested'.*axis 1; give the inputs fixed"):
        export_onnx(graph, {"in0": (1, -1, -1, 4)})
    assert_agrees(graph, export_onnx(graph, {"in0": (-1, 3, 5, 4)}), normal(2, 3, 5, 4))
    with pytest.raises(UnsupportedError, match="its rank on sizes"):
        export_onnx(one_node(op("Squeeze"), [IMAGE])[0], {"in0": (-1, 8, 8, 4)})
    with pytest.raises(InputError, match="no input 'x'; the model takes 'in0'"):
        export_onnx(graph, {"x": (1,)})


def test_everything_untranslatable_is_named_and_nothing_is_written(tmp_path):
    graph = Graph()
    x = graph.input("x", (-1,), "int32")
    graph.outputs = [graph.add(op(name), x, name=name) for name in ("Unique", "InvertPermutation")]
    with pytest.raises(
        UnsupportedError, match=r"'Unique'.*on data; .*'InvertPermutation'.*to ONNX$"
    ):
        save_onnx(graph, tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())
