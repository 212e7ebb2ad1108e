"""Makes a float graph smaller or quicker. Each function returns a new graph, in file form."""

from ohai.passes.quantizer.full import quantize_full
from ohai.passes.quantizer.weights import quantize_dynamic, quantize_weights, to_float16

__all__ = ["quantize_dynamic", "quantize_full", "quantize_weights", "to_float16"]
