"""A model of one node for each form of each TensorFlow Lite operator."""

from typing import NamedTuple

import numpy as np
import pytest
from flatbuffers import flexbuffers
from helpers.tflite_sources import Net, options, type_code

RANDOM = np.random.default_rng(0)
SAME, VALID = 0, 1


class Fed(NamedTuple):
    """An input of the model. Every other operand is a constant."""

    array: np.ndarray


def floats(*shape):
    return RANDOM.normal(0, 2, shape).astype(np.float32)


def x(*shape):
    return Fed(floats(*shape))


def positive(*shape):
    return Fed(np.abs(floats(*shape)) + np.float32(0.1))


def ints(values, dtype=np.int32):
    return Fed(np.array(values, dtype))


def bools(*shape):
    return Fed(RANDOM.random(shape) < 0.5)


def case(kind, *operands, out="float32", note="", **settings):
    table = settings.pop("table", None)
    made = settings.pop("custom", None) or (table and options(table, **settings))
    return pytest.param(kind, operands, made, out, id=f"{kind} {note}".strip())


def window(table, stride=(1, 1), **fields):
    return {"table": table, "strideH": stride[0], "strideW": stride[1], **fields}


def pool(kind, size, stride, padding, activation=0):
    settings = window("Pool2D", stride, filterHeight=size[0], filterWidth=size[1], padding=padding)
    return case(kind, x(2, 7, 8, 3), fusedActivationFunction=activation, **settings)


def deconv(target, kernel, stride, padding, fed=False, **fields):
    operands = ints(target) if fed else target, floats(4, *kernel, 3), x(1, 3, 4, 3), floats(4)
    settings = window("TransposeConv", stride, padding=padding, **fields)
    return case("TRANSPOSE_CONV", *operands, **settings)


def resizes():
    for kind, table in ("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"):
        for flags in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
            for plane in [10, 14], [3, 11], ints([1, 9]):
                yield case(f"RESIZE_{kind}", x(2, 5, 7, 3), plane, table=f"Resize{table}", **flags)


def sliced(begin, end, steps, note, **masks):
    return case(
        "STRIDED_SLICE", x(4, 5, 6), begin, end, steps, note=note, table="StridedSlice", **masks
    )


def detection(**settings):
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    limits = {"nms_iou_threshold": 0.5, "nms_score_threshold": 0.1, "max_detections": 4}
    stored = flexbuffers.Dumps(
        {**scales, **limits, "max_classes_per_detection": 1, "num_classes": 3, **settings}
    )
    operands = x(1, 30, 4), positive(1, 30, 4), np.abs(floats(30, 4))
    return case("TFLite_Detection_PostProcess", *operands, out=["float32"] * 4, custom=stored)


