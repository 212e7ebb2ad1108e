"""A rule for each TensorFlow Lite operator, filed by the families of `ops`.

Rules compute on real numbers. `translation` does the dequantising and the rounding around them.
"""

from ohai.converter.tflite.rules import (  # noqa: F401
    activation,
    arithmetic,
    comparison,
    control,
    convolution,
    detection,
    expanding,
    generation,
    image,
    indexing,
    joining,
    layout,
    matmul,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    reshaping,
    scatter,
    selection,
    slicing,
    softmax,
    unary,
)
from ohai.converter.tflite.rules.registry import CUSTOM_RULES, RULES, SourceNode

__all__ = ["CUSTOM_RULES", "RULES", "SourceNode"]
