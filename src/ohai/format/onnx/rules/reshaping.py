"""Operators that give the same elements another shape."""

from __future__ import annotations

import math

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import rule
from ohai.graph import Operator, Shape, dtypes
from ohai.ops import reshaping


def integers(b: OnnxBuilder, parameter: OnnxTensor) -> Source:
    """A shape or the like, which may be computed, as the int64 vector that ONNX wants."""
    if parameter.data is not None:
        return int64s(parameter.ints())
    return b.reshape(b.cast(parameter, dtypes.INT64), (math.prod(parameter.shape),))


@rule(reshaping.Reshaping)
def reshape(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    """The result's shape says it all, unless several of its sizes vary."""
    wanted = results[0].dims
    if isinstance(op, reshaping.Squeeze | reshaping.Unsqueeze) and not x.is_fixed:
        axes = given[0].ints() if given else op.axis
        if not axes:
            raise Untranslatable("without axes, its rank depends on sizes that vary")
        return b.op(op.primitive, x, int64s(axes))
    if wanted.count(-1) <= 1:
        return b.reshape(x, wanted)
    if isinstance(op, reshaping.Reshape):
        return b.op("Reshape", x, _with_fixed_sizes(b, integers(b, given[0]), wanted))
    if isinstance(op, reshaping.Flatten):
        return b.op("Flatten", x, axis=op.axis)
    if isinstance(op, reshaping.ExpandDims):
        return b.op("Unsqueeze", x, int64s(given[0].ints()))
    return b.reshape(x, wanted)


def _with_fixed_sizes(b: OnnxBuilder, computed: Source, known: Shape) -> Source:
    """Spells out those that never vary: a runtime must know a layer's channels to compile it."""
    if isinstance(computed, np.ndarray) or max(known) < 0:
        return computed
    sizes = (
        int64s([size]) if size >= 0 else b.op("Gather", computed, int64s([axis]))
        for axis, size in enumerate(known)
    )
    return b.op("Concat", *sizes, axis=0)
