"""Random tensors."""

from __future__ import annotations

from ohai.converter.algebra.movement import full, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import dtypes
from ohai.ops.random import RandomNormal, UniformReal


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
        drawn = zeros.apply(RandomNormal(mean=node["mean"], scale=node["scale"], seed=seed))
        return drawn.cast(dtype)
    unit = builder.emit(
        UniformReal(seed=int(seed), seed2=int(seed)), target, shape=zeros.shape, dtype=zeros.dtype
    )
    return unit.cast(dtype) * float(node["high"] - node["low"]) + float(node["low"])
