"""A normalisation of rows that was spelled out."""

from __future__ import annotations

from ohai.cpu.lowering.normalization import normalize_rows
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.ops.fused import RowNorm


@lowers(RowNorm)
def lower_row_norm(b: FragmentBuilder, op: RowNorm) -> None:
    x = b.input(0)
    if x.shape != b.types[0].shape:
        raise NotNative  # The parameters broadcast the result.
    others = {"uncentred": int(not op.centred), "gamma": b.vector(1), "beta": b.vector(2)}
    normalize_rows(b, b.output(over=x), x, x.shape[-1], op.epsilon, **others)
