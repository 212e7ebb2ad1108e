"""What MindSpore Lite on a phone accepts, for the passes that write files and the rules alike."""

from __future__ import annotations

import math

from ohai.graph import DType, Format, Graph, Operator, QuantType, Shape, Value, dtypes
from ohai.ops.activation import PReLUFusion
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.layout import DepthMove
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import LRN, InstanceNorm
from ohai.ops.recurrent import LSTM
from ohai.ops.windows import Window, span

# What a kernel can apply to its own results.
FUSED_ACTIVATIONS = (ActivationType.NO_ACTIVATION, ActivationType.RELU, ActivationType.RELU6)
# The float kernels that do apply it. Those of SubFusion and DivFusion ignore theirs.
ENDS_IN_ACTIVATION = (
    Conv2DFusion
    | Conv2dTransposeFusion
    | MatMulFusion
    | FullConnection
    | AddFusion
    | MulFusion
    | ScaleFusion
)

# The int8 sigmoid is wrong for an input of 127, and the leaky ReLU for most zero points.
INT8_ACTIVATIONS = (
    ActivationType.RELU,
    ActivationType.RELU6,
    ActivationType.TANH,
    ActivationType.HSWISH,
)
# The primitives that only move data and have an int8 kernel.
INT8_MOVES = ("ExpandDims", "Reshape", "Split", "Squeeze", "Transpose", "Unsqueeze")
# The window of an int8 average is summed in 16 bits.
LARGEST_INT8_AVERAGE = 256

_CASTS = {
    dtypes.FLOAT32: (dtypes.BOOL, dtypes.UINT8, dtypes.INT16, dtypes.INT32, dtypes.INT64),
    dtypes.BOOL: (dtypes.INT32,),
    dtypes.INT32: (dtypes.INT64,),
    dtypes.INT64: (dtypes.INT32,),
    dtypes.UINT8: (),
    dtypes.FLOAT16: (),
}
_AVX512_FLOATS = 16
_MOST_FLOATS = 1 << 29


def needed_label(op: Operator) -> Format | None:
    """The layout label that the first input must have, if the kernel reads it."""
    if op.is_channels_last or isinstance(op, DepthMove | LRN | PReLUFusion):
        return Format.NHWC
    return Format.NCHW if isinstance(op, InstanceNorm) else None


def casts(source: DType, target: DType) -> bool:
    """Any of the types that it reads can become a float, too."""
    is_float = target in (dtypes.FLOAT32, dtypes.FLOAT16)
    return source == target or (source in _CASTS and (is_float or target in _CASTS[source]))


def whole_units(op: Operator, units: int, batch: int | None) -> int:
    """The fewest units, from `units` on, that x86 builds get right. None is any batch.

    Their LSTM of one sample and their GRU of several take the state for whole tiles.
    """
    tile, is_spared = (8, batch not in (1, None)) if isinstance(op, LSTM) else (16, batch == 1)
    return units if is_spared else units + -units % tile


def is_depthwise(op: Conv2DFusion, w: Shape) -> bool:
    return len(w) == 4 and op.group == w[0] > 1 and w[3] == 1


def has_tap_beside_image(window: Window, width: int) -> bool:
    """Whether a depthwise kernel counts fewer than no pixels for a column of its filter."""
    stride, dilation, outputs = window.stride[1], window.dilation[1], window.output[1]
    for tap in 0, window.kernel[1] - 1:
        ahead = window.before[1] - tap * dilation + stride - 1
        if min(outputs, int((ahead + width) / stride)) < max(0, int(ahead / stride)):
            return True
    return False


def may_have_tap_beside_image(op: Conv2DFusion, w: Shape) -> bool:
    """At some width. Padding by one pixel is safe at any."""
    if op.pad_mode == PadMode.SAME:
        return span(w[2], max(op.dilation[1:], default=1)) > 3
    return max(op.pad_list[2:], default=0) > 1


def pads_output_rows(op: Conv2DFusion, w: Shape) -> bool:
    """Whether the AVX-512 kernel needs a copy of its result, with more channels."""
    if len(w) != 4 or op.group != 1 or w[0] % _AVX512_FLOATS == 0 or w[1:3] == (1, 1):
        return False
    return w[3] > 16 or (w[1] == 1 and w[2] > 128)


def overflows_padded_rows(y: Shape) -> bool:
    """It sizes that copy by the width twice."""
    return math.prod(y[:3]) * y[2] * (y[3] + -y[3] % _AVX512_FLOATS) >= _MOST_FLOATS


def decoded_weights(model: Graph) -> set[Value]:
    """The quantised constants that become floats as the model is built."""
    nodes = (n for part in model.parts for n in part.nodes if n.quant_type == QuantType.WEIGHT)
    return {v for node in nodes for v in node.inputs if v.quantization and v.data is not None}
