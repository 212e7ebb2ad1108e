import re

import numpy as np
import pytest
from helpers.layers import assert_close, nchw, nhwc, run_layer
from helpers.single_node import normal, onnx_result, table

from ohai.errors import Error
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import AdderFusion, Conv2DFusion, Conv2dTransposeFusion

# Groups, with the input and output channels of each.
GROUPINGS = {
    "dense": (1, 5, 7),
    "grouped": (3, 2, 4),
    "depthwise": (9, 1, 1),
    "depthwise with a multiplier": (4, 1, 3),
    "one output a group": (2, 3, 1),
}


def random_geometry(rng):
    """The kernel, then the same attributes for ohai and for ONNX."""
    kernel, stride, dilation = (tuple(rng.integers(1, top, 2).tolist()) for top in (5, 4, 3))
    top, bottom, left, right = rng.integers(0, 4, 4).tolist()
    ours = {"stride": stride, "dilation": dilation, "pad_list": (top, bottom, left, right)}
    return (
        kernel,
        ours,
        {"strides": stride, "dilations": dilation, "pads": (top, left, bottom, right)},
    )


@pytest.mark.parametrize("seed", range(6))
@table(("group", "width_in", "width_out"), GROUPINGS)
def test_convolution_matches_onnxruntime(group, width_in, width_out, seed):
    kernel, ours, theirs = random_geometry(np.random.default_rng([seed, group]))
    x, bias = normal(2, 9, 8, group * width_in), normal(group * width_out)
    w = normal(group * width_out, *kernel, width_in)
    expected = onnx_result("Conv", nchw(x), nchw(w), bias, group=group, **theirs)
    assert_close(run_layer(Conv2DFusion(group=group, **ours), x, w, bias), nhwc(expected))


@pytest.mark.parametrize("seed", range(6))
@table(("group", "width_in", "width_out"), GROUPINGS)
def test_transposed_convolution_matches_onnxruntime(group, width_in, width_out, seed):
    rng = np.random.default_rng([seed, group])
    kernel, ours, theirs = random_geometry(rng)
    extra = tuple(rng.integers(0, ours["stride"]).tolist())
    x, bias = normal(2, 7, 8, group * width_in), normal(group * width_out)
    w = normal(group * width_in, *kernel, width_out)
    expected = onnx_result(
        "ConvTranspose", nchw(x), nchw(w), bias, group=group, output_padding=extra, **theirs
    )
    op = Conv2dTransposeFusion(group=group, output_paddings=extra, **ours)
    assert_close(run_layer(op, x, w, bias), nhwc(expected))


@pytest.mark.parametrize(
    ("kernel", "stride"), [((3, 3), (2, 2)), ((4, 2), (1, 2)), ((2, 5), (2, 3))]
)
@pytest.mark.parametrize(
    ("kind", "op_type"), [(Conv2DFusion, "Conv"), (Conv2dTransposeFusion, "ConvTranspose")]
)
def test_same_padding_is_larger_at_the_end_and_ignores_the_list(kind, op_type, kernel, stride):
    x, w = normal(1, 6, 7, 3), normal(3, *kernel, 3)
    op = kind(stride=stride, pad_mode=PadMode.SAME, pad_list=(5, 5, 5, 5), group=1)
    expected = onnx_result(op_type, nchw(x), nchw(w), strides=stride, auto_pad="SAME_UPPER")
    assert_close(run_layer(op, x, w), nhwc(expected))


def test_valid_applies_the_padding_list_only_in_a_plain_convolution():
    x, w = normal(1, 4, 4, 2), normal(2, 3, 3, 2)
    attributes = {"pad_mode": PadMode.VALID, "pad_list": (1, 1, 1, 1)}
    assert run_layer(Conv2DFusion(**attributes), x, w).shape == (1, 4, 4, 2)
    assert run_layer(Conv2dTransposeFusion(**attributes), x, w).shape == (1, 6, 6, 2)


