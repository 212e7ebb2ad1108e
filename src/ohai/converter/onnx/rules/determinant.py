"""Determinants."""

from __future__ import annotations

import functools
import itertools

from ohai.converter.algebra.arithmetic import total
from ohai.converter.algebra.movement import gather
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.determinant import Det


@rule("Det")
def determinant(node: SourceNode, x: Tensor) -> Tensor:
    if x.shape[-2:] in ((2, 2), (3, 3)):
        return _written_out(x)
    return node.builder.emit(Det(), x, shape=x.shape[:-2])


def _written_out(x: Tensor) -> Tensor:
    """Leibniz's sum over permutations, which a phone can run."""
    permutations = list(itertools.permutations(range(x.shape[-1])))
    signs = [(-1) ** sum(a > b for a, b in itertools.combinations(p, 2)) for p in permutations]
    by_row = enumerate(zip(*permutations, strict=True))
    factors = (gather(gather(x, row, -2), columns, -1) for row, columns in by_row)
    return total(functools.reduce(Tensor.__mul__, factors) * x.like(signs), [-1])
