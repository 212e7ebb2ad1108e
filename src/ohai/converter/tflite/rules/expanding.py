"""Padding, tiling and broadcasting."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.arithmetic import where
from ohai.converter.algebra.movement import gather, vector
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ShapeError
from ohai.ops.attributes import PaddingMode

_MIRRORS = PaddingMode.REFLECT, PaddingMode.SYMMETRIC


def margins(table: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
    """The `count` rows of a table of paddings or crops."""
    if table.shape != (count, 2) or (table.data is not None and (table.data < 0).any()):
        raise ShapeError(f"its margins must be {count} pairs of sizes")
    rows = (gather(table, axis, 0) for axis in range(count))
    return [(gather(row, 0, 0), gather(row, 1, 0)) for row in rows]


@rule("PAD", "PADV2")
def pad(node: SourceNode, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    return movement.pad(x, margins(paddings, x.rank), 0 if value is None else scalar(value))


@rule("MIRROR_PAD")
def mirror_pad(node: SourceNode, x: Tensor, paddings: Tensor) -> Tensor:
    return movement.pad(x, margins(paddings, x.rank), mode=_MIRRORS[node["mode"]])


@rule("TILE")
def tile(node: SourceNode, x: Tensor, repeats: Tensor) -> Tensor:
    return movement.tile(x, repeats)


@rule("BROADCAST_TO")
def broadcast_to(node: SourceNode, x: Tensor, target: Tensor) -> Tensor:
    return movement.expand(x, target)


@rule("BROADCAST_ARGS")
def broadcast_shapes(node: SourceNode, first: Tensor, second: Tensor) -> Tensor:
    rank = max(len(first.entries()), len(second.entries()))
    a, b = (vector(node.builder, [*[1] * (rank - x.shape[0]), x]) for x in (first, second))
    return where(a.equals(1), b, a)
