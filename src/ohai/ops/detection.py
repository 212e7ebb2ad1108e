"""The boxes of object detectors: priors, decoding and non-maximum suppression."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType, dtypes
from ohai.ops.registry import operator
from ohai.ops.shapes import require_integers, require_rank, require_same_dtype, require_shape
from ohai.support.text import dims


def suppress(corners: Array, scores: Array, eligible: Array, most: int, iou_limit: float) -> Array:
    """The indices of the best boxes, best first, none overlapping a better one beyond the limit."""
    queue = np.flatnonzero(eligible)
    queue = queue[np.argsort(-scores[queue], kind="stable")]
    low, high = corners[:, :2], corners[:, 2:]
    areas = np.maximum(high - low, 0).prod(1)
    kept: list[int] = []
    while queue.size and len(kept) < most:
        best, queue = queue[0], queue[1:]
        kept.append(best)
        sides = np.minimum(high[queue], high[best]) - np.maximum(low[queue], low[best])
        shared = np.maximum(sides, 0).prod(1)
        union = areas[queue] + areas[best] - shared
        queue = queue[~(shared / np.where(union > 0, union, 1) > iou_limit)]
    return np.array(kept, np.int32)


def _corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


@operator
class NonMaxSuppression(Operator):
    """Gives rows of (batch, class, box) for batches of boxes, and box indices for a plain list."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    center_point_box: int = 0

    def infer(
        self,
        boxes: Operand,
        scores: Operand,
        most: Operand | None = None,
        iou_limit: Operand | None = None,
        score_limit: Operand | None = None,
    ) -> TensorType:
        require_same_dtype(boxes, scores)
        expected = (*scores.shape[:-2], *scores.shape[-1:], 4)
        if scores.rank not in (1, 3) or boxes.shape != expected:
            raise ShapeError(
                f"boxes {dims(boxes.shape)} and scores {dims(scores.shape)} must be "
                "[batch,n,4] and [batch,classes,n], or [n,4] and [n]"
            )
        if most is not None and most.size:
            require_integers(most, "the most boxes per class")
        limits = [limit for limit in (most, iou_limit, score_limit) if limit is not None]
        for limit in limits:
            if limit.size > 1:
                raise ShapeError(f"a limit must be one number, not {limit}")
        values = [operand.values() for operand in (boxes, scores, *limits)]
        return TensorType(dtypes.INT32, self.reference(*values).shape)

    def reference(self, boxes: Array, scores: Array, *limits: Array) -> Array:
        given = [limit.item() if limit.size else 0 for limit in limits]
        most, iou_limit, score_limit = [*given, 0, 0, 0][:3]
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.center_point_box:
            corners = _corners(first, np.abs(second))
        else:
            corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
        eligible = scores > score_limit
        if scores.ndim == 1:
            return suppress(corners, scores, eligible, most, iou_limit)
        rows = [
            (batch, label, box)
            for batch, label in np.argwhere(eligible.any(2))
            for box in suppress(
                corners[batch], scores[batch, label], eligible[batch, label], most, iou_limit
            )
        ]
        return np.array(rows, np.int32).reshape(-1, 3)


