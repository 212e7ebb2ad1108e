"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import where
from ohai.converter.algebra.movement import arange, full, gather, positions, sizes, unsqueeze
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.indexing import wrapped
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import dtypes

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
            "OneHot", indices, depth, values, shape=shape, dtype=values.dtype, axis=axis
        )
    hot = unsqueeze(wrapped(indices, depth), [-1]).equals(arange(0, depth))
    return where(hot, gather(values, 1, 0), gather(values, 0, 0)).move(-1, node["axis"])


@rule("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(node: SourceNode, like: Tensor | None = None) -> Tensor:
    builder = node.builder
    builder.warn("the model draws random numbers, which will differ from another runtime's")
    target = builder.integers(node["shape"]) if like is None else sizes(like)
    dtype = node.dtype("dtype", dtypes.FLOAT32 if like is None else like.dtype)
    if dtype.kind != "f":
        raise UnsupportedError("only floats can be drawn")
    zeros, seed = full(builder, target, 0, dtypes.FLOAT32), node.get("seed", 0.0)
    if "Normal" in node.op_type:
        drawn = zeros.apply("RandomNormal", mean=node["mean"], scale=node["scale"], seed=seed)
        return drawn.cast(dtype)
    unit = builder.emit(
        "UniformReal", target, shape=zeros.shape, dtype=zeros.dtype, seed=int(seed), seed2=int(seed)
    )
    return unit.cast(dtype) * float(node["high"] - node["low"]) + float(node["low"])
