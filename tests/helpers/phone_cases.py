"""For each rule, a graph that it faults, and where there is one a twin that it passes.

An input is a shape of floats, a `TensorType`, or the array of a constant.
"""

from typing import NamedTuple

import numpy as np
from helpers.single_node import normal

from ohai.graph import Format, Graph, TensorType, Value
from ohai.ops.attributes import ActivationType as Kind
from ohai.ops.attributes import CoordinateTransformMode, ReduceMode, ResizeMethod, RoundMode
from ohai.ops.registry import create

EVERY = ("2.0.0", "2.1-oh4.1", "2.1", "2.7")
WHEEL, PHONES = EVERY[:1], EVERY[1:]


class Step(NamedTuple):
    """A node, of which the results at `used` go on. It may stand as another's input."""

    primitive: str
    inputs: tuple
    attributes: dict
    outputs: int
    used: tuple

    def add_to(self, graph, done):
        if id(self) not in done:
            inputs = [_value(graph, given, done) for given in self.inputs]
            node = graph.add_node(create(self.primitive, self.attributes), inputs, self.outputs)
            done[id(self)] = [node.outputs[index] for index in self.used]
        return done[id(self)]

    def graph(self):
        graph = Graph()
        graph.outputs = self.add_to(graph, {})
        return graph


def op(primitive, *inputs, outputs=1, used=None, **attributes):
    return Step(primitive, inputs, attributes, outputs, used or tuple(range(outputs)))


def _value(graph, given, done) -> Value:
    if isinstance(given, Step):
        return given.add_to(graph, done)[0]
    if isinstance(given, np.ndarray):
        return Graph.constant(given)
    given = given if isinstance(given, TensorType) else typed("float32", *given)
    return graph.input(f"x{len(graph.inputs)}", given.shape, given.dtype)


class Case(NamedTuple):
    """The first input takes each of `shapes` in turn, and the last is given to `check`."""

    severity: str
    releases: tuple
    faulty: Step
    sound: Step | None = None
    shapes: tuple = ()


def ints(*values):
    return np.int32(values)


def floats(*values):
    return np.float32(values)


def typed(dtype, *shape):
    return TensorType(np.dtype(dtype), shape)


def conv(x, w, primitive="Conv2DFusion", **attributes):
    group = attributes.get("group", 1)
    usual = {"stride": (1, 1), "dilation": (1, 1), "group": 1, "kernel_size": w[1:3]}
    channels = {"in_channel": w[3] * group, "out_channel": w[0]}
    return op(primitive, x, normal(*w), **usual | channels | attributes)


def depthwise(padding):
    kernel = (32, 1, 2 * padding + 1, 1)
    return conv((1, 1, -1, 32), kernel, group=32, pad_list=(0, 0, padding, padding))


def recurrent(primitive, batch, units):
    gates, states = (4, 2) if primitive == "LSTM" else (3, 1)
    weights = (
        normal(1, gates * units, 3),
        normal(1, gates * units, units),
        normal(1, 2 * gates * units),
    )
    first = [normal(1, batch, units)] * states
    return op(primitive, (4, batch, 3), *weights, *first, outputs=1 + states)


def split(x, **attributes):
    return op("Split", x, outputs=2, output_num=2, **attributes)


def resize(x, size, **attributes):
    return op("Resize", x, size, **attributes)


def suppression(classes):
    boxes = floats([[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]])
    return op("NonMaxSuppression", boxes, (1, classes, 3), ints(2), floats(0.5), floats(-9))


def twice(x):
    return op("AddFusion", op("Neg", x), op("Abs", x))


def masked(x):
    """Both transposes are labelled, and a run takes the second operand's label."""
    turned = op("Transpose", x, ints(0, 2, 1))
    return op("Unsqueeze", op("MulFusion", op("Neg", (-1, 4, 4)), turned), axis=(1,))


IMAGE, ROWS = (1, 4, 4, 4), (-1, 4)
POOL = {"kernel_size": (1, 1), "strides": (2, 2)}
ALIGNED = {"coordinate_transform_mode": CoordinateTransformMode.ALIGN_CORNERS}
SIZES = op("Shape", (6, 2))
NEGATIVE = op("Neg", op("Abs", IMAGE))
SHARED = op("Neg", (8,))
HITS = op("Where", op("Greater", (8,), floats(1e9)))
TO_NCHW = ints(0, 3, 1, 2)