@operator
class DetectionPostProcess(Operator):
    """TensorFlow Lite's SSD head. Gives boxes, classes, scores and their count, all as floats."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    format: Format = Format.NCHW
    input_size: int = 0
    scale: tuple[float, ...] = ()  # Ordered h, w, x, y.
    nms_iou_threshold: float = 0.0
    nms_score_threshold: float = 0.0
    max_detections: int = 0
    detections_per_class: int = 0
    max_classes_per_detection: int = 0
    num_classes: int = 0
    use_regular_nms: bool = False
    out_quantized: bool = False

    def infer(self, encodings: Operand, scores: Operand, anchors: Operand) -> list[TensorType]:
        if len(self.scale) != 4 or 0 in self.scale:
            raise BadAttribute(f"scale {list(self.scale)} must be four numbers other than 0")
        if min(self.max_detections, self.max_classes_per_detection, self.num_classes) < 1:
            raise BadAttribute(
                "max_detections, max_classes_per_detection and num_classes must be positive"
            )
        require_same_dtype(encodings, scores, anchors)
        require_rank(scores, 3, "the scores")
        count, columns = scores.shape[1:]
        background = 1 if columns > self.num_classes else 0
        require_shape(scores, (1, count, self.num_classes + background), "the scores")
        require_shape(encodings, (1, count, 4), "the box encodings")
        require_shape(anchors, (count, 4), "the anchors")
        return [encodings.with_shape(shape) for shape in self._output_shapes()]

    def reference(self, encodings: Array, scores: Array, anchors: Array) -> list[Array]:
        h_scale, w_scale, x_scale, y_scale = self.scale
        offsets = encodings[0] / np.array([y_scale, x_scale, h_scale, w_scale], encodings.dtype)
        centres, sizes = anchors[:, :2], anchors[:, 2:]
        corners = _corners(offsets[:, :2] * sizes + centres, np.exp(offsets[:, 2:]) * sizes)
        scores = scores[0, :, -self.num_classes :]
        select = self._select_by_class if self.use_regular_nms else self._select_by_box
        boxes, classes = select(corners, scores)
        *tables, count = [np.zeros(shape, encodings.dtype) for shape in self._output_shapes()]
        columns = corners[boxes], classes, scores[boxes, classes]
        for table, found in zip(tables, columns, strict=True):
            table[0, : len(found)] = found
        return [*tables, count + len(boxes)]

    def _output_shapes(self) -> list[Shape]:
        slots = self.max_detections * self.max_classes_per_detection
        return [(1, slots, 4), (1, slots), (1, slots), (1,)]

    def _suppress(self, corners: Array, scores: Array, most: int) -> Array:
        eligible = scores >= self.nms_score_threshold
        return suppress(corners, scores, eligible, most, self.nms_iou_threshold)

    def _select_by_box(self, corners: Array, scores: Array) -> tuple[Array, Array]:
        """One suppression by each box's best score, then each survivor's best classes."""
        boxes = self._suppress(corners, scores.max(1), self.max_detections)
        classes = np.argsort(-scores[boxes], 1, kind="stable")[:, : self.max_classes_per_detection]
        return boxes.repeat(classes.shape[1]), classes.ravel()

    def _select_by_class(self, corners: Array, scores: Array) -> tuple[Array, Array]:
        """A suppression for each class, then the best survivors of all."""
        kept = [self._suppress(corners, column, self.detections_per_class) for column in scores.T]
        boxes = np.concatenate(kept)
        classes = np.arange(len(kept)).repeat([len(survivors) for survivors in kept])
        best = np.argsort(-scores[boxes, classes], kind="stable")[: self.max_detections]
        return boxes[best], classes[best]


@operator
class PriorBox(Operator):
    """Caffe's SSD priors, as (x1, y1, x2, y2). Memory holds all boxes, then all variances."""

    growth: ClassVar[float] = 2
    ignores_values: ClassVar[bool] = True

    min_sizes: tuple[int, ...] = ()
    max_sizes: tuple[int, ...] = ()
    aspect_ratios: tuple[float, ...] = ()
    variances: tuple[float, ...] = ()
    image_size_w: int = 0
    image_size_h: int = 0
    step_w: float = 0.0
    step_h: float = 0.0
    clip: bool = False  # Ignored, as it is on devices.
    flip: bool = False
    offset: float = 0.0

    def infer(self, features: Operand, image: Operand) -> TensorType:
        require_rank(features, 4, "the feature map")
        require_rank(image, 4, "the image")
        sizes = (*self.min_sizes, *self.max_sizes, *self.aspect_ratios)
        if not self.min_sizes or not all(0 < size < math.inf for size in sizes):
            raise BadAttribute("min_sizes is needed, and all sizes and ratios must be positive")
        if len(self.max_sizes) not in (0, len(self.min_sizes)):
            raise BadAttribute(f"max_sizes {dims(self.max_sizes)} must pair with min_sizes")
        if len(self.variances) not in (1, 4):
            raise BadAttribute(f"variances must hold 1 or 4 values, not {len(self.variances)}")
        per_cell = len(self.min_sizes) * (1 + len(self._ratios())) + len(self.max_sizes)
        return TensorType(dtypes.FLOAT32, (1, 4 * per_cell * math.prod(features.shape[1:3]), 1, 2))

    def reference(self, features: Array, image: Array) -> Array:
        height, width = features.shape[1:3]
        if height * width == 0:
            return np.empty((1, 0, 1, 2), np.float32)
        extent = (
            _extent(self.step_w, width, self.image_size_w, image.shape[2]),
            _extent(self.step_h, height, self.image_size_h, image.shape[1]),
        )
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
        centres = (cells[:, :, None] + self.offset) / (width, height)
        boxes = _corners(centres, self._box_sizes() / extent)
        both = np.stack([boxes, np.broadcast_to(self.variances, boxes.shape)])
        return both.astype(np.float32).reshape(1, -1, 1, 2)

    def _ratios(self) -> list[float]:
        """The distinct aspect ratios other than 1, each followed by its inverse if `flip`."""
        distinct = {1.0: 1.0}
        for ratio in self.aspect_ratios:
            for candidate in (ratio, 1 / ratio) if self.flip else (ratio,):
                distinct.setdefault(round(candidate, 5), candidate)
        return list(distinct.values())[1:]

    def _box_sizes(self) -> Array:
        """The (width, height) in pixels of each of a cell's boxes."""
        stretch = np.sqrt(self._ratios())
        sizes = []
        for index, least in enumerate(self.min_sizes):
            squares = [least, *(math.sqrt(least * m) for m in self.max_sizes[index : index + 1])]
            sizes.append(np.stack([squares, squares], axis=1))
            sizes.append(np.stack([least * stretch, least / stretch], axis=1))
        return np.concatenate(sizes)


def _extent(step: float, cells: int, declared: int, actual: int) -> float:
    """The pixels that a feature map's `cells` span."""
    if step > 0:
        return step * cells
    return declared if declared > 0 else actual
