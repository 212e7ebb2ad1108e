"""Batch normalisation by a batch's own statistics, and the gradients of batch and layer norms."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.deep_product import sum_partials
from ohai.cpu.lowering.shared.formulas import compute, flat, flat_output, give, split_sum
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function
from ohai.cpu.steps.views import View
from ohai.graph import Array, TensorType, dtypes
from ohai.ops.clamped_norms import ClampedBatchNorm, ClampedBatchNormGrad
from ohai.ops.normalization_gradients import (
    LAYER_NORM_EPSILON,
    BatchNormGrad,
    LayerNormGrad,
    TrainingBatchNorm,
    VarianceCorrection,
)

_MOST_SUMMED_ROWS = 1024


@lowers(TrainingBatchNorm)
def lower_learning_batch_norm(b: FragmentBuilder, op: TrainingBatchNorm) -> None:
    x, scale, offset = flat(b, 0), flat(b, 1), flat(b, 2)
    tasks, layout = _split_rows(b, x, scale.size)
    partials = b.temporary((tasks, 2, scale.size))
    mean, variance = b.temporary(scale.shape), b.temporary(scale.shape)
    b.emit("moments", tasks, x=x, partials=partials, **layout)
    b.emit("merge_moments", 1, partials=partials, mean=mean, variance=variance, **layout)
    _, factor = _factors(b, variance, op.epsilon, scale)
    low, high = (0, op.ceiling) if isinstance(op, ClampedBatchNorm) else (-math.inf, math.inf)
    out = flat_output(b)
    norm = {"x": x, "mean": mean, "factor": factor, "offset": offset}
    b.emit("batch_norm", tasks, out=out, low=low, high=high, **norm, **layout)
    give(b, out, scale, offset, mean, variance)


@lowers(BatchNormGrad)
def lower_batch_norm_gradient(b: FragmentBuilder, op: BatchNormGrad) -> None:
    dy, x, scale, mean, variance = (flat(b, index) for index in range(5))
    tasks, layout = _split_rows(b, x, scale.size)
    reciprocal, factor = _factors(b, variance, op.epsilon, scale)
    shared = {"dy": dy, "x": x, "mean": mean, "factor": factor, **layout}
    if isinstance(op, ClampedBatchNormGrad):
        shared |= {"offset": flat(b, 5), "high": op.ceiling}

    partials = b.temporary((tasks, 2, scale.size))
    b.emit("batch_norm_sums", tasks, partials=partials, **shared)
    sums = sum_partials(b, partials)
    doffset, dscale = sums.at(0), compute(b, lib.OPERATION_MULTIPLY, sums.at(1), reciprocal)

    shift = slope = None
    if op.is_training:
        shift = compute(b, lib.OPERATION_DIVIDE, doffset, layout["rows"])
        slope = compute(b, lib.OPERATION_DIVIDE, dscale, layout["rows"])
        compute(b, lib.OPERATION_MULTIPLY, slope, reciprocal, out=slope)
    dx = flat_output(b, over=dy)
    b.emit("batch_norm_gradient", tasks, dx=dx, shift=shift, slope=slope, **shared)
    give(b, dx, dscale, doffset)


@lowers(LayerNormGrad)
def lower_layer_norm_gradient(b: FragmentBuilder, op: LayerNormGrad) -> None:
    x, dy, variance, mean, gamma = (flat(b, index) for index in range(5))
    if gamma.size * mean.size != x.size:
        raise NotNative  # Gamma spans other axes than the statistics do.
    tasks, layout = _split_rows(b, x, gamma.size)
    dx, partials = flat_output(b, over=dy), b.temporary((tasks, 2, gamma.size))
    b.emit(
        "layer_norm_gradient",
        tasks,
        dy=dy,
        x=x,
        mean=mean,
        variance=variance,
        gamma=gamma,
        dx=dx,
        partials=partials,
        epsilon=LAYER_NORM_EPSILON,
        **layout,
    )
    sums = sum_partials(b, partials)
    give(b, dx, sums.at(0), sums.at(1))


def _split_rows(b: FragmentBuilder, x: View, channels: int) -> tuple[int, dict[str, int]]:
    """The number of tasks, and the arguments that tell each its rows."""
    rows = x.size // channels
    tasks, rows_per_task = split_sum(b, rows, 2 + channels / 2, _MOST_SUMMED_ROWS)
    return tasks, {"rows": rows, "channels": channels, "rows_per_task": rows_per_task}


def _factors(b: FragmentBuilder, variance: View, epsilon: float, scale: View) -> tuple[View, View]:
    """One over the standard deviation, and that times the scale."""
    reciprocal = compute(b, lib.OPERATION_ADD, variance, epsilon, then=Function(lib.FUNCTION_RSQRT))
    return reciprocal, compute(b, lib.OPERATION_MULTIPLY, reciprocal, scale)


@lowers(VarianceCorrection)
def lower_variance_correction(b: FragmentBuilder, op: VarianceCorrection) -> None:
    x = b.operands[0]
    b.result(b.table_from(_correction, op, *x.shape, dtype=x.dtype).reshaped())


def _correction(op: VarianceCorrection, *shape: int) -> Array:
    return op.reference(TensorType(dtypes.FLOAT32, shape).placeholder())
