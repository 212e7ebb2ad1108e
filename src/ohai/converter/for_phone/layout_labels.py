"""Gives each operator that reads its input's layout label the label that it needs.

A runtime works labels out for itself, and only certain transposes change one. Transposing
[1,1,1,n] does so while it moves nothing.
"""

from __future__ import annotations

from ohai.converter.for_phone.editing import added, numbers
from ohai.graph import Format, Graph, Value, dtypes
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.generation import Shape
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshape
from ohai.phone.facts import needed_label
from ohai.phone.labels import TRANSPOSED, Labels
from ohai.phone.timing import Timing

_PERMUTATIONS = {label: permutation for permutation, label in TRANSPOSED.items()}
_OF_WEIGHTS = {Format.NHWC, Format.KHWC}


def settle_labels(model: Graph) -> None:
    """A new label makes later shapes late, which changes later labels."""
    while True:
        timings = Timing(model), Timing(model, folds_sizes=True)
        if not sum(_relabel(part, timings, is_entry=part is model) for part in model.parts):
            return


def _relabel(graph: Graph, timings: tuple[Timing, ...], is_entry: bool) -> int:
    """The number of nodes that needed a new label. One must suit every release, and ohai."""
    theirs = [Labels(graph, timing.late, is_entry) for timing in timings]
    ours: dict[Value, Format | None] = {} if is_entry else dict.fromkeys(graph.inputs)
    count = 0

    def possible(value: Value) -> set[Format | None]:
        return {label for each in theirs for label in each[value]}

    for node in graph.nodes:
        if not node.inputs:
            continue
        x, *others = node.inputs
        label = ours.get(x, x.format)
        needed = needed_label(node.op)
        if needed is not None and {label, *possible(x)} != {needed}:
            x, label = _relabelled(graph, x, needed, node.name), needed
        if isinstance(node.op, Conv2DFusion) and possible(others[0]) - _OF_WEIGHTS:
            others[0] = _relabelled(graph, others[0], Format.NHWC, node.name)
        if (x, *others) != node.inputs:
            node, count = graph.insert(node.replace(inputs=[x, *others])), count + 1
        if isinstance(node.op, Transpose) and (order := others[0].data) is not None:
            label = TRANSPOSED.get(tuple(order.tolist()), label)
        ours.update(dict.fromkeys(node.outputs, label))
        for each in theirs:
            each.follow(node)
    return count


def _relabelled(graph: Graph, x: Value, label: Format, name: str) -> Value:
    stem, order = f"{name}/{label.name}", _PERMUTATIONS[label]
    shape = (1, 1, 1, x.type.size if x.type and x.type.is_known else -1)
    row = added(graph, Reshape(), stem, x, numbers(stem, 1, 1, 1, -1), shape=shape)
    moved_shape = tuple(shape[axis] for axis in order)
    moved = added(graph, Transpose(), stem, row, numbers(stem, *order), shape=moved_shape)
    sizes = added(graph, Shape(), stem, x, shape=(4,), dtype=dtypes.INT32)
    result = added(graph, Reshape(), stem, moved, sizes, shape=x.type.shape if x.type else None)
    result.format = label
    return result
