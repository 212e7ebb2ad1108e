"""Accuracy as MindSpore Lite's benchmark tools measure it, and their files of expected values."""

from __future__ import annotations

import math
import os

import numpy as np

from ohai import limits
from ohai.errors import Error, InputError
from ohai.graph import Array
from ohai.support.files import Path, read_text
from ohai.support.text import dims, quoted


def mean_bias(actual: Array, expected: Array) -> float:
    """The mean relative error of the wrong elements only, in percent; NaN if any is not finite."""
    got, wanted = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    if not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return math.nan
    error, size = np.abs(got - wanted), np.abs(wanted)
    is_zero = size < np.finfo(np.float32).eps
    is_wrong = np.where(is_zero, error > 1e-5, error > 1e-8 + 1e-5 * size)
    scores = (error / np.where(is_zero, 1, size))[is_wrong]
    return 100 * float(scores.mean()) if scores.size else 0.0


def cosine_similarity(actual: Array, expected: Array) -> float:
    """1 if both are all zeros, and 0 if only one is."""
    got, wanted = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    norms = float(np.linalg.norm(got)), float(np.linalg.norm(wanted))
    return float(got @ wanted) / math.prod(norms) if all(norms) else float(not any(norms))


def read_expected(path: Path) -> dict[str, Array]:
    """For each output, a line `NAME RANK DIM...`, and then its values between spaces."""
    lines = ((n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip())
    tensors: dict[str, Array] = {}
    number = 0
    try:
        for number, line in lines:
            name, shape = _heading(line)
            if name in tensors:
                raise InputError(f"{quoted(name)} is listed twice")
            values: list[float] = []
            while len(values) < math.prod(shape) and (following := next(lines, None)):
                number, words = following[0], following[1].split()
                values += map(_number, words)
            if len(values) != math.prod(shape):
                raise InputError(f"{quoted(name)} is {dims(shape)}, and has {len(values)} values")
            tensors[name] = np.reshape(values, shape)
    except Error as error:
        raise error.at(f"{quoted(os.fspath(path))}, line {number}") from None
    return tensors


def _heading(line: str) -> tuple[str, tuple[int, ...]]:
    """A name may hold spaces, so the rank is the first number that counts the ones after it."""
    words = line.split()
    for rank in range(min(len(words) - 2, limits.rank.value), -1, -1):
        count, *sizes = numbers = words[-rank - 1 :]
        if all(w.isascii() and w.isdigit() and len(w) < 11 for w in numbers) and int(count) == rank:
            return line.strip().rsplit(None, rank + 1)[0], tuple(map(int, sizes))
    raise InputError(f"{quoted(line.strip()[:40])} is not a name, a rank and that many sizes")


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"{quoted(word)} is not a number") from None
