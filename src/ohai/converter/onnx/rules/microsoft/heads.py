"""What all kinds of attention share. Heads are [batch, heads, steps, features]."""

from __future__ import annotations

import math

import numpy as np

from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.errors import ShapeError, UnsupportedError
from ohai.graph import dtypes
from ohai.ops.softmax import Softmax

# Added to a score, it takes all weight from it.
HIDDEN = float(np.finfo(np.float32).min)


def fixed(x: Tensor, axis: int) -> int:
    if x.shape[axis] < 0:
        raise UnsupportedError("the number of features must be fixed; give the input shapes")
    return x.shape[axis]


def split_heads(x: Tensor, count: int) -> Tensor:
    width = fixed(x, 2)
    if count < 1 or width % count:
        raise ShapeError(f"{width} features cannot be split into {count} heads")
    return reshape(x, [0, 0, count, width // count], zero_copies=True).move(2, 1)


def merge_heads(x: Tensor) -> Tensor:
    return reshape(x.move(1, 2), [0, 0, fixed(x, 1) * fixed(x, 3)], zero_copies=True)


def scores(node: SourceNode, query: Tensor, key: Tensor) -> Tensor:
    scale: float = node["scale"] or 1 / math.sqrt(fixed(query, -1))
    return matmul(query, key.move(-1, -2)) * scale


def softmax(x: Tensor) -> Tensor:
    return x.apply(Softmax(axis=(x.place(-1),)))


def penalty(is_masked: Tensor, value: float = HIDDEN) -> Tensor:
    return is_masked.cast(dtypes.FLOAT32) * value


def require_absent(**inputs: Tensor | None) -> None:
    for name, x in inputs.items():
        if x is not None:
            raise UnsupportedError(f"the input {name} is not supported")
