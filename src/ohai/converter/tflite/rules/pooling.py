"""Pools."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import sqrt
from ohai.converter.algebra.pooling import average_pool, max_pool
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.convolution import read_window
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.layout import TO_NHWC


@rule("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
def pool(node: SourceNode, x: Tensor) -> Tensor:
    axes = read_window(node, x, (node["filter_h"], node["filter_w"]))
    x = x.viewed(TO_NHWC)
    if node.kind == "L2_POOL_2D":
        y = sqrt(average_pool(x * x, axes))
    else:
        y = max_pool(x, axes) if node.kind == "MAX_POOL_2D" else average_pool(x, axes)
    return node.activated(y.transpose(TO_NHWC))
