"""Moves transposes down the graph until they cancel.

A transpose costs nothing until something needs its result in order, but one that stands between
two nodes keeps them from fusing.
"""

from __future__ import annotations

from ohai.graph import Graph, Node, Operator, Shape, Value
from ohai.ops.activation import Clip
from ohai.ops.dropout import Dropout
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Identity
from ohai.ops.shapes import inverse
from ohai.passes.rewriting import Site


def drop_identity(site: Site, node: Node) -> Value | None:
    if not isinstance(node.op, Identity | Dropout) or site.operand(node.outputs[0]) is None:
        return None
    return None if any(map(site.graph.is_used, node.outputs[1:])) else node.inputs[0]


def merge_transposes(site: Site, node: Node) -> Node | Value | None:
    """Layout conversion leaves transposes back to back."""
    outer = _permutation(site, node)
    if outer is None:
        return None
    if outer == tuple(range(len(outer))):
        return node.inputs[0]
    producer = site.graph.producer(node.inputs[0])
    inner = _permutation(site, producer)
    if producer is None or inner is None:
        return None
    return _transposed(node, producer.inputs[0], tuple(inner[axis] for axis in outer))


def sink_transposes(site: Site, node: Node) -> Node | None:
    """Where every input that is computed comes through one permutation, apply it afterwards."""
    op: Operator = node.op
    commutes = op.is_elementwise or isinstance(op, Clip | Concat)
    if not commutes or site.rank(node.outputs[0]) is None:
        return None
    sources = [site.graph.producer(value) for value in node.inputs if value.constant is None]
    permutations = {_permutation(site, source) for source in sources}
    permutation = permutations.pop() if len(permutations) == 1 else None
    if permutation is None or site.rank(node.outputs[0]) != len(permutation):
        return None
    if isinstance(op, Concat):
        op = op.replace(axis=permutation[op.axis])
    inputs = [_untransposed(site, value, permutation) for value in node.inputs]
    return _transposed(node, site.add(op, *inputs, name=node.name), permutation)


REWRITES = (drop_identity, merge_transposes, sink_transposes)


def _permutation(site: Site, node: Node | None) -> Shape | None:
    if node is None or not isinstance(node.op, Transpose) or site.rank(node.outputs[0]) is None:
        return None
    operands = [operand for value in node.inputs if (operand := site.operand(value)) is not None]
    if len(operands) < len(node.inputs) or any(v.constant is None for v in node.inputs[1:]):
        return None
    return node.op.arrangement(*operands)[1]


def _transposed(node: Node, value: Value, permutation: Shape) -> Node:
    return node.replace(op=Transpose(), inputs=[value, Graph.constant(permutation, "int32")])


def _untransposed(site: Site, value: Value, permutation: Shape) -> Value:
    data, producer = value.constant, site.graph.producer(value)
    if data is None:
        assert producer is not None
        return producer.inputs[0]
    if data.size <= 1 and data.ndim != len(permutation):  # A bound of Clip may have any rank.
        return value
    padded = data.reshape((1,) * (len(permutation) - data.ndim) + data.shape)
    return Graph.constant(padded.transpose(inverse(permutation)), name=value.name)
