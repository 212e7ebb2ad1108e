"""What is known of a graph's tensors before it runs: at given sizes, or for every size."""

from ohai.shapes.inference import infer_types
from ohai.shapes.proof import declared_form, prove_types

__all__ = ["declared_form", "infer_types", "prove_types"]
