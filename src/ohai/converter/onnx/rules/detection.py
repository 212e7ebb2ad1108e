"""Non-maximum suppression."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.detection import NonMaxSuppression


@rule("NonMaxSuppression")
def non_max_suppression(
    node: SourceNode,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    return node.builder.emit(
        NonMaxSuppression(center_point_box=node["center_point_box"]),
        boxes,
        scores,
        [0] if most is None else most,
        boxes.like([0]) if overlap is None else overlap,
        boxes.like([float("-inf")]) if least_score is None else least_score,
        shape=(symbols.fresh(), 3),
        dtype=dtypes.INT32,
    )
