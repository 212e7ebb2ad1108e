"""ONNX Runtime's own operators, which its optimiser, quantisers and model builders write."""

from ohai.converter.onnx.rules.microsoft import activation as activation
from ohai.converter.onnx.rules.microsoft.registry import SCHEMAS as SCHEMAS
