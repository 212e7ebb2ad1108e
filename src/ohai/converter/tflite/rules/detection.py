"""The head of an SSD detector."""

from __future__ import annotations

import struct

from flatbuffers import flexbuffers

from ohai.converter.algebra.movement import cut
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ModelError
from ohai.graph import Format
from ohai.ops.detection import DetectionPostProcess

_DEFAULT_PER_CLASS = 100


@rule("TFLite_Detection_PostProcess", is_custom=True)
def post_process(node: SourceNode, boxes: Tensor, scores: Tensor, anchors: Tensor) -> list[Tensor]:
    op = _operator(node.custom_options)
    slots = op.max_detections * op.max_classes_per_detection
    shapes = (1, slots, 4), (1, slots), (1, slots), (1,)
    # Columns beyond the fourth hold key points.
    inputs = [cut(boxes, 2, 0, 4) if boxes.shape[2] > 4 else boxes, scores, anchors]
    return node.builder.emit_many(op, inputs, [(boxes.dtype, shape) for shape in shapes])


def _operator(stored: bytes) -> DetectionPostProcess:
    def number(key: str, default: int | None = None) -> float:
        try:
            option = flexbuffers.GetRoot(stored).AsMap[key]
            return float(option.AsInt if option.IsBool else option.AsFloat)
        except KeyError:
            if default is None:
                raise ModelError(f"its option {key} is missing") from None
            return default
        except struct.error:
            raise ModelError("its options are damaged") from None

    return DetectionPostProcess(
        format=Format.NHWC,
        scale=tuple(number(f"{axis}_scale") for axis in "hwxy"),
        nms_iou_threshold=number("nms_iou_threshold"),
        nms_score_threshold=number("nms_score_threshold"),
        max_detections=int(number("max_detections")),
        detections_per_class=int(number("detections_per_class", _DEFAULT_PER_CLASS)),
        max_classes_per_detection=int(number("max_classes_per_detection")),
        num_classes=int(number("num_classes")),
        use_regular_nms=bool(number("use_regular_nms", 0)),
    )
