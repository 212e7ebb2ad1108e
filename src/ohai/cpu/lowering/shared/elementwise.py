"""Element-wise steps. They work in the order in which their largest input lies in memory."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.shared import integers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import IDENTITY, Function, apply, elementwise
from ohai.cpu.steps.views import View, memory_order
from ohai.graph import dtypes
from ohai.ops.shapes import inverse


def arranged(b: FragmentBuilder, *inputs: View, may_fail: bool = False) -> list[View]:
    """The node's output, then `inputs`: copied if they lie across the output's memory.

    A step that `may_fail` overwrites no input, as they must then say why.
    """
    largest = max(inputs, key=lambda x: x.size if 0 not in x.strides else 0)
    like = largest.broadcast(b.types[0].shape)
    out = b.output(strided=True, like=like, over=None if may_fail else largest)
    order = memory_order(out)
    inner = next((axis for axis in reversed(order) if out.shape[axis] > 1), None)
    views = [out]
    for x in inputs:
        if inner is not None and x.broadcast(out.shape).strides[inner] not in (0, 1):
            x = x.broadcast((1,) * (out.rank - x.rank) + x.shape)
            x = b.dense(x.permuted(order)).permuted(inverse(order))
        views.append(x)
    return views


def map_input(b: FragmentBuilder, function: Function) -> None:
    apply(b, function, *arranged(b, b.input(0)))


def map_scaled_input(b: FragmentBuilder, scale: float, shift: float, function: Function) -> None:
    if (scale, shift) == (1, 0):
        map_input(b, function)
    else:
        views = *arranged(b, b.input(0)), b.table(scale), b.table(shift)
        elementwise(b, lib.OPERATION_MULTIPLY_ADD, *views, then=function)


def combine(
    b: FragmentBuilder, name: str, out: View, *inputs: View, then: Function = IDENTITY
) -> None:
    if inputs[0].dtype == dtypes.FLOAT32:
        if name == "FLOOR_DIVIDE":
            if then != IDENTITY:
                raise NotNative
            name, then = "DIVIDE", Function(lib.FUNCTION_FLOOR)
        elementwise(b, getattr(lib, f"OPERATION_{name}"), out, *inputs, then=then)
    elif then == IDENTITY and hasattr(lib, f"INTEGER_{name}"):
        integers.arithmetic(b, getattr(lib, f"INTEGER_{name}"), out, *inputs)
    else:
        raise NotNative
