"""One-node graphs that cover the rules of the translation to ONNX.

As in `single_node`, an array is an input of the model and anything else is a constant.
"""

import numpy as np
from helpers.patterns import create as op
from helpers.single_node import floats, ints, normal

from ohai.graph import Format, Graph, Quantization, dtypes
from ohai.ops.attributes import ActivationType as Act
from ohai.ops.attributes import (
    CoordinateTransformMode,
    EltwiseMode,
    PaddingMode,
    PadMode,
    ReduceMode,
    ResizeMethod,
    RoundMode,
)
from ohai.ops.quantization import Dequantize, Quantize


class Weight:
    """Marks an array as a constant."""

    def __init__(self, *shape, data=None):
        self.data = normal(*shape, seed=1) if data is None else data


def one_node(operator, inputs, outputs=1):
    """The graph, and the arrays to run it on."""
    graph, values, arrays = Graph(), [], []
    for given in inputs:
        if isinstance(given, np.ndarray):
            values.append(graph.input(f"in{len(arrays)}", given.shape, given.dtype))
            arrays.append(given)
        elif isinstance(given, Weight):
            values.append(graph.constant(given.data))
        else:
            kind = np.asarray(given).dtype.kind
            values.append(graph.constant(given, {"f": "float32", "i": "int32"}.get(kind)))
    graph.outputs = list(graph.add_node(operator, values, outputs, "tested").outputs)
    return graph, arrays


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(result, wanted)


X, Y, IMAGE = normal(2, 3, 4), normal(2, 3, 4, seed=2), normal(2, 7, 6, 4)
POSITIVE, TIES = abs(X) + np.float32(0.1), np.round(normal(3, 40))
# Neighbours that single precision cannot tell apart.
LARGE = ints([[2**24 + 1, 2**24, -(2**28) - 3], [7, 2**29 + 1, 2**29 + 2]])
NEXT, TRUTH = LARGE + ints([1, 0, -1]), X > 0
STEPS, STATE = normal(5, 2, 3), normal(2, 2, 4)
GRID = Quantization.per_tensor(0.5, 3)
TWICE = {"stride": (2, 2)}

