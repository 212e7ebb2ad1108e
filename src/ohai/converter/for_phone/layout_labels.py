"""Gives each operator that reads its input's layout label the label that it needs.

A runtime works labels out for itself: each passes from a node's first input to its results, and
only certain transposes change one. Transposing [1,1,1,n] does so while it moves nothing.
"""

from __future__ import annotations

from ohai.graph import Format, Graph, Node, TensorType, Value, dtypes
from ohai.ops.generation import Shape
from ohai.ops.layout import TO_NCHW, TO_NHWC, Transpose
from ohai.ops.reshaping import Reshape
from ohai.phone.facts import needed_label

_PERMUTATIONS = {Format.NHWC: TO_NHWC, Format.NCHW: TO_NCHW}


def settle_labels(graph: Graph, is_entry: bool) -> None:
    """The labels of a subgraph's inputs depend on its caller, so they count as unknown."""
    labels: dict[Value, Format | None] = {v: v.format if is_entry else None for v in graph.inputs}
    for node in graph.nodes:
        if not node.inputs:
            continue
        x, *others = node.inputs
        label = labels.get(x, x.format)
        needed = needed_label(node.op)
        if needed is not None and needed != label:
            label = needed
            graph.insert(node.replace(inputs=[_relabelled(graph, x, needed, node.name), *others]))
        labels.update(dict.fromkeys(node.outputs, _after(node, label)))


def _after(node: Node, label: Format | None) -> Format | None:
    if not isinstance(node.op, Transpose) or (data := node.inputs[1].data) is None:
        return label
    permutation = tuple(data.tolist())
    if permutation == (0, 2, 1):
        return None  # Devices swap the label here, and ohai keeps it.
    return next((new for new, p in _PERMUTATIONS.items() if p == permutation), label)


def _relabelled(graph: Graph, x: Value, label: Format, name: str) -> Value:
    def add(op: Shape | Reshape | Transpose, hint: TensorType | None, *inputs: Value) -> Value:
        result = graph.add(op, *inputs, name=f"{name}/{label.name}/{op.primitive}")
        result.type = hint
        return result

    def numbers(*entries: int) -> Value:
        return graph.constant(entries, dtypes.INT32, f"{name}/{label.name}/constant")

    unknown = x.type and x.type.with_shape((-1,) * 4)
    row = add(Reshape(), unknown, x, numbers(1, 1, 1, -1))
    moved = add(Transpose(), unknown, row, numbers(*_PERMUTATIONS[label]))
    return add(Reshape(), x.type, moved, add(Shape(), TensorType(dtypes.INT32, (4,)), x))
