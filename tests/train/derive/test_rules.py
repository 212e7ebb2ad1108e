"""Every gradient rule, through a training file and a step, against central differences."""

import numpy as np
from helpers.gradients import assert_same_gradient, double, slope
from helpers.single_node import floats, ints, normal, table

from ohai.format.reader import read_model
from ohai.graph import Format, Graph
from ohai.graph.evaluation import evaluate
from ohai.normalize.layouts import resolve_layouts
from ohai.ops import activation, arithmetic, layout, normalization, selection, slicing, unary
from ohai.ops.attributes import (
    ActivationType,
    CoordinateTransformMode,
    EltwiseMode,
    PaddingMode,
    PadMode,
    ReduceMode,
    ResizeMethod,
    RoundMode,
)
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.determinant import Det
from ohai.ops.dropout import Dropout
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.ops.image import Resize
from ohai.ops.indexing import Gather, ReverseSequence
from ohai.ops.joining import Concat, Stack
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.reshaping import Flatten, Reshape, Squeeze
from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.train import Trainer, make_trainable

RELU, RELU6 = ActivationType.RELU, ActivationType.RELU6
X = normal(2, 3, 4)
WIDE = X * 4
POSITIVE = abs(X) + 0.3
OTHER = normal(3, 1, seed=1)
IMAGE = normal(2, 5, 4, 4)
MASK = normal(3, 4, dtype="bool")
SCALE, OFFSET, VARIANCE = normal(4), normal(4, seed=1), POSITIVE[0, 0]


def fixed(array):
    """A constant that is not trained. Float arrays are trained; lists and integers are not."""
    return Graph.constant(array)


def activated(name, **attributes):
    return activation.Activation(activation_type=ActivationType[name], **attributes), [WIDE]


PLAIN_ACTIVATIONS = [
    "RELU",
    "RELU6",
    "RELU1",
    "SIGMOID",
    "TANH",
    "HSWISH",
    "HSIGMOID",
    "GELU",
    "SWISH",
    "SOFTPLUS",
]
REDUCTIONS = set(ReduceMode) - {ReduceMode.ReduceProd, ReduceMode.ReduceAll}
PADDED = {"kernel_size": (3, 3), "strides": (2, 2), "pad": (1, 1, 1, 1)}
POOLS = {
    "valid": {"kernel_size": (2, 2), "strides": (2, 2)},
    "same": {"kernel_size": (3, 2), "strides": (2, 1), "pad_mode": PadMode.SAME},
    "padded": PADDED,
    "rounded up": {"kernel_size": (2, 3), "strides": (2, 2), "round_mode": RoundMode.CEIL},
    "global": {"global_": True},
    "with a ReLU": PADDED | {"activation_type": RELU},
}

