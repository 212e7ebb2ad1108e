"""What each node of a training file is for. The format has no flags, so names and types tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai.errors import ModelError
from ohai.graph import Graph, Node, Value
from ohai.ops.normalization import FusedBatchNorm
from ohai.ops.optimizers import Optimizer

GRADIENT_NAME = "Gradients"
# What the names of the loss nodes that `make_trainable` adds start with.
LOSS_SCOPE = "Default/_loss_fn"
# The name of the nodes that are not in the file. Observers are not told of them.
BOOKKEEPING = "(training state)"


class Update(NamedTuple):
    """An optimiser node, and the inputs that training steers."""

    node: Node
    weight: Value
    gradient: Value
    rate: Value

    def reading(self, **replacements: Value) -> Node:
        """The node, with another `gradient` or `rate`."""
        inputs = list(self.node.inputs)
        for role, value in replacements.items():
            inputs[getattr(self.node.op, f"{role}_position")] = value
        return self.node.replace(inputs=inputs)


def updates(graph: Graph) -> list[Update]:
    found = []
    for node in graph.nodes:
        if isinstance(node.op, Optimizer):
            positions = 0, node.op.gradient_position, node.op.rate_position
            if len(node.inputs) <= max(positions):
                raise ModelError(f"{node} has only {len(node.inputs)} inputs")
            found.append(Update(node, *(node.inputs[position] for position in positions)))
    return found


def learns_statistics(node: Node) -> bool:
    return isinstance(node.op, FusedBatchNorm) and node.op.mode == 1


def written(node: Node) -> list[Value]:
    """The inputs that `node` overwrites in a training step."""
    positions = (3, 4) if learns_statistics(node) else node.op.writes
    return [value for position, value in enumerate(node.inputs) if position in positions]


def is_trainable(graph: Graph, loss_names: Sequence[str]) -> bool:
    return any(node.op.writes or _is_loss(node, loss_names) for node in graph.nodes)


def is_derived_loss(node: Node) -> bool:
    return node.name.startswith(f"{LOSS_SCOPE}/")


def is_derived(graph: Graph) -> bool:
    return any(map(is_derived_loss, graph.nodes))


def train_outputs(graph: Graph) -> list[Value]:
    return _real_outputs(graph) or graph.outputs


def eval_outputs(graph: Graph, loss_names: Sequence[str]) -> list[Value]:
    """What the network hands to the loss; if no node is named as a loss, the graph's outputs."""
    losses = {node: None for node in graph.nodes if _is_loss(node, loss_names)}
    after_loss = {user for node in losses for y in node.outputs for user in graph.users(y)}
    found: dict[Value, None] = {}
    for value in (x for node in losses if not _is_gradient(node) for x in node.inputs):
        producer = graph.producer(value)
        if producer and not (
            producer in losses or producer in after_loss or _is_gradient(producer)
        ):
            found[value] = None
    return list(found) or _real_outputs(graph)


def _is_loss(node: Node, loss_names: Sequence[str]) -> bool:
    return any(name in node.name for name in loss_names)


def _is_gradient(node: Node) -> bool:
    return GRADIENT_NAME in node.name


def _real_outputs(graph: Graph) -> list[Value]:
    """Old files list the optimisers' dummy results among the graph's outputs."""
    dummies = {value for node in graph.nodes if node.op.writes for value in node.outputs}
    return [value for value in graph.outputs if value not in dummies]
