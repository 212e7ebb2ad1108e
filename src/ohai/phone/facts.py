"""What MindSpore Lite on a phone accepts, for the passes that write files and the rules alike."""

from __future__ import annotations

from ohai.graph import Format, Operator
from ohai.ops.activation import PReLUFusion
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.layout import DepthMove
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import LRN, InstanceNorm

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


def needed_label(op: Operator) -> Format | None:
    """The layout label that the first input must have, if the kernel reads it."""
    if op.is_channels_last or isinstance(op, DepthMove | LRN | PReLUFusion):
        return Format.NHWC
    return Format.NCHW if isinstance(op, InstanceNorm) else None