CASES = {
    **{name: activated(name) for name in PLAIN_ACTIVATIONS},
    "tanh GELU": activated("GELU", approximate=True),
    "LEAKY_RELU": activated("LEAKY_RELU", alpha=0.1),
    "ELU": activated("ELU", alpha=0.6),
    "HARD_TANH": activated("HARD_TANH", min_val=-1.0, max_val=2.0),
    "LeakyRelu": (activation.LeakyRelu(negative_slope=0.3), [X]),
    "Elu": (activation.Elu(alpha=2.0), [X]),
    "Clip": (activation.Clip(), [X, fixed(floats(-0.5)), fixed(floats(1))]),
    "PReLU": (activation.PReLUFusion(), [IMAGE, SCALE]),
    "PReLU, one slope": (activation.PReLUFusion(), [X, floats([0.2])]),
    "GLU": (activation.GLU(), [X]),
    "Dropout": (Dropout(keep_prob=1.0), [X]),
    "Cast": (unary.Cast(), [X, [43]]),
    **{
        cls.__name__: (cls(), [X])
        for cls in (unary.Abs, unary.Neg, unary.Square, unary.Sin, unary.Cos, unary.Erf)
    },
    **{
        cls.__name__: (cls(), [POSITIVE])
        for cls in (unary.Sqrt, unary.Rsqrt, unary.Reciprocal, unary.Log, unary.Log1p)
    },
    "Exp": (unary.ExpFusion(base=2.0, scale=0.5, shift=1.0), [X]),
    **{
        cls.__name__: (cls(), [X, OTHER])
        for cls in (
            arithmetic.AddFusion,
            arithmetic.SubFusion,
            arithmetic.MulFusion,
            arithmetic.DivFusion,
            arithmetic.RealDiv,
            arithmetic.Maximum,
            arithmetic.Minimum,
            arithmetic.SquaredDifference,
        )
    },
    **{
        f"Eltwise {mode.name}": (arithmetic.Eltwise(mode=mode), [X, X[::-1]])
        for mode in list(EltwiseMode)[:3]
    },
    "Add with a ReLU": (arithmetic.AddFusion(activation_type=RELU), [X, OTHER]),
    "Mul with a ReLU6": (arithmetic.MulFusion(activation_type=RELU6), [WIDE, SCALE * 4]),
    "Div with a ReLU": (arithmetic.DivFusion(activation_type=RELU), [X, OTHER]),
    "Mul by a scalar": (arithmetic.MulFusion(), [X, floats(0.7)]),
    "AddN": (arithmetic.AddN(), [X, X * 2, OTHER]),
    "BiasAdd": (arithmetic.BiasAdd(), [IMAGE, SCALE]),
    "Pow": (arithmetic.PowFusion(scale=2.0, shift=0.5), [POSITIVE, fixed(floats([1.5]))]),
    "Pow of negatives": (arithmetic.PowFusion(), [X, [3]]),
    "Scale": (arithmetic.ScaleFusion(axis=1), [X, normal(3), normal(3, seed=1)]),
    "Where": (selection.Where(), [MASK, X, OTHER]),
    "Select": (selection.Select(), [MASK, X[0], X[1]]),
    "MaskedFill": (selection.MaskedFill(), [X, MASK, fixed(floats(2))]),
    "Tril": (selection.Tril(), [X, [1]]),
    "CumSum": (CumSum(exclusive=True), [X, [1]]),
    "Det": (Det(), [normal(2, 4, 4)]),
    "Det of one number": (Det(), [normal(2, 1, 1)]),
    "Det of a singular matrix": (Det(), [floats([[1, 2], [2, 4]])]),
    **{mode.name: (ReduceFusion(mode=mode), [X, [0, -1]]) for mode in sorted(REDUCTIONS)},
    "mean of all": (ReduceFusion(keep_dims=True), [X]),
    "scaled sum": (
        ReduceFusion(mode=ReduceMode.ReduceSum, reduce_to_end=True, coeff=0.5),
        [X, [1]],
    ),
    "Softmax": (Softmax(axis=(1,)), [X]),
    "LogSoftmax": (LogSoftmax(axis=-1), [X]),
    "MatMul with a bias and a ReLU": (
        MatMulFusion(activation_type=RELU),
        [X, normal(4, 5), normal(5)],
    ),
    "MatMul, b transposed": (MatMulFusion(transpose_b=True), [X, normal(5, 4)]),
    "MatMul, a transposed": (MatMulFusion(transpose_a=True), [X, normal(3, 5)]),
    "MatMul, both transposed": (
        MatMulFusion(transpose_a=True, transpose_b=True),
        [X, normal(2, 5, 3)],
    ),
    "MatMul, broadcast": (MatMulFusion(), [normal(2, 1, 3, 2), normal(3, 2, 4), OTHER]),
    "MatMul of a vector": (MatMulFusion(), [normal(3), X]),
    "MatMul by a vector": (MatMulFusion(), [X, SCALE]),
    "FullConnection": (FullConnection(use_axis=True, axis=1), [X, normal(5, 12), normal(5)]),
    "convolution with a ReLU6": (
        Conv2DFusion(stride=(2, 2), pad_mode=PadMode.SAME, activation_type=RELU6),
        [IMAGE, normal(3, 3, 3, 4), normal(3)],
    ),
    "depthwise, dilated": (
        Conv2DFusion(group=4, dilation=(2, 1), pad_list=(2, 1, 0, 1)),
        [IMAGE, normal(4, 3, 2, 1)],
    ),
    "grouped, with rows left over": (
        Conv2DFusion(group=2, stride=(3, 3)),
        [IMAGE, normal(2, 1, 2, 2)],
    ),
    "transposed convolution": (
        Conv2dTransposeFusion(stride=(2, 2), pad_mode=PadMode.SAME),
        [normal(1, 3, 2, 2), normal(2, 3, 3, 3), normal(3)],
    ),
    "transposed, with output padding": (
        Conv2dTransposeFusion(
            stride=(2, 3), pad_list=(1, 1, 0, 0), output_paddings=(1, 2), group=2
        ),
        [normal(1, 3, 2, 2), normal(2, 3, 2, 1), normal(2)],
    ),
    **{
        f"{cls.__name__}, {name}": (cls(**attributes), [IMAGE[..., :2]])
        for name, attributes in POOLS.items()
        for cls in (MaxPoolFusion, AvgPoolFusion)
    },
    "frozen batch norm": (
        normalization.FusedBatchNorm(),
        [IMAGE, SCALE, OFFSET, fixed(OFFSET), fixed(VARIANCE)],
    ),
    "Caffe's batch norm": (
        normalization.BatchNorm(epsilon=0.1),
        [X, fixed(OFFSET), fixed(VARIANCE)],
    ),
    "layer norm": (
        normalization.LayerNormFusion(begin_norm_axis=1, begin_params_axis=-1, epsilon=0.1),
        [X, SCALE, OFFSET],
    ),
    "bare layer norm": (normalization.LayerNormFusion(begin_norm_axis=2, begin_params_axis=2), [X]),
    "instance norm": (normalization.InstanceNorm(epsilon=0.1), [IMAGE, SCALE, OFFSET]),
    "group norm": (normalization.GroupNormFusion(num_groups=2), [IMAGE, SCALE, OFFSET]),
    "group norm, NCHW": (
        normalization.GroupNormFusion(num_groups=2),
        [Graph.constant(normal(2, 4, 3, 2), name="w0").replace(format=Format.NCHW), SCALE, OFFSET],
    ),
    "L2 norm with a ReLU": (normalization.L2NormalizeFusion(axis=(-1,), activation_type=RELU), [X]),
    "Reshape": (Reshape(), [X, [0, -1]]),
    "Flatten": (Flatten(), [X]),
    "Squeeze": (Squeeze(), [OTHER]),
    "Transpose": (layout.Transpose(), [X, [1, 2, 0]]),
    "DepthToSpace": (layout.DepthToSpace(block_size=2, mode="CRD"), [normal(1, 2, 3, 8)]),
    "SpaceToDepth": (layout.SpaceToDepth(block_size=2), [normal(1, 2, 4, 3)]),
    "SpaceToBatch": (layout.SpaceToBatchND(), [normal(1, 3, 4, 2), [2, 2], [[1, 0], [0, 2]]]),
    "BatchToSpace": (layout.BatchToSpace(), [normal(4, 2, 3, 1), [2, 2], [[1, 0], [0, 2]]]),
    "Concat": (Concat(axis=-2), [X, normal(2, 1, 4), normal(2, 2, 4)]),
    "Stack": (Stack(axis=-1), [X, -X]),
    "Split": (slicing.Split(output_num=3, size_splits=(1, 1, 2), axis=2), [X]),
    "Unstack": (slicing.Unstack(axis=1), [X]),
    "Slice": (slicing.SliceFusion(), [X, [1, 0, 1], [1, -1, 2]]),
    "strided slice": (
        slicing.StridedSlice(shrink_axis_mask=1),
        [X, [1, 0, 3], [2, 3, 0], [1, 2, -2]],
    ),
    "ONNX slice": (slicing.StridedSlice(), [X, [1], [9], [2], [2]]),
    "ReverseSequence": (ReverseSequence(seq_dim=2), [X, [3, 0]]),
    "Crop": (slicing.Crop(axis=1, offsets=(1,)), [X, fixed(X[:, 1:, 2:])]),
    "Reverse": (slicing.ReverseV2(axis=(0, 2)), [X]),
    **{
        f"Pad {mode.name}": (
            PadFusion(padding_mode=mode, constant_value=2.0),
            [X, [0, 0, 2, 1, 0, 3]],
        )
        for mode in list(PaddingMode)[:3]
    },
    **{
        f"Resize {method.name}": (
            Resize(
                method=method,
                coordinate_transform_mode=CoordinateTransformMode.HALF_PIXEL,
                cubic_coeff=-0.75,
            ),
            [normal(2, 3, 4, 2), [7, 3]],
        )
        for method in list(ResizeMethod)[1:]
    },
    "Resize by scales": (Resize(), [normal(1, 2, 2, 2), fixed(floats([2, 2]))]),
    "BroadcastTo": (BroadcastTo(), [OTHER, [2, 3, 4]]),
    "Tile": (TileFusion(), [X, [2, 1, 3]]),
    "Gather, repeated and negative": (Gather(), [X[0], ints([[2, -1], [0, 2]]), [0]]),
    "Gather along an inner axis": (Gather(), [X, ints([2, 2, 0]), [1]]),
    "Gather of one index": (Gather(), [X, ints(-1), [2]]),
}
OUTPUT_COUNTS = {slicing.Split: 3, slicing.Unstack: 3}


