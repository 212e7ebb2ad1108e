"""Operators that make a tensor from a few numbers, or describe its shape."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import where
from ohai.converter.algebra.indexing import wrapped
from ohai.converter.algebra.movement import (
    arange,
    full,
    gather,
    positions,
    size_list,
    sizes,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import element_count, scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import dtypes
from ohai.ops.generation import OneHot

_LITERALS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


@rule("Constant")
def constant(node: SourceNode) -> Tensor:
    for name in ("value", "sparse_value"):
        if (tensor := node.get(name)) is not None:
            return node.context.constant(tensor)
    for name, dtype in _LITERALS.items():
        if (literal := node.get(name)) is not None:
            return node.builder.weight(np.array(literal, dtype))
    raise UnsupportedError("only numbers are supported")


@rule("ConstantOfShape")
def constant_of_shape(node: SourceNode, target: Tensor) -> Tensor:
    given = node.get("value")
    value = (
        node.builder.constant(np.zeros((), np.float32))
        if given is None
        else node.context.constant(given)
    )
    if value.number is None:
        raise ValueError("the value must be one number")
    return full(node.builder, target, value.number, value.dtype)


@rule("Range")
def sequence(node: SourceNode, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    node.ignore("stash_type")  # It widens 16-bit floats, which are widened already.
    return arange(scalar(start), scalar(limit), scalar(delta))


@rule("EyeLike")
def eye(node: SourceNode, x: Tensor) -> Tensor:
    diagonal = (positions(x, 0) + int(node["k"])).equals(positions(x, 1))
    return diagonal.cast(node.dtype("dtype", x.dtype))


@rule("OneHot")
def one_hot(node: SourceNode, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    indices, depth = indices.cast(dtypes.INT32), scalar(depth).cast(dtypes.INT32)
    if values.is_float:
        axis = unsqueeze(indices, [node["axis"]]).axis(node["axis"])
        shape = (
            *indices.shape[:axis],
            symbols.as_dimension(*depth.entries()),
            *indices.shape[axis:],
        )
        return node.builder.emit(
            OneHot(axis=axis), indices, depth, values, shape=shape, dtype=values.dtype
        )
    hot = unsqueeze(wrapped(indices, depth), [-1]).equals(arange(0, depth))
    return where(hot, gather(values, 1, 0), gather(values, 0, 0)).move(-1, node["axis"])


@rule("Shape")
def shape_of(node: SourceNode, x: Tensor) -> Tensor:
    axes = range(x.rank)[node.get("start", 0) : node.get("end")]
    if len(axes) == x.rank:
        return sizes(x)
    return gather(sizes(x.stored), [x.place(axis) for axis in axes], 0)


@rule("Size")
def size_of(node: SourceNode, x: Tensor) -> Tensor:
    return element_count(x, size_list(x))
