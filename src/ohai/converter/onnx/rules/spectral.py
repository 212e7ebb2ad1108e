"""Fourier transforms, as products with their matrices. A complex number is a last axis of 2."""

from __future__ import annotations

import math

import numpy as np

from ohai import limits
from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.movement import arange, cut, gather, size, size_list, unsqueeze
from ohai.converter.algebra.reshaping import merge, reshape, scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError


def _transform(x: Tensor, length: int, onesided: bool, inverse: bool = False) -> Tensor:
    """Along the axis before the last, which is cut or padded to `length`."""
    (given,), (parts,) = (size(x, axis).ints("the signal's length") for axis in (-2, -1))
    bins = length // 2 + 1 if onesided else length
    limits.decoded_bytes.check(16 * length * bins, "the byte size of a Fourier matrix")
    given = min(given, length)
    turns = np.outer(np.arange(given), np.arange(bins)) % length / length
    waves = np.exp((2j if inverse else -2j) * math.pi * turns) / (length if inverse else 1)
    waves = np.stack([waves, 1j * waves][:parts], 1)
    matrix = np.stack([waves.real, waves.imag], -1).reshape(given * parts, bins * 2)
    rows = merge(cut(x, -2, 0, given), *[1] * (x.rank - 2), 2)
    return reshape(matmul(rows, x.like(matrix)), [*size_list(x)[:-2], bins, 2])


@rule("DFT")
def dft(
    node: SourceNode, x: Tensor, length: Tensor | None = None, axis: Tensor | None = None
) -> Tensor:
    place = x.axis(node.get("axis", -2) if axis is None else axis.ints("the axis")[0])
    onesided, inverse = bool(node["onesided"]), bool(node["inverse"])
    if onesided and inverse:
        raise UnsupportedError("the inverse of a one-sided transform is not supported")
    (count,) = (size(x, place) if length is None else length).ints("the transform's length")
    return _transform(x.move(place, -2), count, onesided, inverse).move(-2, place)


@rule("STFT")
def stft(
    node: SourceNode,
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
) -> Tensor:
    if window is not None:
        length = size(window, 0)
    elif length is None:
        length = size(x, 1)
    (count,) = length.ints("the frame length")
    x = unsqueeze(x, range(x.rank, 3))
    starts = arange(0, size(x, 1) - (count - 1), scalar(step))
    frames = gather(x, unsqueeze(starts, [1]) + arange(0, scalar(length)), 1)
    if window is not None:
        frames = frames * unsqueeze(window, [1])
    return _transform(frames, count, bool(node["onesided"]))
