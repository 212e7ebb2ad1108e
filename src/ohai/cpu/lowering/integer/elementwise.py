"""Sums, products and tables of bytes."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.quantization import look_up, walk
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.graph import dtypes
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.integer import HEADROOM, LookUp, QuantizedArithmetic

_OPERATIONS = {AddFusion: lib.INT8_ADD, SubFusion: lib.INT8_SUBTRACT, MulFusion: lib.INT8_MULTIPLY}


@lowers(LookUp)
def lower_look_up(b: FragmentBuilder, op: LookUp) -> None:
    look_up(b, op.table, b.input(0, None))


@lowers(QuantizedArithmetic)
def lower_arithmetic(b: FragmentBuilder, op: QuantizedArithmetic) -> None:
    factors = op.factors
    unused = [0] * (3 - len(factors))
    walk(
        b,
        "int8_arithmetic",
        4 / b.lanes,
        *arranged(b, b.input(0, dtypes.INT8), b.input(1, dtypes.INT8)),
        operation=_OPERATIONS[type(op.core)],
        zero_points=[grid.zero_point.item() for grid in op.grids],
        multipliers=unused + [int(factor.multiplier) for factor in factors],
        exponents=unused + [int(factor.exponent) for factor in factors],
        headroom=HEADROOM,
        target=(op.target.zero_point.item(), *op.bounds),
    )
