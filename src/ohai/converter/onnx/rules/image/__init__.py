"""Operators that resample images."""

from ohai.converter.onnx.rules.image import regions as regions
from ohai.converter.onnx.rules.image import resize as resize
from ohai.converter.onnx.rules.image import sampling as sampling
