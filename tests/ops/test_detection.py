import math
import re

import numpy as np
import pytest
from helpers.layers import assert_close, run_layer
from helpers.single_node import normal, onnx_result

from ohai.errors import Error
from ohai.ops.detection import DetectionPostProcess, NonMaxSuppression, PriorBox


@pytest.mark.parametrize("most", [0, 3, 100])
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_matches_onnxruntime(centred, most):
    boxes, scores = np.abs(normal(2, 40, 4)), normal(2, 3, 40)
    limits = np.float32([0.2]), np.float32([-0.5])
    op = NonMaxSuppression(center_point_box=centred)
    y = run_layer(op, boxes, scores, np.int32([most]), *limits, fed=2)
    expected = onnx_result(
        "NonMaxSuppression", boxes, scores, np.int64([most]), *limits, center_point_box=centred
    )
    assert (y.dtype, y.shape, y.tolist()) == (np.int32, expected.shape, expected.tolist())


@pytest.mark.parametrize(
    ("limits", "expected"), [([], [0]), ([0.5], [0, 1]), ([0.49, -1], [0, 2]), ([1, 0.5], [])]
)
def test_suppression_of_a_plain_list_at_its_limits(limits, expected):
    boxes = np.float32([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 6, 6]])
    scores = np.float32([0.5, 0.5, 0])
    y = run_layer(NonMaxSuppression(), boxes, scores, np.int32(9), *np.float32(limits))
    assert y.tolist() == expected


def test_suppression_of_no_boxes():
    y = run_layer(NonMaxSuppression(), normal(1, 0, 4), normal(1, 2, 0), np.int32(5), fed=2)
    assert y.shape == (0, 3)


SSD = DetectionPostProcess(
    scale=(2, 4, 10, 5),
    nms_iou_threshold=0.5,
    nms_score_threshold=0.25,
    max_detections=3,
    detections_per_class=5,
    max_classes_per_detection=1,
    num_classes=2,
)
ANCHORS = np.float32([[1, 1, 2, 2], [1, 1.1, 2, 2], [10, 10, 2, 4]])
ENCODINGS = np.float32([[[0, 0, 0, 0], [0, 0, 0, 0], [5, 5, 2 * math.log(2), 4 * math.log(3)]]])
BOXES = np.float32([[0, 0, 2, 2], [0, 0.1, 2, 2.1], [10, 6, 14, 18]])
SCORES = np.float32([[[1, 0.9, 0.1], [1, 0.3, 0.8], [1, 0.2, 0.25]]])  # Background comes first.


@pytest.mark.parametrize("first_column", [0, 1])
@pytest.mark.parametrize(
    ("changes", "boxes", "classes"),
    [
        ({}, [0, 2], [0, 1]),
        ({"max_classes_per_detection": 2}, [0, 0, 2, 2], [0, 1, 1, 0]),
        ({"use_regular_nms": True}, [0, 1, 2], [0, 1, 1]),
        ({"use_regular_nms": True, "detections_per_class": 1}, [0, 1], [0, 1]),
        ({"nms_score_threshold": 2}, [], []),
    ],
)
def test_detection_post_process(changes, boxes, classes, first_column):
    op = SSD.replace(**changes)
    *tables, count = run_layer(op, ENCODINGS, SCORES[..., first_column:], ANCHORS, outputs=4)
    assert count.tolist() == [len(boxes)]
    columns = BOXES[boxes], classes, SCORES[0, :, 1:][boxes, classes]
    for found, expected in zip(tables, columns, strict=True):
        assert found.shape[1] == 3 * op.max_classes_per_detection
        assert_close(found[0, : len(boxes)], expected)
        assert not found[0, len(boxes) :].any()


def test_prior_boxes_come_before_all_variances():
    op = PriorBox(
        min_sizes=(4,),
        max_sizes=(9,),
        aspect_ratios=(1, 4, 0.25),
        variances=(1, 2, 3, 4),
        flip=True,
        offset=0.5,
    )
    y = run_layer(op, normal(1, 1, 2, 1), normal(1, 10, 20, 3))
    assert y.shape == (1, 32, 1, 2)
    boxes, variances = y.reshape(2, 8, 4)
    in_pixels = [
        [x - width / 2, 5 - height / 2, x + width / 2, 5 + height / 2]
        for x in (5, 15)
        for width, height in [(4, 4), (6, 6), (8, 2), (2, 8)]
    ]
    assert_close(boxes * [20, 10, 20, 10], in_pixels)
    assert variances.tolist() == [[1, 2, 3, 4]] * 8


MAPS = [normal(1, 2, 2, 1), normal(1, 8, 8, 3)]


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        (NonMaxSuppression(), [normal(1, 3, 4), normal(1, 1, 2)], "boxes [1,3,4] and scores [1,1"),
        (NonMaxSuppression(), [normal(3, 4), normal(3), np.int32([1, 2])], "must be one number"),
        (SSD, [ENCODINGS, SCORES, ANCHORS[:2]], "the anchors must be [3,4], not [2,4]"),
        (SSD.replace(num_classes=7), [ENCODINGS, SCORES, ANCHORS], "the scores must be [1,3,7]"),
        (SSD.replace(scale=()), [ENCODINGS, SCORES, ANCHORS], "must be four numbers"),
        (PriorBox(), MAPS, "min_sizes is needed"),
        (PriorBox(min_sizes=(1,), max_sizes=(2, 3)), MAPS, "max_sizes [2,3] must pair"),
        (PriorBox(min_sizes=(1,)), MAPS, "variances must hold 1 or 4 values, not 0"),
    ],
)
def test_refusal(op, arrays, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, *arrays)
