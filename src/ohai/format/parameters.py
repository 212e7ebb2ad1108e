"""Quantisation parameters. A file leaves their channel axis to the node that reads the tensor."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from ohai.errors import ModelError
from ohai.format.decoder import Columns
from ohai.graph import Array, Node, Quantization, Shape
from ohai.ops.registry import fields_of
from ohai.support.text import dims

Release = tuple[int, int]

# Converters that write no version follow the newest rules for channel axes.
NO_RELEASE: Release = (sys.maxsize, 0)
_BIAS_BITS = 32


def release_of(version: str) -> Release:
    """(2, 1) for "MindSpore Lite 2.1.0"."""
    numbers = version.removeprefix("MindSpore Lite ").split(".")[:2]
    if len(numbers) == 2 and all(n.isascii() and n.isdigit() and len(n) < 9 for n in numbers):
        return int(numbers[0]), int(numbers[1])
    return NO_RELEASE


class Parameters(NamedTuple):
    """A tensor's `quantParams`, by the column."""

    scale: Array
    zero_point: Array
    bits: int
    variance_correction: Array
    mean_correction: Array
    all_inited: bool

    @staticmethod
    def read(columns: Columns) -> Parameters:
        names = ("scale", "zeroPoint", "numBits", "inited", "varCorr", "meanCorr")
        scale, zero_point, bits, inited, variance, mean = columns.read(*names)
        return Parameters(scale, zero_point, int(bits[0]), variance, mean, bool(inited.all()))

    @property
    def is_placeholder(self) -> bool:
        """Old files put one of these on nearly every tensor."""
        unset = not self.all_inited and self.scale[0] in (0, 1) and self.zero_point[0] == 0
        return self.scale.size == 1 and bool(unset)

    def first(self) -> Parameters:
        return self._replace(scale=self.scale[:1], zero_point=self.zero_point[:1])

    def quantization(self, axis: int, corrected: bool) -> Quantization:
        scale, offset = self.scale, None
        with np.errstate(all="ignore"):
            if corrected and scale.size > 1:
                factor = self.variance_correction
                scale = scale * np.where((factor >= 0) & (factor <= 10), factor, 1)
                offset = self.mean_correction if self.mean_correction.any() else None
            scale = scale.astype(np.float32)
        if not (np.isfinite(scale).all() and (offset is None or np.isfinite(offset).all())):
            raise ModelError("its quantisation parameters are not all finite")
        return Quantization(scale, self.zero_point, axis, self.bits, offset)


def to_columns(quantization: Quantization) -> dict[str, Array]:
    count = quantization.scale.size
    columns = {
        "scale": quantization.scale,
        "zeroPoint": quantization.zero_point,
        "inited": np.ones(count, np.bool_),
    }
    if quantization.bits < _BIAS_BITS:  # Nothing that wide is packed, and the field costs 8 bytes.
        columns["numBits"] = np.full(count, quantization.bits)
    if quantization.offset is not None:
        columns["meanCorr"] = quantization.offset
    return columns


def stored_axis(node: Node, position: int, shape: Shape, release: Release = NO_RELEASE) -> int:
    """The axis along which a file of this release holds the parameters of a node's input."""
    primitive, fields = node.op.primitive, fields_of(node.op)
    axis = 0
    if primitive == "MatMulFusion" and position < 2 and len(shape) > 1:
        transposed = fields["transpose_b" if position else "transpose_a"]
        axis = int(bool(position) != transposed) - (2 if release >= (1, 6) else 0)
    elif primitive == "Conv2dTransposeFusion" and release >= (1, 8):
        depthwise = fields["group"] == fields["in_channel"] == fields["out_channel"]
        axis = 0 if depthwise else -1
    elif primitive == "Gather" and release >= (1, 6) and len(node.inputs) > 2:
        given = node.inputs[2].data
        if given is not None and given.size == 1 and given.dtype.kind == "i":
            axis = given.item()
    elif primitive == "QuantDTypeCast":
        axis = fields["axis"]
    if not -len(shape) <= axis < len(shape):
        raise ModelError(f"it is quantised along axis {axis}, but its shape is {dims(shape)}")
    return axis % len(shape)
