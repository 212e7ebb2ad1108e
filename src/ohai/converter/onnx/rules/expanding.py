"""Padding and repetition."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.arithmetic import clip, maximum, total
from ohai.converter.algebra.movement import END, arange, cut, gather, size, unsqueeze
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.attributes import PaddingMode

Widths = list[tuple[Tensor, Tensor]]


@rule("Pad")
def pad(
    node: SourceNode,
    x: Tensor,
    pads: Tensor | None = None,
    value: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if pads is None:
        pads = node.builder.integers(node["paddings" if node.version == 1 else "pads"])
    signed = _widths(pads, axes, x.rank)
    widths = [(maximum(before, 0), maximum(after, 0)) for before, after in signed]
    if mode == "constant":
        filler = node.get("value", 0) if value is None or value.is_empty else scalar(value)
        return _cropped(movement.pad(x, widths, filler), signed)
    x = _cropped(x, signed)
    if mode == "reflect" and all(map(_reflects_once, x.shape, widths)):
        return movement.pad(x, widths, mode=PaddingMode.REFLECT)
    for axis, (before, after) in enumerate(widths):
        x = _extended(x, axis, before, after, mode)
    return x


def _extended(x: Tensor, axis: int, before: Tensor, after: Tensor, mode: str) -> Tensor:
    if (before.number, after.number) == (0, 0):
        return x
    length = size(x, axis)
    if before.number is None or after.number is None:
        return gather(x, _folded_index(arange(-before, length + after), length, mode), axis)
    # Only the borders are gathered, so that no shape waits for `length`.
    if mode == "edge":
        head, tail = arange(0, before) * 0, arange(0, after) * 0 - 1
    else:
        head = _folded_index(arange(-before, before.like(0)), length, mode)
        tail = _folded_index(arange(0, after) + length, length, mode)
    return movement.concat([gather(x, head, axis), x, gather(x, tail, axis)], axis)


def _folded_index(index: Tensor, length: Tensor, mode: str) -> Tensor:
    """The element that stands at `index`, beyond the ends of an axis."""
    if mode == "edge":
        return clip(index, 0, length - 1)
    if mode == "wrap":
        return index % length
    last = length - 1
    return last - abs(index % maximum(last * 2, 1) - last)


def _reflects_once(length: int, widths: tuple[Tensor, Tensor]) -> bool:
    """The primitive reflects once, and fails a run that needs more."""
    return length < 0 or all((width.number or 0) < length for width in widths)


def _widths(pads: Tensor, axes: Tensor | None, rank: int) -> Widths:
    if axes is not None:
        count = len(axes.entries())
        chosen = unsqueeze(axes % rank, [1]).equals(pads.builder.integers(range(rank)))
        halves = [unsqueeze(cut(pads, 0, start, start + count), [1]) for start in (0, count)]
        pads = movement.concat([total(half * chosen.cast(dtypes.INT32), [0]) for half in halves], 0)
    if len(pads.entries()) != 2 * rank:
        raise ValueError(f"{len(pads.entries())} pads were given for {rank} axes")
    return [(gather(pads, axis, 0), gather(pads, rank + axis, 0)) for axis in range(rank)]


def _cropped(x: Tensor, widths: Widths) -> Tensor:
    """Apply the negative widths."""
    for axis, (before, after) in enumerate(widths):
        if after.number is None:
            end: movement.Size = size(x, axis) - maximum(-after, 0)
        else:
            end = int(after.number) if after.number < 0 else END
        x = cut(x, axis, maximum(-before, 0), end)
    return x


@rule("Expand")
def expand(node: SourceNode, x: Tensor, target: Tensor) -> Tensor:
    return movement.expand(x, target)


@rule("Tile")
def tile(node: SourceNode, x: Tensor, repeats: Tensor) -> Tensor:
    return movement.tile(x, repeats)
