import re

import numpy as np
import pytest
from helpers.layers import assert_close, nchw, nhwc, run_layer
from helpers.single_node import normal, onnx_result, table

from ohai.errors import Error
from ohai.ops.attributes import ActivationType, PadMode, RoundMode
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion

GEOMETRIES = {
    "tiles": ((2, 2), (2, 2), {}, {}),
    "overlapping and padded": ((3, 4), (2, 1), {"pad": (1, 2, 0, 3)}, {"pads": (1, 0, 2, 3)}),
    "gaps": ((1, 2), (3, 4), {}, {}),
    "few large windows": ((7, 8), (2, 1), {"pad": (1, 0, 0, 1)}, {"pads": (1, 0, 0, 1)}),
    "ceil": ((2, 3), (2, 2), {"round_mode": RoundMode.CEIL}, {"ceil_mode": 1}),
    "same": ((4, 3), (2, 2), {"pad_mode": PadMode.SAME}, {"auto_pad": "SAME_UPPER"}),
}
POOLS = [(MaxPoolFusion, "MaxPool"), (AvgPoolFusion, "AveragePool")]


@pytest.mark.parametrize(("kind", "op_type"), POOLS)
@table(("kernel", "strides", "ours", "theirs"), GEOMETRIES)
def test_pooling_matches_onnxruntime(kind, op_type, kernel, strides, ours, theirs):
    x = normal(2, 9, 10, 5) - 1
    expected = onnx_result(op_type, nchw(x), kernel_shape=kernel, strides=strides, **theirs)
    assert_close(run_layer(kind(kernel_size=kernel, strides=strides, **ours), x), nhwc(expected))


@pytest.mark.parametrize(("kind", "reduce"), [(MaxPoolFusion, np.max), (AvgPoolFusion, np.mean)])
@pytest.mark.parametrize("attributes", [{"global_": True}, {"kernel_size": (1 << 20, 1 << 20)}])
def test_a_window_over_the_whole_plane(kind, reduce, attributes):
    x = normal(2, 5, 3, 17)
    y = run_layer(kind(activation_type=ActivationType.RELU, **attributes), x)
    assert_close(y, reduce(x, (1, 2), keepdims=True).clip(0))


@pytest.mark.parametrize(
    ("kind", "filler"), [(MaxPoolFusion, np.finfo("f").min), (AvgPoolFusion, 0)]
)
def test_a_window_wholly_in_the_padding(kind, filler):
    op = kind(kernel_size=(1, 1), strides=(1, 2), pad=(0, 0, 0, 1), round_mode=RoundMode.CEIL)
    assert run_layer(op, np.float32([5, 6]).reshape(1, 1, 2, 1)).ravel().tolist() == [5, filler]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float64])
def test_maximum_of_other_types(dtype):
    x = np.array([-9, -7, -8], dtype).reshape(1, 1, 3, 1)
    y = run_layer(MaxPoolFusion(kernel_size=(1, 2), pad=(0, 0, 1, 1)), x)
    assert (y.dtype, y.ravel().tolist()) == (dtype, [-9, -7, -7, -8])


@pytest.mark.parametrize("kind", [MaxPoolFusion, AvgPoolFusion])
@pytest.mark.parametrize("shape", [(0, 4, 4, 2), (1, 0, 4, 2), (1, 4, 4, 0)])
def test_empty_input(kind, shape):
    y = run_layer(kind(kernel_size=(2, 2), strides=(2, 2)), normal(*shape))
    assert y.shape == (shape[0], shape[1] // 2, 2, shape[3])


@pytest.mark.parametrize(
    ("attributes", "shape", "message"),
    [
        ({}, (1, 4, 4, 1), "kernel_size is needed"),
        ({"kernel_size": (2, 0)}, (1, 4, 4, 1), "kernel_size [2,0] must be"),
        ({"kernel_size": (1 << 40, 1)}, (1, 4, 4, 1), "from 1 to 1048576"),
        ({"kernel_size": (2, 2), "strides": (1,)}, (1, 4, 4, 1), "strides [1] must be two"),
        ({"kernel_size": (2, 2), "round_mode": 3}, (1, 4, 4, 1), "round_mode 3"),
        ({"kernel_size": (2, 2), "pad": (0, 0, 0, 5000)}, (1, 4, 4, 1), "from 0 to 4096"),
        ({"global_": True}, (1, 0, 4, 1), "the empty plane of [1,0,4,1]"),
        ({"global_": True}, (4, 4, 1), "must have 4 dimensions"),
    ],
)
def test_refusal(attributes, shape, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(AvgPoolFusion(**attributes), normal(*shape))
