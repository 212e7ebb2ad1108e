"""The attributes that describe a sliding window."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis, same_padded
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.errors import ShapeError
from ohai.graph import Shape
from ohai.support.text import dims


def read_axes(node: SourceNode, x: Tensor, kernel: Shape) -> list[Axis]:
    """The window as the attributes list it, whatever `auto_pad` says."""
    count = x.rank - 2
    strides, dilations = (node.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = node.get("pads") or (0,) * 2 * count
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {count} or count < 1:
        raise ShapeError(f"its window does not fit the input {dims(symbols.declared(x.shape))}")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise ShapeError("its kernel, strides and dilations must be positive, and no pad negative")
    return list(map(Axis, kernel, strides, dilations, pads[:count], pads[count:]))


def auto_pad(node: SourceNode) -> str:
    return str(node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""))


def read_window(node: SourceNode, x: Tensor, kernel: Shape) -> list[Axis]:
    axes, mode = read_axes(node, x, kernel), auto_pad(node)
    return same_padded(axes, x.shape[2:], mode) if mode.startswith("SAME") else axes
