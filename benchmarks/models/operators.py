"""Models of one operator on 2^20 elements, and one matrix product, with their inputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph import Array, Graph, Operator
from ohai.ops.matmul import MatMulFusion
from ohai.ops.scatter import TensorScatterMax
from ohai.ops.selection import MaskedFill
from ohai.ops.unary import IsInf

SIDE = 1024
GEMM_ROWS, GEMM_DEPTH, GEMM_COLUMNS = 384, 384, 384


class Case(NamedTuple):
    """The last `constants` of the arrays are stored in the model."""

    op: Operator
    arrays: dict[str, Array]
    constants: int = 0

    def graph(self) -> Graph:
        graph = Graph()
        operands = [
            graph.input(name, array.shape, array.dtype)
            if position < len(self.arrays) - self.constants
            else graph.constant(array, name=name)
            for position, (name, array) in enumerate(self.arrays.items())
        ]
        graph.outputs = [graph.add(self.op, *operands)]
        return graph


def case(name: str) -> Case:
    random = np.random.RandomState(0)

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape).astype(np.float32)

    def scatter(*shape: int) -> Case:
        indices = random.randint(shape[0], size=(shape[0], 1)).astype(np.int32)
        arrays = {"x": normal(*shape), "indices": indices, "updates": normal(*shape)}
        return Case(TensorScatterMax(), arrays)

    def fill(mask: Array) -> Case:
        value = np.array([-1e4], np.float32)
        return Case(MaskedFill(), {"x": normal(SIDE, SIDE), "mask": mask, "value": value})

    match name:
        case "scatter_max.rows":
            return scatter(SIDE * SIDE // 64, 64)
        case "scatter_max.scalars":
            return scatter(SIDE * SIDE)
        case "masked_fill.random":
            return fill(normal(SIDE, SIDE) > 0)
        case "masked_fill.causal":
            return fill(~np.tri(SIDE, dtype=bool))
        case "is_inf":
            x = normal(SIDE, SIDE)
            return Case(IsInf(), {"x": np.where(abs(x) > 2, x * np.inf, x)})
        case "gemm":
            arrays = {"a": normal(GEMM_ROWS, GEMM_DEPTH), "b": normal(GEMM_DEPTH, GEMM_COLUMNS)}
            return Case(MatMulFusion(), arrays, constants=1)
    raise ValueError(f"there is no case {name!r}")
