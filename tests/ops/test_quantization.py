import re

import numpy as np
import pytest
from helpers.layers import assert_close, run_layer
from helpers.single_node import normal, onnx_result

from ohai.errors import Error
from ohai.graph import Quantization, dtypes
from ohai.ops.quantization import (
    Dequantize,
    DynamicQuant,
    FakeQuantWithMinMaxVars,
    FakeQuantWithMinMaxVarsPerChannel,
    QuantDTypeCast,
    Quantize,
)

PER_CHANNEL = Quantization(np.float32([0.1, 0.02, 0.003]), np.int32([0, -7, 20]), axis=1)


def test_quantize_rounds_half_away_after_adding_the_zero_point():
    op = Quantize(quantization=Quantization.per_tensor(0.5, -2), dtype=dtypes.INT8)
    y = run_layer(op, np.float32([0.25, 0.75, 1.25, 2.25, 1e9, -np.inf]))
    assert (y.dtype, y.tolist()) == (np.int8, [-2, -1, 1, 3, 127, -128])


@pytest.mark.parametrize("dtype", [dtypes.UINT8, dtypes.INT16, dtypes.INT32])
def test_quantize_saturates_to_its_type(dtype):
    op = Quantize(quantization=Quantization.per_tensor(1), dtype=dtype)
    y = run_layer(op, np.float32([-1e20, 0.49999997, 1e20]))
    assert y.tolist() == [np.iinfo(dtype).min, 0, np.iinfo(dtype).max]


def test_per_channel_matches_onnxruntime():
    x, parameters = normal(2, 3, 7), (PER_CHANNEL.scale, PER_CHANNEL.zero_point.astype(np.int8))
    q = run_layer(Quantize(quantization=PER_CHANNEL, dtype=dtypes.INT8), x)
    assert np.array_equal(q, onnx_result("QuantizeLinear", x, *parameters, axis=1))
    real = run_layer(Dequantize(quantization=PER_CHANNEL), q)
    assert_close(real, onnx_result("DequantizeLinear", q, *parameters, axis=1))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.uint8([0, 128, 255]), np.int8([-128, 0, 127])),
        (np.int8([-128, 0, 127]), np.uint8([0, 128, 255])),
        (np.float32([0.1]), np.float16([0.1])),
    ],
)
def test_casts_without_parameters(x, expected):
    y = run_layer(QuantDTypeCast(dst_t=dtypes.to_id(expected.dtype)), x)
    assert (y.dtype, y.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize(
    ("attributes", "x", "q", "scale", "zero_point"),
    [
        ({}, [10, 110, 520], [-128, -78, 127], [2], [-133]),
        ({"symmetric": True}, [-254, 5, 100], [-127, 3, 50], [2], [0]),
        ({}, [0, 0], [-128, -128], [0.01 / 255], [-128]),
        ({}, [], [], [0.01 / 255], [-128]),
        ({"prefer_axes": (0,)}, [[0, 255], [-510, 0]], [[-128, 127]] * 2, [1, 2], [-128, 127]),
        (
            {"activation_channel": True, "prefer_axis": -1, "symmetric": True},
            [[127, 2], [1, -254]],
            [[127, 1], [1, -127]],
            [1, 2],
            [0, 0],
        ),
    ],
)
def test_dynamic_quantization(attributes, x, q, scale, zero_point):
    results = run_layer(DynamicQuant(**attributes), np.float32(x), outputs=3)
    assert results[0].tolist() == q
    assert_close(results[1].ravel(), scale, atol=0)
    assert results[2].ravel().tolist() == zero_point


@pytest.mark.parametrize(
    ("narrow", "low", "high", "x", "expected"),
    [
        (False, -0.1, 63.65, [-0.1, 0.1, 0.13, 63.8], [0, 0, 0.25, 63.75]),
        (False, -0.125, 63.625, [-0.3, -0.1, 63.6], [-0.25, 0, 63.5]),
        (True, 1, 64.5, [-1, 1.1, 70], [0, 1, 63.5]),
        (False, 0, 0, [-1, 1], [0, 0]),
    ],
)
def test_fake_quantization_nudges_its_range(narrow, low, high, x, expected):
    op = FakeQuantWithMinMaxVars(num_bits=8, narrow_range=narrow)
    assert_close(run_layer(op, *map(np.float32, (x, low, high))), expected)


def test_fake_quantization_per_channel():
    arrays = map(np.float32, ([[1.4, 1.4], [9, -9]], [0, -2], [3, 4]))
    assert_close(
        run_layer(FakeQuantWithMinMaxVarsPerChannel(num_bits=2), *arrays), [[1, 2], [3, -2]]
    )


@pytest.mark.parametrize(
    ("op", "constants", "message"),
    [
        (QuantDTypeCast(dst_t=32), [], "casting float32[2,2] to int8 needs a scale and zero point"),
        (Quantize(quantization=PER_CHANNEL), [], "3 scales do not fit axis 1 of [2,2]"),
        (Quantize(quantization=Quantization.per_tensor(0)), [], "must be positive and finite"),
        (DynamicQuant(dst_type=43), [], "dst_type 43 must be int8"),
        (FakeQuantWithMinMaxVars(), [0, 1], "num_bits must be from 2 to 16, not 0"),
        (FakeQuantWithMinMaxVars(num_bits=8), [1, 0], "the minimum is above the maximum"),
        (FakeQuantWithMinMaxVarsPerChannel(num_bits=8), [0, 1], "must hold 2 values"),
    ],
)
def test_refusal(op, constants, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, normal(2, 2), *np.float32(constants))