def test_group_zero_is_depthwise_and_the_activation_comes_last():
    x, w = np.float32([[[[1, 2, 3]]]]), np.float32([2, -2, 2]).reshape(3, 1, 1, 1)
    y = run_layer(Conv2DFusion(activation_type=ActivationType.RELU6), x, w, np.ones(3, "f"))
    assert y.ravel().tolist() == [3, 0, 6]


@pytest.mark.parametrize("group", [1, 2])
def test_adder_is_minus_the_distance(group):
    x, w, bias = normal(1, 4, 5, 4), normal(6, 3, 2, 4 // group), normal(6)
    padded = np.pad(x, ((0, 0), (1, 1), (0, 1), (0, 0)))
    expected = np.empty((1, 4, 5, 6))
    for _, row, column, channel in np.ndindex(expected.shape):
        window = padded[0, row : row + 3, column : column + 2]
        own = np.split(window, group, axis=2)[channel * group // 6]
        expected[0, row, column, channel] = bias[channel] - np.abs(own - w[channel]).sum()
    assert_close(run_layer(AdderFusion(pad_list=(1, 1, 0, 1), group=group), x, w, bias), expected)


@pytest.mark.parametrize(
    ("op", "x_shape", "y_shape"),
    [
        (Conv2DFusion(), (0, 5, 5, 2), (0, 3, 3, 2)),
        (Conv2DFusion(), (1, 5, 0, 2), (1, 3, 0, 2)),
        (Conv2DFusion(pad_mode=PadMode.SAME), (1, 0, 5, 2), (1, 0, 5, 2)),
        (Conv2dTransposeFusion(), (0, 5, 5, 2), (0, 7, 7, 2)),
        (Conv2dTransposeFusion(stride=(2, 2)), (1, 0, 2, 2), (1, 0, 5, 2)),
        (AdderFusion(), (0, 5, 5, 2), (0, 3, 3, 2)),
    ],
)
def test_empty_input(op, x_shape, y_shape):
    assert run_layer(op, normal(*x_shape), normal(2, 3, 3, 2)).shape == y_shape


W = normal(4, 3, 3, 4)
REFUSALS = {
    "channels": (Conv2DFusion(group=1), [normal(4, 3, 3, 3)], "do not fit the 4 channels"),
    "filters per group": (Conv2DFusion(group=2), [normal(3, 1, 1, 2)], "with group 2 do not fit"),
    "negative group": (Conv2DFusion(group=-1), [W], "with group -1"),
    "bias": (Conv2DFusion(), [W, normal(3)], "the bias must hold 4 values, not [3]"),
    "dtype": (Conv2DFusion(), [W.astype(np.int8)], "must have one data type"),
    "rank": (Conv2DFusion(), [W[0]], "the weights must have 4 dimensions"),
    "stride": (Conv2DFusion(stride=(0, 1)), [W], "stride [0,1] must be two numbers from 1"),
    "dilation": (Conv2DFusion(dilation=(3, 1)), [W], "dilation [3,1] does not fit in [1,5,5,4]"),
    "kernel size": (Conv2DFusion(kernel_size=(1, 1)), [W], "kernel_size [1,1] is not that of"),
    "negative padding": (Conv2DFusion(pad_list=(-1, 0, 0, 0)), [W], "padding [-1,0,0,0] must"),
    "absurd padding": (Conv2DFusion(pad_list=(1 << 20,) * 4), [W], "OHAI_MAX_TENSOR_BYTES"),
    "pad mode": (Conv2DFusion(pad_mode=7), [W], "pad_mode 7"),
    "activation": (Conv2DFusion(activation_type=ActivationType.UNKNOWN), [W], "names no function"),
    "transposed channels": (Conv2dTransposeFusion(), [normal(3, 1, 1, 4)], "do not fit the 4"),
    "cropped away": (Conv2dTransposeFusion(pad_list=(4, 4, 0, 0)), [W], "leaves nothing of"),
}


@table(("op", "constants", "message"), REFUSALS)
def test_refusal(op, constants, message):
    with pytest.raises(Error, match=f"node 'layer'.*{re.escape(message)}"):
        run_layer(op, normal(1, 5, 5, 4), *constants)
