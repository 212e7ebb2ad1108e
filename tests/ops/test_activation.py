import math

import numpy as np
import pytest
from helpers.single_node import (
    check,
    check_refused,
    floats,
    ints,
    normal,
    onnx_result,
    table,
)

import ohai
from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Format, Graph
from ohai.ops.activation import GLU, Activation, Clip, Elu, LeakyRelu, PReLUFusion
from ohai.ops.attributes import ActivationType

X = np.concatenate([4 * normal(37), floats([0, -3, 3, 6, -100, 100])])
IMAGE = normal(2, 3, 3, 3)
SLOPES = floats([0.5, -1, 2])


def activation(name, **attributes):
    return Activation(activation_type=ActivationType[name], **attributes)


LIKE_ONNX = {
    "none": (activation("NO_ACTIVATION"), "Identity", (), {}),
    "linear": (activation("LINEAR"), "Identity", (), {}),
    "relu": (activation("RELU"), "Relu", (), {}),
    "relu1": (activation("RELU1"), "Clip", (-1.0, 1.0), {}),
    "relu6": (activation("RELU6"), "Clip", (0.0, 6.0), {}),
    "hard tanh": (activation("HARD_TANH", min_val=-2, max_val=0.5), "Clip", (-2.0, 0.5), {}),
    "sigmoid": (activation("SIGMOID"), "Sigmoid", (), {}),
    "tanh": (activation("TANH"), "Tanh", (), {}),
    "elu": (activation("ELU", alpha=0.7), "Elu", (), {"alpha": 0.7}),
    "selu": (activation("SELU"), "Selu", (), {}),
    "leaky": (activation("LEAKY_RELU", alpha=1.5), "LeakyRelu", (), {"alpha": 1.5}),
    "threshold": (activation("THRESHOLDRELU", alpha=3), "ThresholdedRelu", (), {"alpha": 3.0}),
    "abs": (activation("ABS"), "Abs", (), {}),
    "sign": (activation("SIGN"), "Sign", (), {}),
    "softsign": (activation("SOFTSIGN"), "Softsign", (), {}),
    "softplus": (activation("SOFTPLUS"), "Softplus", (), {}),
    "hard sigmoid": (activation("HSIGMOID"), "HardSigmoid", (), {"alpha": 1 / 6}),
    "hard swish": (activation("HSWISH"), "HardSwish", (), {}),
    "gelu": (activation("GELU"), "Gelu", (), {}),
    "tanh gelu": (activation("GELU", approximate=True), "Gelu", (), {"approximate": "tanh"}),
    "LeakyRelu": (LeakyRelu(negative_slope=0.1), "LeakyRelu", (), {"alpha": 0.1}),
    "Elu": (Elu(alpha=2), "Elu", (), {"alpha": 2.0}),
    "Clip": (Clip(min=-1, max=2), "Clip", (-1.0, 2.0), {}),
    "crossed bounds": (Clip(min=2, max=1), "Clip", (2.0, 1.0), {}),
}


@table(("op", "op_type", "parameters", "attributes"), LIKE_ONNX)
def test_matches_onnxruntime(op, op_type, parameters, attributes):
    for x in (X, floats(-1.5), normal(0, 3)):
        check(op, [x], onnx_result(op_type, x, *parameters, **attributes))


@pytest.mark.parametrize(("name", "slope"), [("SWISH", 1), ("FAST_GELU", 1.702)])
@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-5), ("float64", 1e-13)])
def test_gated_by_sigmoid(name, slope, dtype, rtol):
    expected = np.array([x / (1 + math.exp(-slope * x)) for x in X.tolist()], dtype)
    check(activation(name), [X.astype(dtype)], expected, rtol, atol=rtol / 10)


def prelu(x, slopes):
    return np.maximum(x, 0) + np.minimum(x, 0) * slopes


KNOWN = {
    "FLT_MIN is no bound": (
        activation("HARD_TANH", min_val=1.1754944e-38, max_val=2),
        [floats([-9, 3])],
        floats([-9, 2]),
    ),
    "integer relu6": (activation("RELU6"), [ints([-4, 5, 2**31 - 1])], ints([0, 5, 6])),
    "integer relu is exact": (activation("RELU"), [ints([2**31 - 1])], ints([2**31 - 1])),
    "half floats are widened": (activation("RELU"), [np.array([-1, 2], "f2")], floats([0, 2])),
    "bounds as inputs": (Clip(min=5, max=6), [floats([-2, 0, 2]), -1.0, 1.0], floats([-1, 0, 1])),
    "one bound as input": (Clip(max=1), [floats([-2, 2]), -1.0], floats([-1, 1])),
    "an empty bound": (Clip(min=-1), [floats([-2, 2]), [], 1.0], floats([-1, 1])),
    "bounds beyond the type": (Clip(min=-3e38, max=3), [ints([-7, 7])], ints([-7, 3])),
    "shared slope": (PReLUFusion(), [IMAGE, [0.25]], prelu(IMAGE, 0.25)),
    "slope per channel": (
        PReLUFusion(channel_shared=True),
        [IMAGE, SLOPES.tolist()],
        prelu(IMAGE, SLOPES),
    ),
    "slope still shaped for NCHW": (
        PReLUFusion(),
        [IMAGE, SLOPES.reshape(3, 1, 1)],
        prelu(IMAGE, SLOPES),
    ),
    "slope per element": (PReLUFusion(), [IMAGE, normal(3, 3, 3)], prelu(IMAGE, normal(3, 3, 3))),
    "glu": (GLU(axis=0), [floats([[4, 6], [0, 100]])], floats([[2, 6]])),
    "glu of nothing": (GLU(), [normal(0, 4)], normal(0, 2)),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


def test_slopes_follow_the_layout_label():
    graph = Graph()
    x = graph.input("x", IMAGE.shape, format=Format.NCHW)
    graph.outputs = [graph.add(PReLUFusion(layout=Format.NCHW), x, graph.constant(SLOPES))]
    (result,) = ohai.Model(graph).predict(IMAGE)
    np.testing.assert_allclose(result, prelu(IMAGE, SLOPES.reshape(3, 1, 1)), 1e-6)


REFUSALS = {
    "unknown type": (activation("UNKNOWN"), [X], BadAttribute, "activation_type 21"),
    "integer sigmoid": (
        activation("SIGMOID"),
        [ints([1])],
        ShapeError,
        "SIGMOID cannot take int32[1]",
    ),
    "vector bound": (Clip(), [X, [0.0, 1.0]], ShapeError, "one number, not float32[2]"),
    "too few slopes": (
        PReLUFusion(),
        [IMAGE, [1.0, 2.0]],
        ShapeError,
        "slope [2] does not broadcast to [2,3,3,3]",
    ),
    "odd length": (GLU(), [normal(2, 3)], ShapeError, "cannot halve axis 1 of [2,3]"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
