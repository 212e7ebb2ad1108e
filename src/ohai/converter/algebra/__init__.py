"""Tensor algebra that builds a graph of primitives as it is used. It knows nothing of ONNX."""
