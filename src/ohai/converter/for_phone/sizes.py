"""Steps around the ways in which a phone loses track of sizes. See `ohai.phone.sizes`."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from ohai.converter.for_phone.editing import added, give_start, inner, numbers
from ohai.graph import Graph, Node, Value, dtypes
from ohai.ops.arithmetic import DivFusion
from ohai.ops.generation import ConstantOfShape, Shape
from ohai.ops.indexing import GatherNd
from ohai.ops.joining import Concat
from ohai.ops.reshaping import Reshape, Squeeze
from ohai.ops.unary import Abs
from ohai.phone import timing, views
from ohai.phone.kernels import releases_without


def keep_sums_unfolded(model: Graph) -> None:
    """An Abs, which changes no size, ends the run of nodes that 2.0.0 would fold wrongly."""
    folded = timing.Timing(model, folds_sizes=True).folded
    for node in model.nodes:
        if folded.isdisjoint(node.outputs):
            continue
        rank = given.rank if (given := node.outputs[0].type) else 0
        if isinstance(node.op, DivFusion) or timing.breaks_when_folded(model, node, rank):
            for source in model.ancestors(node.outputs):
                if isinstance(source.op, Shape) and source.outputs[0] in folded:
                    _hide(model, source)
            folded = timing.Timing(model, folds_sizes=True).folded


def _hide(graph: Graph, node: Node) -> None:
    (sizes,) = node.outputs
    hidden = sizes.replace(name=f"{sizes.name}/inner")
    graph.insert(node.replace(outputs=[hidden]))
    graph.insert(Node(Abs(), [hidden], [sizes], f"{node.name}/Abs"))


def squeeze_to_scalars(graph: Graph) -> None:
    """A Reshape to a scalar has an empty constant, for whose data a phone waits for ever."""
    for node in graph.nodes:
        target = node.inputs[-1].data if isinstance(node.op, Reshape) else None
        if target is not None and not target.size:
            one = added(
                graph, node.op, node.name, node.inputs[0], numbers(node.name, 1), shape=(1,)
            )
            graph.insert(node.replace(op=Squeeze(axis=(0,)), inputs=[one]))


def compute_empty_tensors(graph: Graph) -> None:
    """A phone would wait for the data of these constants too."""
    for value in graph.values():
        data = value.data
        if data is not None and not data.size and data.dtype == dtypes.FLOAT32:
            op = ConstantOfShape(data_type=dtypes.to_id(data.dtype), value=(0.0,))
            sizes = numbers(value.name, *data.shape)
            empty = added(graph, op, value.name, sizes, shape=data.shape, dtype=data.dtype)
            graph.substitute({value: empty})


def gather_a_spare(graph: Graph, possibly_empty: Container[Value]) -> None:
    """GatherNd needs at least one index, so it gets the first element's, whose result is cut."""
    for node in graph.nodes:
        if not isinstance(node.op, GatherNd) or node.inputs[1] not in possibly_empty:
            continue
        (x, indices), (y,) = node.inputs, node.outputs
        if x in possibly_empty or not (indices.type and y.type and y.type.rank):
            continue
        if min(row := indices.type.shape[1:], default=0) > 0:
            spare = Graph.constant(np.zeros((1, *row), indices.type.dtype), name=f"{y.name}/spare")
            longer = added(graph, Concat(axis=0), node.name, indices, spare)
            whole = inner(y, y.type.shape)
            graph.insert(node.replace(inputs=[x, longer], outputs=[whole]))
            give_start(graph, whole, 0, -1, y)


def read_all_results(model: Graph) -> None:
    """A result that nobody reads would keep its shape and its buffer after a resize."""
    if timing.has_branches(model) or not timing.Timing(model).late:
        return  # A resize then works out all shapes at once.
    for node in model.nodes:
        for result in timing.unread_results(model, node):
            rank = result.type.rank if result.type else -1
            added(model, Shape(), node.name, result, shape=(rank,), dtype=dtypes.INT32)


def copy_borrowed_inputs(model: Graph) -> None:
    """A Concat of one input is a copy, so that nothing points at an application's old buffer."""
    for node in model.nodes:
        if views.outlives_input(model, node):
            (x, *others), copy = node.inputs, Concat(axis=0)
            if x.type and x.type.rank and not releases_without(copy, x.type.dtype):
                model.insert(node.replace(inputs=[added(model, copy, node.name, x), *others]))
