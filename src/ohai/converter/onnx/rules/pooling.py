"""Pools."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.converter.algebra import pooling, windows
from ohai.converter.algebra.arithmetic import arg_best, reduce, total
from ohai.converter.algebra.indexing import take_along
from ohai.converter.algebra.movement import arange, full, size, size_list, squeeze, unsqueeze
from ohai.converter.algebra.pooling import global_pool, window_sums
from ohai.converter.algebra.reshaping import element_count, reshape, reshape_like
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.converter.onnx.rules.shared.windows import auto_pad, read_axes, read_window
from ohai.errors import UnsupportedError
from ohai.ops.arithmetic import PowFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.scatter import ScatterNdUpdate


@rule("GlobalAveragePool", "GlobalMaxPool")
def whole_plane(node: SourceNode, x: Tensor) -> Tensor:
    is_max = node.op_type == "GlobalMaxPool"
    if x.rank == 4:
        return global_pool(x, MaxPoolFusion if is_max else AvgPoolFusion)
    mode = ReduceMode.ReduceMax if is_max else ReduceMode.ReduceMean
    return reduce(x, mode, range(2, x.rank), keep=True)


@rule("GlobalLpPool")
def global_lp_pool(node: SourceNode, x: Tensor) -> Tensor:
    sums = total(abs(x).combine(PowFusion(), node["p"]), range(2, x.rank), keep=True)
    return sums.combine(PowFusion(), 1 / node["p"])


def _read(node: SourceNode, x: Tensor) -> tuple[list[Axis], list[Axis]]:
    """The window as given, and with `ceil_mode` turned into more padding at the end."""
    axes = read_window(node, x, node["kernel_shape"])
    if not node.get("ceil_mode") or auto_pad(node).startswith("SAME"):
        return axes, axes
    extended = []
    for axis, length in zip(axes, x.shape[2:], strict=True):
        # A window that would start in the padding is dropped, which the primitive's CEIL does not.
        after = max(axis.after, min(axis.after + axis.stride - 1, axis.extent - 1))
        if length >= 0:
            unused = (length + axis.before + after - axis.extent) % axis.stride
            after = max(axis.after, after - unused)
        extended.append(axis._replace(after=after))
    return axes, extended


@rule("AveragePool")
def average_pool(node: SourceNode, x: Tensor) -> Tensor:
    given, axes = _read(node, x)
    if node.get("count_include_pad"):
        if axes != given and any(axis.dilation > 1 for axis in axes):
            raise UnsupportedError("runtimes disagree on what a dilated window past the end counts")
        # The primitive counts only real pixels, so the padding becomes real ones.
        x = windows.with_zeros(x, given)
        axes = [
            a.unpadded._replace(after=a.after - g.after) for a, g in zip(axes, given, strict=True)
        ]
    return pooling.average_pool(x, axes)


@rule("LpPool")
def lp_pool(node: SourceNode, x: Tensor) -> Tensor:
    sums = window_sums(abs(x).combine(PowFusion(), node["p"]), _read(node, x)[1])
    return sums.combine(PowFusion(), 1 / node["p"])


@rule("MaxPool")
def max_pool(node: SourceNode, x: Tensor) -> list[Tensor]:
    _, axes = _read(node, x)
    column_major = node.get("storage_order")
    if 1 in node.wanted:
        return _with_indices(x, _flat_indices(x, column_major), axes, pooling.lowest(x))
    return [pooling.max_pool(x, axes)]


def _flat_indices(x: Tensor, column_major: bool) -> Tensor:
    order = (0, 1, *reversed(range(2, x.rank))) if column_major else tuple(range(x.rank))
    counted = arange(0, element_count(x, size_list(x)))
    return reshape(counted, [size(x, axis) for axis in order]).transpose(order)


def _with_indices(x: Tensor, indices: Tensor, axes: Sequence[Axis], lowest: float) -> list[Tensor]:
    """The last axis goes first, so that of equal values the first in memory wins."""
    for place, axis in reversed(list(enumerate(axes, 2))):
        values, sources = (
            windows.taps(x, place, axis, lowest),
            windows.taps(indices, place, axis, 0),
        )
        best = arg_best(values, place + 1)
        x, indices = (
            squeeze(take_along(t, best, place + 1), [place + 1]) for t in (values, sources)
        )
    return [x, indices]


@rule("MaxUnpool")
def max_unpool(
    node: SourceNode, x: Tensor, indices: Tensor, target: Tensor | None = None
) -> Tensor:
    axes = read_axes(node, x, node["kernel_shape"])
    lengths = size_list(x)
    for place, axis in enumerate(axes, 2):
        lengths[place] = (lengths[place] - 1) * axis.stride + (
            axis.kernel - axis.before - axis.after
        )
    if target is not None:
        raise UnsupportedError("runtimes disagree on what the indices mean with output_shape")
    zeros = full(node.builder, lengths, 0, x.dtype)
    places = unsqueeze(reshape(indices, [-1]), [1])
    return reshape_like(
        node.builder.emit(ScatterNdUpdate(), reshape(zeros, [-1]), places, reshape(x, [-1])), zeros
    )