def as_constant(position, given):
    if isinstance(given, list):
        return Graph.constant(given, "int32")
    if isinstance(given, np.ndarray):
        return Graph.constant(given, name=f"w{position}" if given.dtype.kind == "f" else "")
    return given


@table(("op", "inputs"), CASES)
def test_rule(op, inputs):
    graph = Graph()
    values = [as_constant(*entry) for entry in enumerate(inputs)]
    node = graph.add_node(op, values, OUTPUT_COUNTS.get(type(op), 1))
    graph.outputs = [node.outputs[-1]]
    trained = [value.name for value in values if value.name]
    # After a first step, the momentum's state is the gradient itself.
    trainer = Trainer(
        make_trainable(
            graph, loss="mse", optimizer="momentum", trainable=trained, freeze_batch_norm=True
        ),
        threads=1,
    )
    target = normal(*trainer.inputs[0].shape, seed=5)
    trainer.step(target)
    state = trainer.export_bytes(inference_only=False)
    gradients = {value.name: value.data for value in read_model(state).graph.values()}

    (node,) = resolve_layouts([node])
    for position, value in enumerate(values):

        def loss(x, position=position):
            arrays = [x if i == position else double(v.data) for i, v in enumerate(values)]
            y = x if isinstance(op, unary.Cast) else evaluate(node, arrays)[-1]
            return np.mean((y - target) ** 2)

        if value.name:
            assert_same_gradient(gradients[f"moments.{value.name}"], slope(loss, value.data))


