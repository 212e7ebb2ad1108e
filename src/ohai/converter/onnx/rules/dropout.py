"""Dropout, which does nothing outside training."""

from __future__ import annotations

from ohai.converter.algebra.movement import full, sizes
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import dtypes


@rule("Dropout")
def dropout(
    node: SourceNode, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> list[Tensor]:
    node.ignore("ratio", "seed", "is_test")
    may_train = training is not None and scalar(training).number != 0
    if may_train and (ratio is None or ratio.number != 0):
        raise UnsupportedError("training mode is not supported; export the model for inference")
    if 1 not in node.wanted:
        return [x]
    return [x, full(node.builder, sizes(x), 1, dtypes.BOOL if node.version >= 10 else x.dtype)]
