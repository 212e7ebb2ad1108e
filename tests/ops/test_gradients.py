"""Every gradient primitive, against central differences of its forward operator."""

import numpy as np
import pytest
from helpers.gradients import assert_same_gradient, forward, pulled_back
from helpers.single_node import check, check_refused, floats, ints, normal, run, run_all, table

from ohai.errors import BadAttribute, ShapeError
from ohai.ops import arithmetic, unary
from ohai.ops import elementwise_gradients as gradients
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType, CoordinateTransformMode, PadMode, ResizeMethod
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.image import Resize
from ohai.ops.indexing import GatherD
from ohai.ops.movement_gradients import FlattenGrad, GatherDGradV2, ResizeGrad, StridedSliceGrad
from ohai.ops.normalization import FusedBatchNorm, LayerNormFusion
from ohai.ops.normalization_gradients import BatchNormGrad, LayerNormGrad, TrainingBatchNorm
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.slicing import StridedSlice
from ohai.ops.window_gradients import (
    AvgPoolGrad,
    Conv2DBackpropFilterFusion,
    Conv2DBackpropInputFusion,
    DeConv2DGradFilter,
    MaxPoolGrad,
)

WIDE = normal(3, 11) * 4
POSITIVE = abs(normal(3, 11)) + 0.3


def result_and_gradient(op, *inputs):
    y = forward(op, *inputs).astype(np.float32)
    return y, normal(*y.shape, seed=1)


def activation(name, order, alpha=0.0):
    kind = {"activation_type": ActivationType[name], "alpha": alpha}
    return Activation(**kind), gradients.ActivationGrad(**kind), order, WIDE


UNARY = {
    "relu": activation("RELU", "dy y"),
    "relu6": activation("RELU6", "dy x"),
    "leaky relu": activation("LEAKY_RELU", "dy x", 0.2),
    "sigmoid": activation("SIGMOID", "y dy"),
    "tanh": activation("TANH", "y dy"),
    "hswish": activation("HSWISH", "dy x"),
    "hsigmoid": activation("HSIGMOID", "dy x"),
    "elu": activation("ELU", "dy y", 0.5),
    "elu, with alpha left out": (
        Activation(activation_type=ActivationType.ELU, alpha=1.0),
        *activation("ELU", "dy y")[1:],
    ),
    "gelu": activation("GELU", "dy x y"),
    "abs": (unary.Abs(), gradients.AbsGrad(), "x dy", WIDE),
    "sqrt": (unary.Sqrt(), gradients.SqrtGrad(), "y dy", POSITIVE),
    "rsqrt": (unary.Rsqrt(), gradients.RsqrtGrad(), "y dy", POSITIVE),
    "log": (unary.Log(), gradients.LogGrad(), "dy x", POSITIVE),
    "neg": (unary.Neg(), gradients.NegGrad(), "dy", WIDE),
}


@table(("op", "gradient", "order", "x"), UNARY)
def test_unary(op, gradient, order, x):
    y, dy = result_and_gradient(op, x)
    operands = [{"x": x, "y": y, "dy": dy}[name] for name in order.split()]
    assert_same_gradient(run(gradient, *operands), pulled_back(op, [x], 0, dy))


def test_power():
    op, dy = arithmetic.PowFusion(scale=2.0, shift=0.5), normal(3, 11, seed=1)
    dx = run(gradients.PowerGrad(power=1.5, scale=2.0, shift=0.5), dy, POSITIVE)
    assert_same_gradient(dx, pulled_back(op, [POSITIVE, 1.5], 0, dy))


BINARY = {
    "add": (arithmetic.AddFusion(), gradients.AddGrad(), "dy a b"),
    "sub": (arithmetic.SubFusion(), gradients.SubGrad(), "dy a b"),
    "mul": (arithmetic.MulFusion(), gradients.MulGrad(), "dy a b"),
    "div": (arithmetic.DivFusion(), gradients.DivGrad(), "dy a b"),
    "maximum": (arithmetic.Maximum(), gradients.MaximumGrad(), "a b dy"),
    "minimum": (arithmetic.Minimum(), gradients.MinimumGrad(), "a b dy"),
}


