"""The translation of graphs to ONNX, for export and for the devices that read it."""

from ohai.errors import UnsupportedError

try:
    import onnx as _onnx  # noqa: F401
except ImportError:
    raise UnsupportedError("writing ONNX needs the package onnx: pip install onnx") from None

from ohai.format.onnx.export import export_onnx, save_onnx
from ohai.format.onnx.translation import refusals, translate

__all__ = ["export_onnx", "refusals", "save_onnx", "translate"]
