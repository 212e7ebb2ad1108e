"""Gives the source's int64 and float64 tensors 32 bits, wherever that cannot change a result.

Devices and ohai's own kernels compute in 32 bits. Integers are built as int32, and widened or
checked afterwards. Doubles are built as they are, and narrowed afterwards.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ohai.converter.algebra import flow, symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.widths.doubles import narrow_doubles
from ohai.converter.widths.integers import mend_overflows
from ohai.converter.widths.operands import drop_idle_casts
from ohai.graph import Graph, Shape, Value


def settle_widths(main: Graph, long: Collection[Value], inputs: Sequence[Tensor]) -> None:
    """`long` has the results of the source's int64 arithmetic. Callers must precede callees."""
    declared = [value.type.shape if value.type else () for value in main.inputs]
    # Nothing may be proved from a declared size that a resize can change.
    _set_shapes(main.inputs, [symbols.declared(x.stored.shape) for x in inputs])
    narrow_doubles(main)
    mend_overflows(main, long, {x.value for x in inputs if not x.is_int32})
    _set_shapes(main.inputs, declared)
    flow.drop_unused(main)
    for graph in main.parts:
        drop_idle_casts(graph)


def _set_shapes(values: Sequence[Value], shapes: Sequence[Shape]) -> None:
    for value, shape in zip(values, shapes, strict=True):
        value.type = value.type and value.type.with_shape(shape)