CASES = {
    "no kernel": Case("refused", EVERY, op("Elu", (2,))),
    "unknown custom": Case("refused", EVERY, op("Custom", (2,), type="Conv3D", attr={})),
    "determinant": Case("refused", EVERY, op("Custom", (4, 4), type="ohai.Det", attr={})),
    "newer custom": Case("refused", WHEEL, op("Custom", (2,), type="IsInf", attr={})),
    "newer kernel": Case(
        "refused", WHEEL, op("GroupNormFusion", IMAGE, normal(4), normal(4), num_groups=2)
    ),
    "int32": Case("refused", EVERY, op("Square", typed("int32", 2)), op("Square", (2,))),
    "int32 relu": Case(
        "refused", PHONES, op("Activation", typed("int32", 2), activation_type=Kind.RELU)
    ),
    "bool": Case(
        "refused",
        EVERY[:3],
        op("Equal", typed("bool", 2), typed("bool", 2)),
        op("Equal", typed("int32", 2), ints(1)),
    ),
    "uint8": Case(
        "refused",
        EVERY,
        op("Gather", typed("uint8", 4), ints(1), ints(0)),
        op("Gather", typed("bool", 4), ints(1), ints(0)),
    ),
    "int64": Case("refused", EVERY, op("Neg", typed("int64", 2))),
    "cast": Case(
        "refused",
        EVERY,
        op("Cast", typed("int32", 2), ints(30)),
        op("Cast", (2,), ints(30)),
    ),
    "nine axes": Case("refused", EVERY, op("Abs", (1,) * 9), op("Abs", (1,) * 8)),
    "invalid": Case("refused", EVERY, op("AddFusion", (2,), (3,)), op("AddFusion", (3,), (3,))),
    "activation": Case(
        "refused",
        EVERY,
        op("Activation", (2,), activation_type=Kind.SELU),
        op("Activation", (2,), activation_type=Kind.GELU),
    ),
    "clip inputs": Case(
        "wrong", WHEEL, op("Clip", (9,), floats(0), floats(0.5), min=-5.0, max=5.0)
    ),
    "clip attributes": Case("refused", EVERY[1:2], op("Clip", (9,), min=0.0, max=0.5)),
    "slopes": Case(
        "refused",
        EVERY[:2],
        op("PReLUFusion", op("Neg", (-1, 4, 4, 4)), normal(4)),
        op("PReLUFusion", op("Neg", IMAGE), normal(4)),
    ),
    "late scale": Case(
        "refused",
        WHEEL,
        op("ScaleFusion", op("Neg", ROWS), normal(4), normal(4), axis=1),
        op("ScaleFusion", op("Neg", (2, 4)), normal(4), normal(4), axis=1),
    ),
    "fused difference": Case(
        "wrong",
        EVERY,
        op("SubFusion", (9,), (9,), activation_type=Kind.RELU),
        op("AddFusion", (9,), (9,), activation_type=Kind.RELU),
    ),
    "integer quotient": Case(
        "refused",
        EVERY,
        op("DivFusion", typed("int32", 3, 2), ints(1, 2)),
        op("DivFusion", typed("int32", 2), ints(2)),
    ),
    "integer floor": Case(
        "warning",
        EVERY,
        op("FloorDiv", typed("int32", 2), ints(-2)),
        op("FloorDiv", (2,), floats(-2)),
    ),
    "base": Case("wrong", EVERY, op("ExpFusion", (2,), base=2.0), op("ExpFusion", (2,))),
    "exponents": Case(
        "refused", EVERY, op("PowFusion", (3, 2), floats(2, 3)), op("PowFusion", (3, 2), floats(2))
    ),
    "whole exponents": Case(
        "wrong",
        EVERY,
        op("PowFusion", (16,), np.tile(floats(2, -2), 8)),
        op("PowFusion", (16,), np.tile(floats(2, 3), 8)),
    ),
    "fused tanh": Case(
        "refused",
        EVERY,
        conv(IMAGE, (4, 1, 1, 4), activation_type=Kind.TANH),
        conv(IMAGE, (4, 1, 1, 4)),
    ),
    "transposed groups": Case(
        "refused", EVERY, conv(IMAGE, (4, 1, 1, 2), "Conv2dTransposeFusion", group=2)
    ),
    "transposed dilation": Case(
        "refused",
        EVERY,
        conv(IMAGE, (4, 2, 2, 1), "Conv2dTransposeFusion", group=4, dilation=(2, 2)),
        conv(IMAGE, (4, 2, 2, 1), "Conv2dTransposeFusion", group=4),
    ),
    "narrow image": Case(
        "refused",
        EVERY[:2],
        depthwise(2),
        depthwise(1),
        ((1, 1, 1, 32),),
    ),
    "resized groups": Case(
        "refused",
        WHEEL,
        conv(IMAGE, (4, 1, 1, 2), group=2),
        conv(IMAGE, (4, 1, 1, 4)),
        (IMAGE, (1, 9, 9, 4)),
    ),
    "computed bias": Case(
        "refused",
        EVERY,
        conv(IMAGE, (4, 1, 1, 4))._replace(inputs=(IMAGE, normal(4, 1, 1, 4), (4,))),
    ),
    "long rows": Case(
        "warning",
        WHEEL,
        conv((1, 1, 44098, 1), (1, 1, 256, 1), stride=(1, 2)),
        conv((1, 1, 4000, 1), (1, 1, 256, 1), stride=(1, 2)),
    ),
    "label": Case(
        "refused",
        EVERY,
        conv(op("Transpose", IMAGE, TO_NCHW), (4, 1, 1, 4)),
        conv(op("Transpose", IMAGE, ints(0, 2, 1, 3)), (4, 1, 1, 4)),
    ),
    "label of a mask": Case(
        "refused",
        EVERY,
        op("MaxPoolFusion", masked((-1, 4, 4)), **POOL),
        op("MaxPoolFusion", masked(op("Transpose", (-1, 4, 4), ints(0, 2, 1))), **POOL),
    ),
    "window in the padding": Case(
        "refused",
        EVERY,
        op("AvgPoolFusion", IMAGE, round_mode=RoundMode.CEIL, **POOL),
        op("AvgPoolFusion", IMAGE, **POOL),
    ),
    "pool padding": Case("refused", EVERY, op("MaxPoolFusion", IMAGE, pad=(51, 0, 0, 0), **POOL)),
    "vector": Case(
        "refused", EVERY, op("MatMulFusion", (2, 3), (3,)), op("MatMulFusion", (2, 3), (3, 1))
    ),
    "bias rows": Case(
        "wrong",
        EVERY,
        op("MatMulFusion", (2, 3), (3, 4), normal(2, 4)),
        op("MatMulFusion", (2, 3), (3, 4), normal(4)),
    ),
    "has_bias": Case(
        "refused",
        EVERY,
        op("FullConnection", (2, 3), normal(4, 3), normal(4)),
        op("FullConnection", (2, 3), normal(4, 3)),
    ),
    "LSTM units": Case("wrong", WHEEL, recurrent("LSTM", 1, 20), recurrent("LSTM", 2, 20)),
    "GRU units": Case("wrong", WHEEL, recurrent("GRU", 2, 20), recurrent("GRU", 1, 20)),
    "LRN window": Case(
        "wrong",
        EVERY,
        op("LRN", (1, 2, 2, 3), depth_radius=1, bias=1.0, alpha=0.1, beta=0.75),
        op("LRN", IMAGE, depth_radius=1, bias=1.0, alpha=0.1, beta=0.75),
    ),
    "softmax axis": Case(
        "refused", EVERY, op("Softmax", IMAGE, axis=(-2,)), op("Softmax", IMAGE, axis=(-1,))
    ),
    "outer maximum": Case(
        "warning",
        EVERY,
        op("ReduceFusion", NEGATIVE, ints(1), mode=ReduceMode.ReduceMax),
        op("ReduceFusion", NEGATIVE, ints(-1), mode=ReduceMode.ReduceMax),
    ),
    "spoiled input": Case(
        "wrong",
        EVERY,
        op("AddFusion", op("ReduceFusion", SHARED, mode=ReduceMode.ReduceASum), SHARED),
        op("ReduceFusion", SHARED, mode=ReduceMode.ReduceASum),
    ),
    "late axes": Case(
        "refused",
        EVERY,
        op("ReduceFusion", IMAGE, typed("int32", 1)),
        op("ReduceFusion", IMAGE, ints(1)),
    ),
    "late axis": Case(
        "refused", EVERY, op("ExpandDims", (2,), typed("int32", 1)), op("ExpandDims", (2,), ints(1))
    ),
    "five axes": Case(
        "refused",
        WHEEL,
        op("ArgMaxFusion", (2, *IMAGE), top_k=2, axis=2),
        op("ArgMaxFusion", IMAGE, top_k=1),
    ),
    "where": Case(
        "refused",
        EVERY[:2],
        op("Where", typed("bool", 2), (3, 2), (3, 2)),
        op("Where", typed("bool", 2), (2,), floats(1).reshape(())),
    ),
    "flatten": Case("refused", EVERY, op("Flatten", IMAGE, axis=-1), op("Flatten", IMAGE, axis=3)),
    "unsqueeze": Case(
        "wrong", EVERY, op("Unsqueeze", (2, 3), axis=(3, 0)), op("Unsqueeze", (2, 3), axis=(0, 3))
    ),
    "space to depth": Case(
        "refused",
        EVERY,
        op("SpaceToDepth", IMAGE, block_size=2),
        op("SpaceToDepth", IMAGE, block_size=2, format=Format.NHWC),
    ),
    "square transpose": Case(
        "wrong",
        WHEEL,
        op("Reshape", op("Transpose", op("Neg", (3, 3)), ints(1, 0)), ints(9)),
        op("Reshape", op("Transpose", op("Neg", (3, 4)), ints(1, 0)), ints(12)),
    ),
    "some tiled axes": Case("refused", WHEEL, op("TileFusion", (2, 3, 4), ints(3), dims=(2,))),
    "uneven split": Case("refused", EVERY[:3], split((5,)), split((6,))),
    "empty piece": Case("refused", EVERY, op("Shape", split((5,), size_splits=(0, 5)))),
    "slice bound": Case(
        "refused",
        EVERY,
        op("StridedSlice", (4,), ints(0), ints(9), ints(1)),
        op("StridedSlice", (4,), ints(0), ints(4), ints(1)),
    ),
    "masked reversal": Case(
        "refused",
        WHEEL,
        op("StridedSlice", (4,), ints(0), ints(0), ints(-1), begin_mask=1, end_mask=1),
    ),
    "reversed axis": Case(
        "wrong",
        EVERY,
        op("StridedSlice", (4, 4), ints(-1, 0), ints(-9, 2), ints(0, 1), ints(-1, 1)),
        op("StridedSlice", (4, 4), ints(-1), ints(-9), ints(0), ints(-1)),
    ),
    "crossed bounds": Case(
        "refused",
        WHEEL,
        op("Concat", op("StridedSlice", (4,), ints(3), ints(1), ints(0), ints(1)), floats(1)),
        op("Concat", op("StridedSlice", (4,), ints(1), ints(1), ints(0), ints(1)), floats(1)),
    ),
    "gather axis": Case(
        "refused",
        EVERY,
        op("Gather", (2, 3), ints(1), ints(-1)),
        op("Gather", (2, 3), ints(1), ints(1)),
    ),
    "no indices": Case(
        "warning",
        EVERY,
        op("Shape", op("GatherNd", (8,), HITS)),
        op("Shape", op("Gather", (8,), HITS, ints(0))),
    ),
    "one aligned pixel": Case(
        "refused", EVERY, resize(IMAGE, ints(1, 2), **ALIGNED), resize(IMAGE, ints(2, 2), **ALIGNED)
    ),
    "resized scales": Case(
        "wrong",
        EVERY,
        resize(IMAGE, floats(2, 2)),
        resize(IMAGE, floats(2, 2), method=ResizeMethod.NEAREST),
        (IMAGE, (1, 6, 6, 4)),
    ),
    "limit for all classes": Case(
        "warning",
        EVERY,
        op("Shape", suppression(classes=2)),
        op("Shape", suppression(classes=1)),
    ),
    "unread first result": Case(
        "wrong",
        EVERY[:3],
        op("Neg", split(ROWS, axis=1, used=(1,))),
        op("Neg", split((2, 4), axis=1, used=(1,))),
        ((2, 4), (3, 4)),
    ),
    "lent buffer": Case(
        "warning",
        WHEEL,
        twice(op("Reshape", ROWS, ints(0, 0))),
        twice(op("Neg", ROWS)),
        ((3, 4), (81, 4), (14, 4)),
    ),
    "shape of bools": Case(
        "refused",
        WHEEL,
        op("Abs", op("Shape", op("Less", (2,), floats(0)))),
        op("Abs", op("Shape", op("Neg", (2,)))),
    ),
    "folded sizes": Case(
        "wrong",
        WHEEL,
        op("Abs", op("AddFusion", SIZES, ints([1, 1]))),
        op("Abs", op("AddFusion", SIZES, ints(1, 1))),
    ),
}