CASES = {
    **{
        f"activation {kind.name}": (
            op("Activation", activation_type=kind, alpha=0.3, max_val=2),
            [X * 3],
        )
        for kind in Act
        if kind != Act.UNKNOWN
    },
    "tanh gelu": (op("Activation", activation_type=Act.GELU, approximate=True), [X]),
    "LeakyRelu": (op("LeakyRelu", negative_slope=2.0), [X]),
    "Elu": (op("Elu", alpha=0.5), [X]),
    "crossed bounds": (op("Clip"), [X, 1.0, -1.0]),
    "slope per channel": (op("PReLUFusion"), [normal(2, 4, 4), Weight(4)]),
    "GLU": (op("GLU"), [X]),
    **{n: (op(n), [X * 3]) for n in ("Abs", "Neg", "Square", "Ceil", "Floor", "Sin", "Cos", "Erf")},
    **{n: (op(n), [POSITIVE]) for n in ("Log", "Sqrt", "Rsqrt", "Reciprocal")},
    "ties round to even": (op("Round"), [floats([0.5, 1.5, -2.5])]),
    "Log1p": (op("Log1p"), [floats([1e-9, 0.004, -0.5, 20])]),
    "ExpFusion": (op("ExpFusion", base=2.0, scale=0.5, shift=1.0), [X]),
    **{n: (op(n), [floats([1, np.inf, -np.inf, np.nan])]) for n in ("IsInf", "IsFinite")},
    "a fraction is true": (op("Cast"), [floats([0, 0.5, -2]), 30]),
    "casts truncate": (op("Cast"), [floats([1.9, -1.9]), 34]),
    "LogicalNot": (op("LogicalNot"), [floats([0, 0.5])]),
    **{n: (op(n), [TRUTH, Y > 0]) for n in ("LogicalAnd", "LogicalOr")},
    **{
        n: (op(n, activation_type=Act.RELU6), [X * 4, Y[0]])
        for n in ("AddFusion", "SubFusion", "MulFusion", "DivFusion")
    },
    **{
        n: (op(n), [X * 4, Y])
        for n in (
            *("RealDiv", "FloorDiv", "FloorMod", "Mod", "Maximum", "Minimum", "SquaredDifference"),
            *("BiasAdd", "AddN", "Less", "LessEqual", "Greater", "GreaterEqual"),
        )
    },
    "Eltwise": (op("Eltwise", mode=EltwiseMode.MAXIMUM), [X, Y]),
    "PowFusion": (op("PowFusion", scale=2.0, shift=1.0), [POSITIVE, 1.5]),
    "ScaleFusion": (op("ScaleFusion", axis=1), [X, Weight(3), Weight(3)]),
    **{
        mode.name: (op("ReduceFusion", mode=mode), [TRUTH if "All" in mode.name else X, [0, -1]])
        for mode in ReduceMode
    },
    "reduce to the end": (op("ReduceFusion", reduce_to_end=True, coeff=2.0), [X, [1]]),
    "All": (op("All", keep_dims=1), [TRUTH, [2]]),
    "CumSum": (op("CumSum", exclusive=True, reverse=True), [X, 1]),
    "Det": (op("ohai.Det"), [normal(2, 4, 4)]),
    "Softmax": (op("Softmax", axis=(1,)), [X]),
    "LogSoftmax": (op("LogSoftmax", axis=-1), [X]),
    "first of equal maxima": (op("ArgMaxFusion", axis=1), [TIES], 2),
    "first of equal minima": (op("ArgMinFusion", axis=0, top_k=1, keep_dims=True), [TIES]),
    "ranked minima": (op("ArgMinFusion", axis=1, top_k=5), [TIES], 2),
    "ranked maxima": (op("TopKFusion", axis=-1), [TIES, 9], 2),
    "Reshape": (op("Reshape"), [X, [0, -1]]),
    "to a scalar": (op("Squeeze"), [normal(1, 1)]),
    "Flatten": (op("Flatten", axis=2), [IMAGE]),
    "ExpandDims": (op("ExpandDims"), [IMAGE, -2]),
    "Dropout": (op("Dropout"), [X], 2),
    "Transpose": (op("Transpose"), [IMAGE, [2, 0, 3, 1]]),
    "FormatTranspose": (op("FormatTranspose", dst_format=Format.NCHW), [IMAGE]),
    "DepthToSpace": (op("DepthToSpace", block_size=2, mode="CRD"), [normal(1, 2, 3, 8)]),
    "SpaceToDepth": (op("SpaceToDepth", block_size=2), [normal(1, 4, 6, 3)]),
    "integer depth": (op("DepthToSpace", block_size=2), [normal(1, 2, 3, 8, dtype="int8")]),
    "SpaceToBatchND": (op("SpaceToBatchND"), [IMAGE, [2, 3], [[1, 0], [2, 1]]]),
    "BatchToSpaceND": (op("BatchToSpaceND"), [normal(6, 2, 2, 3), [2, 3], [[1, 0], [0, 2]]]),
    "Concat": (op("Concat", axis=-1), [X, Y, X]),
    "Stack": (op("Stack", axis=-1), [X, Y]),
    **{
        f"pad {mode.name}": (op("PadFusion", padding_mode=mode), [X, [0, 0, 1, 2, 2, 0], 1.5])
        for mode in (PaddingMode.CONSTANT, PaddingMode.REFLECT, PaddingMode.SYMMETRIC)
    },
    "TileFusion": (op("TileFusion", dims=(2,)), [X, [3]]),
    "BroadcastTo": (op("BroadcastTo"), [normal(3, 1), [2, -1, 4]]),
    "SliceFusion": (op("SliceFusion"), [X, [0, 1, 1], [-1, 2, -1]]),
    "backwards": (op("StridedSlice", end_mask=2, shrink_axis_mask=1), [X, [1, 2], [2, 0], [1, -1]]),
    "slice on axes": (op("StridedSlice"), [IMAGE, [1], [99], [2], [2]]),
    "Split": (op("Split", axis=2, size_splits=(1, -1)), [X], 2),
    "Unstack": (op("Unstack", axis=1), [X], 3),
    "ReverseV2": (op("ReverseV2", axis=(0, 2)), [X]),
    "constant indices": (op("Gather"), [X, [[2, -1]], 1]),
    "computed indices": (op("Gather"), [X, ints([[0, 2], [-3, -1]]), 1]),
    "GatherD": (op("GatherD"), [X, 2, [[[0, -1], [3, 1]]]]),
    "GatherNd": (op("GatherNd"), [X, [[1, -1], [0, 2]]]),
    "computed coordinates": (op("GatherNd"), [X, ints([[1, -1], [0, 2]])]),
    **{
        n: (op(n), [X, [[1, 0], [0, -1]], normal(2, 4)])
        for n in ("ScatterNdUpdate", "TensorScatterAdd")
    },
    "ScatterNd": (op("ScatterNd"), [[[2], [0]], normal(2, 4), [3, 4]]),
    "Where": (op("Where"), [TRUTH[0], X, 2.0]),
    "Select": (op("Select"), [np.array([True]), X, Y]),
    "MaskedFill": (op("MaskedFill"), [X, TRUTH[0], -1.0]),
    "Triu": (op("Triu"), [X, 1]),
    "Tril": (op("Tril"), [X]),
    "Shape": (op("Shape"), [X]),
    "OnesLike": (op("OnesLike"), [X]),
    "Fill": (op("Fill"), [floats([2]), [2, 3]]),
    "FillV2": (op("FillV2"), [[2, 3], floats(2)]),
    "wrapping one-hot": (op("OneHot", axis=1), [ints([[0, -1], [3, 1]]), 3, [0.5, 2.0]]),
    "plain one-hot": (op("OneHot", axis=-1), [ints([0, -1, 2]), 3, 1.0, 0.0]),
    "grouped convolution": (
        op(
            "Conv2DFusion",
            group=2,
            pad_list=(1, 0, 2, 1),
            dilation=(2, 1),
            activation_type=Act.RELU,
        ),
        [IMAGE, Weight(6, 3, 2, 2), Weight(6)],
    ),
    "same convolution": (
        op("Conv2DFusion", pad_mode=PadMode.SAME, **TWICE),
        [IMAGE, Weight(3, 3, 3, 4)],
    ),
    "computed filter": (op("Conv2DFusion"), [IMAGE, normal(3, 2, 2, 4)]),
    "transposed convolution": (
        op("Conv2dTransposeFusion", pad_list=(1, 0, 0, 1), output_paddings=(1, 0), **TWICE),
        [IMAGE, Weight(4, 3, 3, 5), Weight(5)],
    ),
    "same transposed convolution": (
        op("Conv2dTransposeFusion", pad_mode=PadMode.SAME, group=4, **TWICE),
        [IMAGE, Weight(4, 3, 3, 1)],
    ),
    **{
        f"{name} {form}": (op(name, kernel_size=(3, 3), strides=(2, 2), **attributes), [IMAGE])
        for name in ("MaxPoolFusion", "AvgPoolFusion")
        for form, attributes in {
            "same": {"pad_mode": PadMode.SAME},
            "rounded up": {"round_mode": RoundMode.CEIL, "pad": (1, 1, 0, 0)},
            "global": {"global_": True},
        }.items()
    },
    "batched product": (
        op("MatMulFusion", transpose_a=True),
        [X, normal(3, 5), Weight(1, 1, 1, 5)],
    ),
    "row by matrix": (op("MatMulFusion", transpose_b=True), [normal(4), Weight(2, 4)]),
    "matrix by column": (op("MatMulFusion"), [X, Weight(4)]),
    "FullConnection": (op("FullConnection"), [X, Weight(5, 6), Weight(5)]),
    "dense from an axis": (op("FullConnection", use_axis=True, axis=1), [X, Weight(5, 12)]),
    "BatchNorm": (op("BatchNorm", epsilon=0.1), [X, Weight(4), Weight(data=POSITIVE[0, 0])]),
    "FusedBatchNorm": (op("FusedBatchNorm"), [X, *[Weight(4)] * 3, Weight(data=POSITIVE[0, 0])]),
    "layer norm": (
        op("LayerNormFusion", begin_norm_axis=-1, begin_params_axis=-1),
        [X, Weight(4), Weight(4)],
    ),
    "layer statistics": (
        op("LayerNormFusion", begin_norm_axis=1, begin_params_axis=2),
        [X, Weight(4), Weight(4)],
        3,
    ),
    "InstanceNorm": (op("InstanceNorm", epsilon=1e-5), [IMAGE, Weight(4), Weight(4)]),
    "GroupNormFusion": (
        op("GroupNormFusion", num_groups=2),
        [normal(2, 4, 5), Weight(4), Weight(4)],
    ),
    "L2NormalizeFusion": (op("L2NormalizeFusion", axis=(-1,)), [X]),
    "LpNormalization": (op("LpNormalization", axis=1, p=3), [X]),
    "LRN": (op("LRN", depth_radius=1, bias=1.0, alpha=0.2, beta=0.75), [IMAGE]),
    "LRN with a fractional bias": (
        op("LRN", depth_radius=3, bias=1.5, alpha=0.1, beta=0.6),
        [IMAGE],
    ),
    "LSTM": (
        op("LSTM", bidirectional=True),
        [STEPS, Weight(2, 16, 3), Weight(2, 16, 4), Weight(2, 32), STATE, STATE],
        3,
    ),
    "flat LSTM": (op("LSTM", bidirectional=True), [STEPS, STATE, STATE, Weight(288, 1, 1)], 3),
    "GRU": (op("GRU"), [STEPS, Weight(1, 12, 3), Weight(1, 12, 4), Weight(1, 24), STATE[:1]], 2),
    "CustomGRU": (
        op("CustomGRU"),
        [STEPS, Weight(12, 3), Weight(12, 4), Weight(12), Weight(12), STATE[0]],
    ),
    **{
        f"resize {method.name} {mode.name} {size}": (
            op("Resize", method=method, coordinate_transform_mode=mode, cubic_coeff=-0.75),
            [IMAGE, size],
        )
        for method in (ResizeMethod.LINEAR, ResizeMethod.NEAREST, ResizeMethod.CUBIC)
        for mode in CoordinateTransformMode
        for size in ([2.0, 2.0], [3, 10])
    },
    "ties quantise away from zero": (
        Quantize(quantization=GRID),
        [floats([-0.25, -2.75, 0.1, 99])],
    ),
    "Dequantize": (Dequantize(quantization=GRID), [normal(9, dtype="int8")]),
    "int8 to uint8": (
        op("QuantDTypeCast", dst_t=dtypes.to_id(dtypes.UINT8)),
        [normal(9, dtype="int8")],
    ),
    **{
        f"large {n}": (op(n), [LARGE, NEXT])
        for n in (
            *("AddFusion", "SubFusion", "Maximum", "Minimum", "SquaredDifference"),
            *("Equal", "NotEqual", "Less", "GreaterEqual", "Concat"),
        )
    },
    **{
        f"large {n}": (op(n), [LARGE, 3])
        for n in ("MulFusion", "DivFusion", "FloorDiv", "FloorMod", "Mod")
    },
    **{f"large {n}": (op(n), [LARGE]) for n in ("Abs", "Neg", "Triu", "Transpose")},
    **{
        f"large {mode.name}": (op("ReduceFusion", mode=mode), [LARGE, [1]])
        for mode in (ReduceMode.ReduceSum, ReduceMode.ReduceMax)
    },
    "large relu": (op("Activation", activation_type=Act.RELU), [LARGE]),
    "large ArgMaxFusion": (op("ArgMaxFusion", axis=1), [LARGE]),
    "large CumSum": (op("CumSum"), [LARGE, 1]),
    "large Where": (op("Where"), [LARGE > 9, LARGE, NEXT]),
    "large Gather": (op("Gather"), [LARGE, ints([2, 0, -3]), 1]),
    "large padding": (op("PadFusion"), [LARGE, [0, 1, 1, 0], 2**24 + 1]),
}
