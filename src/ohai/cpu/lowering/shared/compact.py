"""Weight matrices that stay int8 or float16 in memory, and are widened as a kernel reads them."""

from __future__ import annotations

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.shared.gemm import Weights, padded_columns, panel_count
from ohai.cpu.machine import Machine
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.views import View
from ohai.graph import Array, Operator, TensorType, dtypes
from ohai.ops.quantization import Dequantize


def pack_compact(b: FragmentBuilder, source: View, matrix: Array, decode: Operator) -> Weights:
    """`matrix` [depth, columns] is the data of `source`. Any quantisation is per column."""
    depth, columns = matrix.shape
    lanes, width = b.lanes, padded_columns(columns, b.lanes)
    tag = matrix.strides, decode

    def fill(machine: Machine, out: Array) -> None:
        arrange_panels(out, matrix, lanes)

    data = b.packed([source], tag, TensorType(matrix.dtype, (depth * width,)), fill)
    if not isinstance(decode, Dequantize):
        return Weights(data, columns, lib.WEIGHTS_HALF)
    quantization = decode.quantization

    def fill_parameters(machine: Machine, out: Array) -> None:
        out[...] = 0
        out[0, :columns] = quantization.scale
        out[1, :columns] = -quantization.zero_point * quantization.scale.astype(np.float64)
        if quantization.offset is not None:
            out[1, :columns] += quantization.offset

    both = TensorType(dtypes.FLOAT32, (2, width))
    parameters = b.packed([source], (tag, "parameters"), both, fill_parameters)
    return Weights(data, columns, lib.WEIGHTS_INT8, parameters.at(0), parameters.at(1))


def arrange_panels(out: Array, matrix: Array, lanes: int) -> None:
    """What the `pack` kernel does, for any element type."""
    depth, columns = matrix.shape
    whole, width = panel_count(columns, lanes) - 1, 2 * lanes
    panels = out[: whole * depth * width].reshape(whole, depth, width)
    panels[...] = matrix[:, : whole * width].reshape(depth, whole, width).swapaxes(0, 1)
    last = out[whole * depth * width :].reshape(depth, -1)
    last[...] = 0
    last[:, : columns - whole * width] = matrix[:, whole * width :]
