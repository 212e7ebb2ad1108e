import re

import numpy as np
import pytest
from helpers.layers import assert_close, nchw, nhwc, run_layer
from helpers.single_node import normal, onnx_result, table

from ohai.errors import Error
from ohai.ops.attributes import CoordinateTransformMode as Mode
from ohai.ops.attributes import ResizeMethod as Method
from ohai.ops.image import CropAndResize, Resize, ROIPooling

X = normal(2, 5, 7, 3)
# Each pixel is ten times its row plus its column, so interpolation gives back the position.
GRID = np.add.outer(np.arange(4) * 10, np.arange(5)).astype("f").reshape(1, 4, 5, 1)

# Half-pixel cubic is not here: it clamps its position at 0, which ONNX's does not.
MODES = [
    (m, c) for m in Method for c in Mode if m >= 0 and (m, c) != (Method.CUBIC, Mode.HALF_PIXEL)
]


@pytest.mark.parametrize("size", [(10, 14), (3, 4), (2, 11)])
@pytest.mark.parametrize(("method", "mode"), MODES)
def test_resize_matches_onnxruntime(method, mode, size):
    op = Resize(method=method, coordinate_transform_mode=mode, cubic_coeff=-0.75)
    attributes = {
        "mode": method.name.lower(),
        "coordinate_transformation_mode": mode.name.lower(),
        "nearest_mode": "round_prefer_ceil" if mode == Mode.ALIGN_CORNERS else "floor",
    }
    x, scales = normal(2, 4, 8, 3), np.float32([1, 1, size[0] / 4, size[1] / 8])
    expected = onnx_result("Resize", nchw(x), normal(0), scales, **attributes)
    assert_close(run_layer(op, x, np.int32(size)), nhwc(expected))


SIZES = {
    "attributes": ([], (3, 4)),
    "sizes in NHWC order": ([np.int64([2, 6, 9, 3])], (6, 9)),
    "scales round": ([np.float32([0.5, 1.3])], (3, 9)),
    "scales in NHWC order": ([np.float32([1, 2, 3, 1])], (10, 21)),
    "zoom": ([np.int32([2])], (9, 13)),
}


@pytest.mark.parametrize("fed", [1, 2])
@table(("size", "plane"), SIZES)
def test_resize_size_forms(size, plane, fed):
    assert run_layer(Resize(new_height=3, new_width=4), X, *size, fed=fed).shape == (2, *plane, 3)


@pytest.mark.parametrize(
    ("method", "x", "expected"),
    [
        (Method.NEAREST, np.int32([1 << 30 | 1, 7]), [1 << 30 | 1, 1 << 30 | 1, 7, 7]),
        (Method.NEAREST, np.array([True, False]), [True, True, False, False]),
        (Method.LINEAR, np.uint8([0, 255]), [0, 128, 255, 255]),
    ],
)
def test_resize_of_other_types(method, x, expected):
    y = run_layer(Resize(method=method, new_height=1, new_width=4), x.reshape(1, 1, 2, 1))
    assert (y.dtype, y.ravel().tolist()) == (x.dtype, expected)


CROPS = {
    "corners": (Method.LINEAR, [0, 0, 1, 1], (2, 3), [[0, 2, 4], [30, 32, 34]]),
    "between pixels": (Method.LINEAR, [0.5, 0.125, 0.5, 0.375], (1, 2), [[15.5, 16.5]]),
    "one sample is the centre": (Method.LINEAR, [0, 0, 1, 1], (1, 1), [[17]]),
    "flipped": (Method.LINEAR, [0, 1, 0, 0], (1, 2), [[4, 0]]),
    "outside": (Method.LINEAR, [0, -1, 2, 1], (2, 3), [[-1, 0, 4], [-1, -1, -1]]),
    "nearest": (Method.NEAREST, [0.4, 0.1, 0.4, 0.4], (1, 2), [[10, 12]]),
}


@table(("method", "box", "size", "expected"), CROPS)
def test_crop_and_resize(method, box, size, expected):
    images = np.concatenate([GRID + 100, GRID])
    op = CropAndResize(method=method, extrapolation_value=-1)
    y = run_layer(op, images, np.float32([box]), np.int32([1]), np.int32(size))
    assert_close(y[0, ..., 0], expected)


def test_roi_pooling_matches_onnxruntime():
    regions = np.float32([[0, 0, 0, 8, 12], [1, 2, 3, 5, 9], [1, 4, 4, 4, 4], [0, 6, 9, 20, 30]])
    y = run_layer(ROIPooling(pooled_h=2, pooled_w=3, scale=0.5), X, regions)
    x_first = regions[:, [0, 2, 1, 4, 3]]
    expected = onnx_result("MaxRoiPool", nchw(X), x_first, pooled_shape=(2, 3), spatial_scale=0.5)
    assert_close(y, nhwc(expected))


def test_empty_inputs():
    size = np.int32([2, 4])
    assert run_layer(Resize(), X[:0], size).shape == (0, 2, 4, 3)
    assert run_layer(CropAndResize(), X, normal(0, 4), np.int32([]), size).shape == (0, 2, 4, 3)
    assert run_layer(ROIPooling(pooled_h=2, pooled_w=4), X, normal(0, 5)).shape == (0, 2, 4, 3)


POOL = ROIPooling(pooled_h=1, pooled_w=1, scale=1)


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        (Resize(), [X], "cannot resize [2,5,7,3] to [0,0]"),
        (Resize(), [X, np.int32([1, 2, 3])], "the size must hold 2 or 4 values"),
        (Resize(), [X, np.float32([1, np.inf])], "cannot scale by [1.0,inf]"),
        (Resize(), [X, np.int32([1 << 20, 1 << 20])], "OHAI_MAX_TENSOR_BYTES"),
        (Resize(), [X[:, :0], np.int32([2, 2])], "from the empty [2,0,7,3]"),
        (Resize(method=Method.UNKNOWN), [X], "is not LINEAR, NEAREST or CUBIC"),
        (Resize(preserve_aspect_ratio=True), [X], "preserve_aspect_ratio is not supported"),
        (CropAndResize(), [X, normal(1, 4), np.int32([2]), np.int32([1, 1])], "image 2 is outside"),
        (CropAndResize(), [X, normal(1, 3), np.int32([0]), np.int32([1, 1])], "rows of 4 floats"),
        (POOL, [X, np.float32([[-1, 0, 0, 1, 1]])], "image -1 is outside a batch of 2"),
        (POOL, [X, np.float32([[0, np.nan, 0, 1, 1]])], "not a finite number"),
    ],
)
def test_refusal(op, arrays, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, *arrays)
