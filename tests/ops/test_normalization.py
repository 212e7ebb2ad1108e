import re

import numpy as np
import pytest
from helpers.layers import assert_close, nchw, nhwc, run_layer
from helpers.single_node import normal, onnx_result

from ohai.errors import Error
from ohai.graph import Format
from ohai.ops.normalization import (
    LRN,
    BatchNorm,
    FusedBatchNorm,
    GroupNormFusion,
    InstanceNorm,
    L2NormalizeFusion,
    LayerNormFusion,
    LpNormalization,
)

X = normal(2, 6, 5, 6) * 2 + 3
GAMMA, BETA, MEAN = (normal(6, seed=seed) for seed in range(3))
VARIANCE = np.abs(normal(6, seed=3))


def test_fused_batch_norm_uses_and_repeats_its_parameters():
    parameters = GAMMA, BETA, MEAN, VARIANCE
    y, *repeated = run_layer(FusedBatchNorm(epsilon=0.01), X, *parameters, outputs=5)
    assert_close(y, nhwc(onnx_result("BatchNormalization", nchw(X), *parameters, epsilon=0.01)))
    assert np.array_equal(repeated, parameters)


def test_batch_norm():
    y = run_layer(BatchNorm(epsilon=1), *map(np.float32, ([[5, 0]], [1, 6], [3, 8])))
    assert_close(y, [[2, -2]])


@pytest.mark.parametrize("axis", [-1, 2, 1])
def test_layer_norm_with_its_statistics(axis):
    gamma, beta = normal(*X.shape[axis:]), normal(*X.shape[axis:], seed=1)
    op = LayerNormFusion(begin_norm_axis=axis, begin_params_axis=axis, epsilon=0.01)
    y, mean, variance = run_layer(op, X, gamma, beta, outputs=3)
    assert_close(y, onnx_result("LayerNormalization", X, gamma, beta, axis=axis, epsilon=0.01))
    rows = X.reshape(*X.shape[:axis], -1)
    assert_close(mean, rows.mean(-1))
    assert_close(variance, rows.var(-1))


@pytest.mark.parametrize(("norm_axis", "params_axis"), [(1, 3), (3, 2)])
def test_layer_norm_with_parameters_on_other_axes(norm_axis, params_axis):
    gamma, beta = normal(*X.shape[params_axis:]), normal(*X.shape[params_axis:], seed=1)
    plain = onnx_result("LayerNormalization", X, np.ones(X.shape[norm_axis:], "f"), axis=norm_axis)
    op = LayerNormFusion(begin_norm_axis=norm_axis, begin_params_axis=params_axis)
    assert_close(run_layer(op, X, gamma, beta), plain * gamma + beta)


@pytest.mark.parametrize(
    ("layout", "x", "to_onnx"),
    [(Format.NCHW, X, np.asarray), (Format.NHWC, X, nchw), (Format.NHWC, X[..., 0], np.asarray)],
)
def test_instance_norm(layout, x, to_onnx):
    y = run_layer(InstanceNorm(epsilon=0.01, layout=layout), x, GAMMA, BETA)
    expected = onnx_result("InstanceNormalization", to_onnx(x), GAMMA, BETA, epsilon=0.01)
    assert_close(to_onnx(y), expected)


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize(("layout", "to_onnx"), [(Format.NCHW, np.asarray), (Format.NHWC, nchw)])
def test_group_norm(layout, to_onnx, groups):
    y = run_layer(GroupNormFusion(num_groups=groups, layout=layout), X, GAMMA, BETA)
    rows = to_onnx(X).reshape(2, groups, -1)
    plain = onnx_result("LayerNormalization", rows, np.ones(rows.shape[2], "f"))
    expected = plain.reshape(to_onnx(X).shape) * GAMMA[:, None, None] + BETA[:, None, None]
    assert_close(to_onnx(y), expected)


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        (L2NormalizeFusion(axis=(-1,)), [[3, 4], [0, 0]], [[0.6, 0.8], [0, 0]]),
        (L2NormalizeFusion(), [[3, 0], [0, -4]], [[0.6, 0], [0, -0.8]]),
        (L2NormalizeFusion(), [1e-4], [0.1]),
        (L2NormalizeFusion(epsilon=100), [3, 4], [0.3, 0.4]),
        (LpNormalization(axis=0, p=1), [[1, 0], [-3, 0]], [[0.25, 0], [-0.75, 0]]),
        (LpNormalization(axis=-1, p=2), [[3, -4]], [[0.6, -0.8]]),
        (LRN(depth_radius=1 << 60, alpha=1, beta=0.5), [[[[3, 4]]]], [[[[0.6, 0.8]]]]),
    ],
)
def test_known_values(op, x, expected):
    assert_close(run_layer(op, np.float32(x)), expected)


def test_lrn_matches_onnxruntime():
    y = run_layer(LRN(depth_radius=2, bias=2, alpha=0.1, beta=0.75), X)
    assert_close(y, nhwc(onnx_result("LRN", nchw(X), size=5, bias=2.0, alpha=0.5, beta=0.75)))


@pytest.mark.parametrize("shape", [(0, 6, 2, 6), (1, 6, 0, 6)])
@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        (BatchNorm(), 2),
        (FusedBatchNorm(), 4),
        (LayerNormFusion(begin_norm_axis=2, begin_params_axis=3), 2),
        (InstanceNorm(), 2),
        (GroupNormFusion(num_groups=2), 2),
        (L2NormalizeFusion(), 0),
        (LpNormalization(p=2), 0),
        (LRN(depth_radius=1), 0),
    ],
)
def test_empty_input(op, parameters, shape):
    assert run_layer(op, normal(*shape), *[VARIANCE] * parameters).shape == shape


@pytest.mark.parametrize(
    ("op", "parameters", "message"),
    [
        (BatchNorm(), [MEAN, VARIANCE[:2]], "variance for [2,6,5,6] must hold 6 values, not [2]"),
        (FusedBatchNorm(), [GAMMA, BETA], "it has 3 inputs and takes 5"),
        (LayerNormFusion(begin_params_axis=2), [GAMMA, BETA], "must hold 30 values"),
        (LayerNormFusion(begin_norm_axis=4), [], "axis 4 is outside"),
        (InstanceNorm(), [GAMMA.astype("d"), BETA], "one data type"),
        (GroupNormFusion(num_groups=4), [GAMMA, BETA], "cannot divide 6 channels into 4 groups"),
        (GroupNormFusion(), [GAMMA, BETA], "into 0 groups"),
        (LpNormalization(), [], "p must be at least 1, not 0"),
        (LRN(depth_radius=-1), [], "depth_radius must not be negative"),
    ],
)
def test_refusal(op, parameters, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, X, *parameters)