@table(("op", "gradient", "order"), BINARY)
@pytest.mark.parametrize("shapes", [((3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((), (9,))], ids=str)
def test_binary(op, gradient, order, shapes):
    a, b = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
    _, dy = result_and_gradient(op, a, b)
    operands = [{"a": a, "b": b, "dy": dy}[name] for name in order.split()]
    for position, actual in enumerate(run_all(gradient, *operands, outputs=2)):
        assert_same_gradient(actual, pulled_back(op, [a, b], position, dy))


def test_a_tie_goes_to_the_second_operand():
    same = floats([1, 2])
    check(gradients.MaximumGrad(), [same, same, floats([3, 4])], [floats([0, 0]), floats([3, 4])])


def test_bias():
    dy = normal(2, 3, 4, 5)
    expected = pulled_back(arithmetic.BiasAdd(), [dy, normal(5)], 1, dy)
    assert_same_gradient(run(gradients.BiasAddGrad(), dy), expected)


CONVOLUTIONS = {
    "valid": ((3, 3, 2, 4), {}),
    "pointwise": ((5, 1, 1, 4), {}),
    "same, strided": ((3, 3, 3, 4), {"stride": (2, 2), "pad_mode": PadMode.SAME}),
    "uneven padding": ((3, 2, 3, 4), {"stride": (1, 2), "pad_list": (1, 0, 2, 1)}),
    "rows that no window reads": ((3, 2, 2, 4), {"stride": (3, 3)}),
    "dilated": ((3, 2, 2, 4), {"dilation": (2, 3), "pad_list": (1, 1, 1, 1)}),
    "grouped": ((6, 3, 3, 2), {"group": 2}),
    "depthwise": ((4, 3, 3, 1), {"group": 4, "stride": (2, 2), "pad_mode": PadMode.SAME}),
    "depthwise, two filters each": ((8, 2, 2, 1), {"group": 4}),
}


def channels_first(array):
    return [array.shape[axis] for axis in (0, 3, 1, 2)]


@table(("w_shape", "attributes"), CONVOLUTIONS)
def test_convolution(w_shape, attributes):
    x, w = normal(2, 6, 5, 4), normal(*w_shape)
    op = Conv2DFusion(**attributes)
    _, dy = result_and_gradient(op, x, w)
    # Files give the gradients' strides and dilations for all four axes.
    steps = {name: (1, 1, *attributes.get(name, (1, 1))) for name in ("stride", "dilation")}
    dx = run(Conv2DBackpropInputFusion(**attributes | steps), dy, w, channels_first(x))
    dw = run(Conv2DBackpropFilterFusion(**attributes | steps), dy, x, channels_first(w))
    assert_same_gradient(dx, pulled_back(op, [x, w], 0, dy))
    assert_same_gradient(dw, pulled_back(op, [x, w], 1, dy))


def test_transposed_convolution_weights():
    x, w = normal(2, 3, 2, 4), normal(4, 3, 3, 2)
    attributes = {"kernel_size": (3, 3), "stride": (2, 2), "pad_list": (1, 0, 0, 1), "group": 1}
    op = Conv2dTransposeFusion(**attributes)
    _, dy = result_and_gradient(op, x, w)
    assert_same_gradient(
        run(DeConv2DGradFilter(**attributes), dy, x), pulled_back(op, [x, w], 1, dy)
    )


@pytest.mark.parametrize("classes", [(MaxPoolFusion, MaxPoolGrad), (AvgPoolFusion, AvgPoolGrad)])
@pytest.mark.parametrize("pad_mode", [PadMode.VALID, PadMode.SAME])
@pytest.mark.parametrize(
    ("kernel", "strides"), [((2, 2), (2, 2)), ((3, 2), (1, 2)), ((5, 4), (1, 1))]
)
def test_pool(classes, pad_mode, kernel, strides):
    op, gradient = (cls(kernel_size=kernel, strides=strides, pad_mode=pad_mode) for cls in classes)
    x = normal(2, 5, 4, 3) - 3  # Negative, so that padding of zeros would win.
    y, dy = result_and_gradient(op, x)
    assert_same_gradient(run(gradient, x, y, dy), pulled_back(op, [x], 0, dy))


def test_the_first_of_equal_maxima_wins():
    x, y = floats([1, 5, 5, 5]).reshape(1, 2, 2, 1), floats([5]).reshape(1, 1, 1, 1)
    expected = floats([0, 10, 0, 0]).reshape(x.shape)
    check(MaxPoolGrad(kernel_size=(2, 2), strides=(2, 2)), [x, y, y * 2], expected)


@pytest.mark.parametrize("method", [ResizeMethod.LINEAR, ResizeMethod.NEAREST])
@pytest.mark.parametrize("align_corners", [False, True])
def test_resize(method, align_corners):
    mode = CoordinateTransformMode(int(align_corners))
    op = Resize(method=method, coordinate_transform_mode=mode, new_height=7, new_width=3)
    x = normal(2, 3, 5, 2)
    _, dy = result_and_gradient(op, x)
    for original in x, [3, 5]:
        dx = run(ResizeGrad(method=method, align_corners=align_corners), dy, original)
        assert_same_gradient(dx, pulled_back(op, [x], 0, dy))


def test_strided_slice():
    masks = {"begin_mask": 4, "shrink_axis_mask": 1}
    x, bounds = normal(3, 5, 4), [ints([1, 4, 0]), ints([2, 0, 3]), ints([1, -2, 2])]
    _, dy = result_and_gradient(StridedSlice(**masks), x, *bounds)
    dx = run(StridedSliceGrad(**masks), dy, list(x.shape), *map(list, bounds))
    assert_same_gradient(dx, pulled_back(StridedSlice(**masks), [x, *bounds], 0, dy))


def test_gather_elements():
    x, indices, dy = normal(2, 3), ints([[0, 0], [2, -1]]), normal(2, 2)
    expected = pulled_back(GatherD(), [x, 1, indices], 0, dy)
    assert_same_gradient(run(GatherDGradV2(attr={"dim": b"-1"}), x, indices, dy), expected)
    assert_same_gradient(run(GatherDGradV2(), x, 1, indices, dy), expected)


def test_flatten():
    check(FlattenGrad(), [normal(2, 12), [2, 3, 4]], normal(2, 12).reshape(2, 3, 4))


@pytest.mark.parametrize("shape", [(6, 3), (2, 3, 2, 3)], ids=str)
@pytest.mark.parametrize("is_training", [True, False])
def test_batch_norm(shape, is_training):
    inputs = [
        normal(*shape),
        normal(3),
        normal(3, seed=2),
        normal(3, seed=3),
        POSITIVE[:, 0].copy(),
    ]
    x, scale, offset, mean, variance = inputs
    op = TrainingBatchNorm(epsilon=0.01) if is_training else FusedBatchNorm(epsilon=0.01)
    if is_training:
        rows = x.reshape(-1, 3)
        mean, variance = rows.mean(0), rows.var(0)
        y = (x - mean) / np.sqrt(variance + 0.01) * scale + offset
        check(op, inputs, [y, scale, offset, mean, variance])
    dy = normal(*shape, seed=1)
    gradient = BatchNormGrad(epsilon=0.01, is_training=is_training)
    for position, actual in enumerate(
        run_all(gradient, dy, x, scale, mean, variance, offset, outputs=3)
    ):
        assert_same_gradient(actual, pulled_back(op, inputs, position, dy))


@pytest.mark.parametrize(("norm_axis", "params_axis"), [(-1, -1), (1, 1), (1, 2), (2, 1)])
def test_layer_norm(norm_axis, params_axis):
    axes = {"begin_norm_axis": norm_axis, "begin_params_axis": params_axis}
    x, dy = normal(2, 3, 4), normal(2, 3, 4, seed=1)
    inputs = [x, normal(*x.shape[params_axis:]), normal(*x.shape[params_axis:], seed=2)]
    op = LayerNormFusion(epsilon=0.0, **axes)
    _, mean, variance = run_all(op, *inputs, outputs=3)
    results = run_all(LayerNormGrad(**axes), x, dy, variance, mean, inputs[1], outputs=3)
    for position, actual in enumerate(results):
        assert_same_gradient(actual, pulled_back(op, inputs, position, dy))


IMAGE = normal(1, 4, 4, 2)
REFUSED = {
    "activation": (
        gradients.ActivationGrad(activation_type=ActivationType.SELU),
        [WIDE, WIDE],
        BadAttribute,
        "SELU",
    ),
    "sizes": (gradients.LogGrad(), [WIDE, normal(4)], ShapeError, "must hold 33 values"),
    "dy of another convolution": (
        Conv2DBackpropInputFusion(),
        [IMAGE, normal(2, 3, 3, 2), [1, 2, 4, 4]],
        ShapeError,
        "dy must be [1,2,2,2]",
    ),
    "short shape": (Conv2DBackpropFilterFusion(), [IMAGE, IMAGE, [2, 2]], ShapeError, "four sizes"),
    "dy of another pool": (MaxPoolGrad(kernel_size=(2, 2)), [IMAGE] * 3, ShapeError, "[1,3,3,2]"),
    "cubic": (ResizeGrad(method=ResizeMethod.CUBIC), [IMAGE, IMAGE], BadAttribute, "method 2"),
    "channels": (BatchNormGrad(), [IMAGE, IMAGE, *[normal(3)] * 3], ShapeError, "must hold 2"),
}


@table(("op", "inputs", "error", "message"), REFUSED)
def test_refused(op, inputs, error, message):
    check_refused(op, inputs, error, message)