def model_of(op, inputs, shape):
    """The operator, on an input that a trained scalar multiplies."""
    graph = Graph()
    gain = Graph.constant(floats([1]), name="gain")
    x = graph.add(arithmetic.MulFusion(), graph.input("x", shape), gain)
    others = [as_constant(*entry) for entry in enumerate(inputs)][1:]
    others = [
        x if isinstance(given, str) else v for given, v in zip(inputs[1:], others, strict=True)
    ]
    graph.outputs = [graph.add_node(op, [x, *others], OUTPUT_COUNTS.get(type(op), 1)).outputs[-1]]
    return graph


ANOTHER_SIZE = {
    name: (*CASES[name], shape)
    for shape, names in {
        (3, 5, 4): [
            *("GLU", "ReduceMean", "mean of all", "ReduceMax", "layer norm", "bare layer norm"),
            *("MatMul with a bias and a ReLU", "MatMul by a vector", "Reshape", "Flatten"),
            *("Transpose", "Split", "Slice", "strided slice", "ONNX slice", "Reverse", "Tile"),
            *("Pad CONSTANT", "Pad REFLECT", "Gather along an inner axis", "Gather of one index"),
        ],
        (5, 3, 4): ["AddFusion", "Scale", "FullConnection", "Unstack", "MatMul, a transposed"],
        (3, 6, 7, 4): [
            *("convolution with a ReLU6", "depthwise, dilated", "grouped, with rows left over"),
            *("PReLU", "instance norm", "group norm", "frozen batch norm"),
        ],
        (3, 6, 7, 2): [
            *(name for name in CASES if "Pool" in name or "Resize" in name),
            *("transposed convolution", "transposed, with output padding"),
        ],
        (3, 4, 4): ["Det"],
        (2, 4, 6, 8): ["DepthToSpace", "SpaceToDepth"],
        (2, 5, 2, 3): ["SpaceToBatch"],
    }.items()
    for name in names
} | {
    "Concat with itself": (Concat(axis=1), [X, "x"], (3, 5, 4)),
    "product with itself": (MatMulFusion(transpose_b=True), [X[:1], "x"], (3, 5, 2)),
    "the last but one": (slicing.StridedSlice(), [X, [-2], [-1], [1], [1]], (3, 6, 4)),
    "ellipsis and new axis": (
        slicing.StridedSlice(ellipsis_mask=1, new_axis_mask=2, begin_mask=4, end_mask=4),
        [X, [0, 0, 0], [0, 0, 0], [1, 1, -3]],
        (3, 5, 8),
    ),
}


@table(("op", "inputs", "shape"), ANOTHER_SIZE)
def test_rule_at_another_size(op, inputs, shape):
    options = {"loss": "mse", "optimizer": "momentum", "freeze_batch_norm": True}
    graph = model_of(op, inputs, inputs[0].shape)
    trainer = Trainer(make_trainable(graph, trainable="gain", **options), threads=1)
    x, node = normal(*shape, seed=3), resolve_layouts(graph.nodes)[-1]

    def result(gain):
        return evaluate(
            node, [x * gain if v.data is None else double(v.data) for v in node.inputs]
        )[-1]

    target = normal(*result(np.ones(1)).shape, seed=5)
    trainer.step(x, target)
    (actual,) = (data for name, data, _ in trainer.weights if name == "moments.gain")
    expected = slope(lambda gain: np.mean((result(gain) - target) ** 2), np.ones(1))
    np.testing.assert_allclose(actual, expected, 1e-3, 1e-5)
