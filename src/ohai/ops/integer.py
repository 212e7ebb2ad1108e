"""Operators that rewrites make of a float operator and the conversions around it.

No file holds one. Each means exactly what its parts mean, and lets a kernel stay in integers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.fused import only_result
from ohai.ops.matmul import MatMulFusion
from ohai.ops.quantization import Dequantize, DynamicDequantize, Quantize
from ohai.ops.windows import Window

# A sum of this many products of 9-bit numbers is exact in a float.
_MOST_DEPTHWISE_TAPS = 256


def is_common_depthwise(filters: Shape, window: Window, groups: int, lanes: int) -> bool:
    """Whether a convolution has the form for which int8 has a depthwise kernel."""
    return (
        filters[::3] == (groups, 1)
        and groups >= lanes
        and window.kernel[1] in (3, 5)
        and window.stride[1] <= 2
        and window.dilation[1] == 1
        and math.prod(window.kernel) <= _MOST_DEPTHWISE_TAPS
    )


class Quantized(Operator):
    """`encoder(core(decoded inputs))`. Inputs beyond the decoders, such as a bias, are floats."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "iu"

    core: Operator
    decoders: tuple[Dequantize, ...]
    encoder: Quantize

    def infer(self, *inputs: Operand) -> TensorType:
        real = [only_result(op.infer(q)) for op, q in zip(self.decoders, inputs, strict=False)]
        return self.encoder.infer(only_result(self.core.infer(*real, *inputs[len(real) :])))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return self.core.flops(inputs, result)

    def reference(self, *inputs: Array) -> Array:
        real = [op.reference(q) for op, q in zip(self.decoders, inputs, strict=False)]
        return self.encoder.reference(self.core.reference(*real, *inputs[len(real) :]))


class DynamicProduct(Operator):
    """The float product of DynamicQuant's three outputs with int8 weights, and a bias."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "i"

    core: MatMulFusion
    decoder: Dequantize

    def infer(
        self, q: Operand, scale: Operand, zero_point: Operand, weights: Operand, *bias: Operand
    ) -> TensorType:
        x = only_result(DynamicDequantize().infer(q, scale, zero_point))
        return self.core.infer(x, only_result(self.decoder.infer(weights)), *bias)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return self.core.flops((inputs[0], *inputs[3:]), result)

    def reference(
        self, q: Array, scale: Array, zero_point: Array, weights: Array, *bias: Array
    ) -> Array:
        x = DynamicDequantize().reference(q, scale, zero_point)
        return self.core.reference(x, self.decoder.reference(weights), *bias)
