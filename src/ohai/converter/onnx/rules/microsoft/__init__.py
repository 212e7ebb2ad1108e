"""ONNX Runtime's own operators, which its optimiser, quantisers and model builders write."""

from ohai.converter.onnx.rules.microsoft import activation as activation
from ohai.converter.onnx.rules.microsoft import attention as attention
from ohai.converter.onnx.rules.microsoft import blocks as blocks
from ohai.converter.onnx.rules.microsoft import grouped_attention as grouped_attention
from ohai.converter.onnx.rules.microsoft import layers as layers
from ohai.converter.onnx.rules.microsoft import normalization as normalization
from ohai.converter.onnx.rules.microsoft import quantization as quantization
from ohai.converter.onnx.rules.microsoft import rotary as rotary
from ohai.converter.onnx.rules.microsoft.registry import SCHEMAS as SCHEMAS
