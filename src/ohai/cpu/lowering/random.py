"""Tensors that are made by chance."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.graph import dtypes
from ohai.ops.random import RandomNormal, RandomStandardNormal, UniformReal


@lowers(RandomNormal, RandomStandardNormal, UniformReal)
def lower_random(b: FragmentBuilder, op: RandomNormal | RandomStandardNormal | UniformReal) -> None:
    out, attributes = b.output(), op.attributes
    if op.seed or attributes.get("seed2") or out.dtype != dtypes.FLOAT32:
        raise NotNative  # A seed stands for the numbers of numpy's generator.
    tasks, per_task = b.split(out.size, 4, 2 * b.lanes)
    b.emit(
        "random",
        tasks,
        out=out,
        count=out.size,
        per_task=per_task,
        is_normal=not isinstance(op, UniformReal),
        mean=attributes.get("mean", 0),
        scale=attributes.get("scale", 1),
    )
