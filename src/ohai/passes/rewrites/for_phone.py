"""Reads back the forms that the converter writes to step around a phone's defects."""

from __future__ import annotations

import numpy as np

from ohai.graph import Node, Value, dtypes
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.expanding import PadFusion
from ohai.ops.generation import Shape
from ohai.ops.indexing import Gather, GatherNd
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.recurrent import GRU, LSTM, with_units
from ohai.ops.reshaping import Reshape, Reshaping
from ohai.ops.slicing import StridedSlice
from ohai.ops.unary import Cast
from ohai.passes.rewriting import Site

_UPRIGHT = [0, 2, 1, 3]


def pick_in_own_type(site: Site, node: Node) -> Node | None:
    """Bools or bytes that become floats only to be picked from, and then turn back."""
    if not (isinstance(node.op, Cast) and node.inputs):  # No shape rule has checked it yet.
        return None
    pick = site.private_producer(node.inputs[0], node)
    if not (pick and pick.inputs and isinstance(pick.op, Gather | StridedSlice | Reshaping)):
        return None
    made = site.made_by(pick.inputs[0], Cast)
    source = site.operand(made[1][0]) if made and made[1] else None
    if made is None or source is None or source.dtype not in (dtypes.BOOL, dtypes.UINT8):
        return None
    casts = _entries(made[1][-1]), _entries(node.inputs[-1])
    if casts != ([dtypes.to_id(dtypes.FLOAT32)], [dtypes.to_id(source.dtype)]):
        return None
    return pick.replace(inputs=[made[1][0], *pick.inputs[1:]], outputs=node.outputs)


def drop_copy(site: Site, node: Node) -> Value | None:
    is_copy = isinstance(node.op, Concat) and len(node.inputs) == 1
    return node.inputs[0] if is_copy and site.rank(node.outputs[0]) else None


def drop_new_label(site: Site, node: Node) -> Value | None:
    """A tensor laid out as one row, turned, and given its shape back. Labels are settled by now."""
    if not isinstance(node.op, Reshape) or len(node.inputs) != 2:
        return None
    turned, sizes = site.made_by(node.inputs[0], Transpose), site.made_by(node.inputs[1], Shape)
    row = site.made_by(turned[1][0], Reshape) if turned else None
    if row and sizes and row[1][0] is sizes[1][0] and _entries(row[1][-1]) == [1, 1, 1, -1]:
        return row[1][0] if site.rank(node.outputs[0]) else None
    return None


def lay_convolution_down(site: Site, node: Node) -> Node | None:
    conv = site.private_producer(node.inputs[0], node) if _is_turn(node) else None
    if conv is None or not isinstance(conv.op, Conv2DFusion) or site.rank(conv.outputs[0]) != 4:
        return None
    (_, w, *bias), turn = conv.inputs, site.graph.producer(conv.inputs[0])
    if turn is None or not _is_turn(turn) or w.constant is None:
        return None
    weights = w.replace(data=w.constant.transpose(_UPRIGHT).copy())
    return conv.replace(
        op=conv.op.turned(), inputs=[turn.inputs[0], weights, *bias], outputs=node.outputs
    )


def drop_spare_index(site: Site, node: Node) -> Node | None:
    gather = site.private_producer(node.inputs[0], node) if _kept(node, 0) == -1 else None
    if gather is None or not isinstance(gather.op, GatherNd):
        return None
    joined = site.made_by(gather.inputs[1], Concat)
    spare = (
        joined[1][1].constant if joined and joined[0].axis == 0 and len(joined[1]) == 2 else None
    )
    if joined is None or spare is None or spare.ndim < 2 or len(spare) != 1 or spare.any():
        return None
    return gather.replace(inputs=[gather.inputs[0], joined[1][0]], outputs=node.outputs)


def drop_spare_units(site: Site, node: Node) -> Node | None:
    """Units that no other unit reads, and that are cut from every result."""
    if not isinstance(node.op, GRU | LSTM) or len(node.inputs) != 5 + isinstance(node.op, LSTM):
        return None
    graph, (w, r, bias) = site.graph, (value.constant for value in node.inputs[1:4])
    if w is None or r is None or bias is None or any(map(graph.returns, node.outputs)):
        return None
    axes = zip(node.outputs, (3, 2, 2), strict=False)
    ends = {_kept(user, axis) for y, axis in axes for user in graph.users(y)}
    units = ends.pop() if len(ends) == 1 else None
    if not units or r.ndim != 3 or not 0 < units < r.shape[2] or r[..., units:].any():
        return None
    whole = r.shape[2]
    if w.ndim != 3 or w.shape[:2] != r.shape[:2] or bias.shape != (len(r), 2 * r.shape[1]):
        return None
    states = [_narrow_state(site, state, units, whole) for state in node.inputs[4:]]
    if not all(states) or r.shape[1] != whole * (3 + isinstance(node.op, LSTM)):
        return None
    narrow = with_units(node, units)
    return narrow.replace(inputs=[*narrow.inputs[:4], *filter(None, states)])


REWRITES = (
    pick_in_own_type,
    drop_copy,
    drop_new_label,
    lay_convolution_down,
    drop_spare_index,
    drop_spare_units,
)


def _narrow_state(site: Site, state: Value, units: int, whole: int) -> Value | None:
    if (data := state.constant) is not None:
        is_whole = data.shape[2:] == (whole,)
        return state.replace(data=np.ascontiguousarray(data[..., :units])) if is_whole else None
    made = site.made_by(state, PadFusion)
    is_padded = made and _entries(made[1][-1]) == [0, 0, 0, 0, 0, whole - units]
    return made[1][0] if made and is_padded else None


def _kept(node: Node, axis: int) -> int | None:
    """Where the part ends that `node` takes from the start of `axis`, if that is all it does."""
    if not isinstance(node.op, StridedSlice) or any(node.op.attributes.values()):
        return None
    match list(map(_entries, node.inputs[1:])):
        case [[0], [int(end)], [given], [1]] if given == axis:
            return end
    return None


def _is_turn(node: Node) -> bool:
    return isinstance(node.op, Transpose) and _entries(node.inputs[-1]) == _UPRIGHT


def _entries(value: Value) -> list[int] | None:
    data = value.constant
    is_short = data is not None and data.dtype.kind == "i" and data.size <= 8
    return data.ravel().tolist() if data is not None and is_short else None
