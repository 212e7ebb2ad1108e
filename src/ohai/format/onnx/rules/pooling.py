"""Pooling, which ONNX does in NCHW."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, Untranslatable
from ohai.format.onnx.registry import FLOATS, rule
from ohai.format.onnx.rules.activation import fused
from ohai.format.onnx.rules.convolution import Attributes, same_padding, stated_padding
from ohai.graph import Shape
from ohai.ops import windows
from ohai.ops.attributes import PadMode, RoundMode
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.ops.pooling import MaxPoolFusion, Pooling
from ohai.ops.windows import Window


@rule(Pooling, types=FLOATS)
def pooling(b: OnnxBuilder, op: Pooling, results: Results, x: OnnxTensor) -> Source:
    kind = "MaxPool" if isinstance(op, MaxPoolFusion) else "AveragePool"
    planar = b.transpose(x, TO_NCHW)
    if op.global_:
        y = b.op(f"Global{kind}", planar)
    else:
        window = op.window(x.stand_in.shape)
        padding = _pool_padding(op, x, window)
        y = b.op(kind, planar, kernel_shape=window.kernel, strides=window.stride, **padding)
    return b.transpose(fused(b, y, x, op.activation_type), TO_NHWC)


def _pool_padding(op: Pooling, x: OnnxTensor, window: Window) -> Attributes:
    if op.pad_mode == PadMode.SAME:
        return same_padding(x, window)
    if -1 not in x.dims[1:3]:
        # Padding up to the last window takes care of rounding up, which runtimes disagree about.
        reach: Shape = window.after(x.dims[1:3])
        padding: Attributes = {"pads": [*window.before, *reach]}
    else:
        rounds_up = op.round_mode == RoundMode.CEIL
        stated = zip(windows.paddings(op.pad), window.stride, strict=True)
        reach = tuple(after + (stride - 1) * rounds_up for (_, after), stride in stated)
        padding = stated_padding(op.pad) | {"ceil_mode": int(rounds_up)}
    if any(
        pad >= size for pad, size in zip((*window.before, *reach), window.kernel * 2, strict=True)
    ):
        raise Untranslatable("a window lies wholly in the padding")
    return padding