F = np.float32
CASES = [
    *(
        case(kind, x(2, 9))
        for kind in (
            *("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOGISTIC", "NEG", "RELU"),
            *("LOG_SOFTMAX", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SIGN", "SIN", "SQUARE"),
            *("TANH", "ZEROS_LIKE"),
        )
    ),
    *(case(kind, positive(2, 9)) for kind in ("LOG", "RSQRT", "SQRT")),
    case("ROUND", Fed(F([0.5, 1.5, -2.5, 2.4]))),
    case("LOGICAL_NOT", bools(5), out="bool"),
    case("CAST", x(7), out="int32"),
    case("CAST", x(7), out="bool"),
    case("CAST", ints([0, 200], np.uint8)),
    case("CAST", ints([3, -4], np.int64), out="int32"),
    *(case("GELU", x(9), table="Gelu", approximate=flag) for flag in (False, True)),
    case("LEAKY_RELU", x(9), table="LeakyRelu", alpha=0.3),
    *(case("PRELU", x(2, 3, 4, 5), floats(*s)) for s in [(1, 1, 5), (5,), (3, 4, 5), (1,)]),
    case("PRELU", x(2, 5), floats(5)),
    case("SOFTMAX", x(2, 3, 5), table="Softmax", beta=0.7),
    *(
        case(kind, x(2, 1, 4), x(3, 1), table=kind.title(), fusedActivationFunction=activation)
        for kind in ("ADD", "SUB", "MUL", "DIV")
        for activation in range(4)
    ),
    case("SUB", floats(3), x(2, 3), note="from a constant"),
    *(
        case(kind, x(2, 4), x(4))
        for kind in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    ),
    *(
        case(kind, ints([7, -7, 7, -7, 6]), ints([2, 2, -2, -2, 3]), out="int32", note="int32")
        for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE", "MUL")
    ),
    case("ADD", ints([-5, 4]), [1, 1], out="int32", table="Add", fusedActivationFunction=1),
    case("POW", positive(2, 3), x(3)),
    case("ADD_N", x(2, 3), x(2, 3), x(2, 3)),
    *(
        case(kind, ints([[1, 2, 3]]), ints([[2], [1]]), out="bool")
        for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    ),
    *(
        case(kind, bools(9), bools(9), out="bool", note="bool")
        for kind in ("EQUAL", "NOT_EQUAL", "LOGICAL_AND", "LOGICAL_OR")
    ),
    *(
        case("CONV_2D", x(2, 7, 8, 4), floats(6, 3, 2, depth), floats(6), **window("Conv2D", **s))
        for depth, s in [
            (4, {"padding": SAME, "fusedActivationFunction": 3}),
            (4, {"padding": SAME, "stride": (2, 3), "fusedActivationFunction": 2}),
            (4, {"padding": SAME, "dilationHFactor": 2, "dilationWFactor": 3}),
            (2, {"padding": VALID, "stride": (1, 2)}),
        ]
    ),
    case("CONV_2D", x(1, 5, 5, 2), x(3, 2, 2, 2), x(3), note="fed", **window("Conv2D")),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            *(x(2, 7, 8, 3), floats(1, 3, 2, 3 * n), floats(3 * n)),
            **window("DepthwiseConv2D", (2, 1), depthMultiplier=n, dilationWFactor=n),
        )
        for n in (1, 2)
    ),
    deconv([1, 6, 8, 4], (3, 4), (2, 2), SAME, fusedActivationFunction=1),
    deconv([1, 5, 10, 4], (3, 5), (2, 3), SAME),
    deconv([1, 9, 12, 4], (1, 2), (3, 3), SAME),
    deconv([1, 8, 6, 4], (3, 3), (2, 1), VALID),
    deconv([1, 5, 8, 4], (3, 4), (2, 2), SAME, fed=True),
    deconv([1, 8, 9, 4], (3, 3), (2, 2), VALID, fed=True),
    *(
        pool(kind, *settings)
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for settings in [((3, 2), (2, 3), SAME), ((2, 3), (1, 1), SAME, 3), ((7, 3), (1, 2), VALID)]
    ),
    case("FULLY_CONNECTED", x(3, 4), floats(5, 4), floats(5), table="FullyConnected"),
    case("FULLY_CONNECTED", x(2, 3, 4), floats(5, 6), None, table="FullyConnected"),
    case(
        "FULLY_CONNECTED",
        *(x(2, 3, 4), floats(5, 4), floats(5)),
        table="FullyConnected",
        keepNumDims=True,
        fusedActivationFunction=1,
    ),
    case("BATCH_MATMUL", x(2, 1, 3, 4), x(5, 4, 2), table="BatchMatMul"),
    case("BATCH_MATMUL", x(2, 4, 3), floats(5, 4), table="BatchMatMul", adjX=True, adjY=True),
    case("L2_NORMALIZATION", Fed(floats(3, 5) * F([[1], [1e-5], [0]])), table="L2Norm"),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        x(1, 2, 3, 7),
        table="LocalResponseNormalization",
        radius=2,
        bias=1.5,
        alpha=0.3,
        beta=0.75,
    ),
    *(
        case(kind, x(2, 3, 4, 2), axes, table="Reducer", keepDims=keep)
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
        for axes, keep in [([1, 2], False), ([-1, 0, 3], True)]
    ),
    *(
        case(kind, bools(9, 2), [1], out="bool", table="Reducer")
        for kind in ("REDUCE_ALL", "REDUCE_ANY")
    ),
    case("CUMSUM", x(2, 5), -1, table="Cumsum", exclusive=True, reverse=True),
    case("ARG_MAX", x(2, 5, 3), 1, out="int64", table="ArgMax", outputType=type_code("int64")),
    case("ARG_MIN", x(2, 5), [-1], out="int32", table="ArgMin", outputType=type_code("int32")),
    case("TOPK_V2", x(2, 9), 3, out=["float32", "int32"]),
    case("SELECT", bools(3), x(3, 2), x(3, 2)),
    case("SELECT_V2", bools(2), x(3, 1), F(7)),
    case("WHERE", bools(4, 5), out="int64"),
    case("UNIQUE", ints([4, 1, 4, 0, 1]), out=["int32", "int32"], table="Unique"),
    case("RESHAPE", x(2, 6), [3, -1, 2]),
    case("RESHAPE", x(2, 6), ints([4, 3]), note="fed"),
    case("RESHAPE", x(2, 6), table="Reshape", newShape=[-1, 4]),
    case("EXPAND_DIMS", x(2, 3), -1),
    case("SQUEEZE", x(1, 3, 1), table="Squeeze"),
    case("SQUEEZE", x(1, 3, 1), table="Squeeze", squeezeDims=[-1]),
    case("TRANSPOSE", x(2, 3, 4), [2, 0, 1]),
    case("REVERSE_V2", x(2, 3, 4), [1]),
    case("DEPTH_TO_SPACE", x(1, 2, 3, 8), table="DepthToSpace", blockSize=2),
    case("SPACE_TO_DEPTH", x(1, 4, 6, 3), table="SpaceToDepth", blockSize=2),
    case("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]),
    case("SPACE_TO_BATCH_ND", x(1, 5, 3), [2], ints([[2, 1]]), note="1-D"),
    case("BATCH_TO_SPACE_ND", x(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]),
    case("BATCH_TO_SPACE_ND", x(2, 4, 3), [2], ints([[2, 1]]), note="1-D"),
    case("CONCATENATION", x(2, 3), floats(2, 1), table="Concatenation", axis=-1),
    case("PACK", x(2, 3), x(2, 3), table="Pack", valuesCount=2, axis=-2),
    case("UNPACK", x(2, 3, 4), out=["float32"] * 3, table="Unpack", num=3, axis=1),
    case("SPLIT", -1, x(2, 6), out=["float32"] * 3, table="Split", numSplits=3),
    *(
        case("SPLIT_V", x(2, 6), sizes, 1, out=["float32"] * 3, table="SplitV", numSplits=3)
        for sizes in ([1, -1, 2], ints([2, 3, -1]))
    ),
    case("SLICE", x(4, 5, 6), [1, 0, 2], [2, -1, -1]),
    case("SLICE", x(4, 5), ints([1, 2]), ints([-1, 2]), note="fed"),
    sliced([1, -4, 0], [9, -1, 6], [1, 2, 1], "forward"),
    sliced([9, -1, 1], [0, -9, 4], [-1, -2, 1], "backward"),
    sliced([0, -9, 0], [4, -9, 6], [1, -1, 1], "backward from before the start"),
    sliced([2, 2, 2], [1, 3, 3], [-1, 1, -2], "masks", beginMask=5, endMask=2),
    sliced([-1, 1, 2], [0, 3, 3], [1, 1, 1], "shrunk", shrinkAxisMask=5),
    sliced([0, 0, 1], [0, 0, 4], [1, 1, 2], "new axis", newAxisMask=1, ellipsisMask=2),
    sliced([1, 0, 1], [2, 0, 4], [1, 1, 1], "shrunk, new", shrinkAxisMask=1, newAxisMask=2),
    sliced(ints([1, 1, 2]), [2, 3, 3], [1, 1, 1], "offset", offset=True),
    case("PAD", x(1, 2, 3, 2), [[0, 0], [1, 2], [0, 1], [0, 3]]),
    case("PADV2", x(2, 3), ints([[1, 0], [2, 1]]), F(1.5)),
    *(case("MIRROR_PAD", x(3, 4), [[1, 2], [2, 0]], table="MirrorPad", mode=m) for m in (0, 1)),
    case("TILE", x(2, 3), [2, 3]),
    case("BROADCAST_TO", x(3, 1), ints([2, 3, 4])),
    case("BROADCAST_ARGS", ints([3, 1]), ints([2, 1, 4]), out="int32"),
    case("GATHER", x(2, 5, 3), ints([[4, 0], [1, 1]]), table="Gather", axis=1),
    *(
        case("GATHER", x(2, 5, 6), ints([[4, 0, 2], [1, 1, 3]]), table="Gather", **settings)
        for settings in ({"axis": 1, "batchDims": 1}, {"axis": 2, "batchDims": -1})
    ),
    case("EMBEDDING_LOOKUP", ints([3, 0]), floats(5, 4)),
    case("GATHER_ND", x(3, 4, 2), ints([[2, 3], [0, 1]], np.int64)),
    case("REVERSE_SEQUENCE", x(2, 4, 3), ints([3, 2]), table="ReverseSequence", seqDim=1),
    case("SCATTER_ND", ints([[2], [0], [2]]), x(3, 2), [4, 2]),
    case("SPARSE_TO_DENSE", ints([[0, 1], [2, 2]]), [3, 4], x(2), F(9), table="SparseToDense"),
    case("SPARSE_TO_DENSE", ints([1, 3]), [5], F(2), F(0), table="SparseToDense"),
    case("SHAPE", x(2, 3), out="int32", table="Shape", outType=type_code("int32")),
    case("RANK", x(2, 3), out="int32"),
    case("FILL", ints([2, 3]), F(1.5)),
    case("FILL", [2, 3], x(), note="fed"),
    case("RANGE", ints(9), 2, -3, out="int32"),
    case("ONE_HOT", ints([[0, -1], [5, 2]]), 3, F(4), F(-1), table="OneHot", axis=1),
    case("FAKE_QUANT", x(99), table="FakeQuant", min=-1.1, max=2.3, numBits=4),
    *resizes(),
    detection(),
    detection(use_regular_nms=True, detections_per_class=2),
]


def single(kind, operands, settings, out, shape=()):
    net, arrays = Net(), [operand.array for operand in operands if isinstance(operand, Fed)]

    def tensor(operand):
        if isinstance(operand, Fed):
            return net.input(operand.array.shape, operand.array.dtype)
        return -1 if operand is None else net.constant(operand)

    results = net.add(kind, list(map(tensor, operands)), settings, out, shape=shape)
    return net.returning(*np.ravel(results).tolist()), arrays
