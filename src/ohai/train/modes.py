"""The two graphs that a training file holds: one that evaluates, and one that takes a step.

Both share the file's variables, so that each sees at once what the other, or a caller, wrote.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from ohai.graph import Graph, Node, Value, dtypes
from ohai.ops.arithmetic import MulFusion
from ohai.ops.dropout import Dropout, TrainingDropout
from ohai.ops.normalization import FusedBatchNorm
from ohai.ops.normalization_gradients import BatchNormGrad, TrainingBatchNorm, VarianceCorrection
from ohai.ops.optimizers import MovingAverage, Optimizer, Snapshot
from ohai.ops.unary import Cast
from ohai.train import draws, roles
from ohai.train.guards import with_guards
from ohai.train.recurrent import record_passes
from ohai.train.roles import BOOKKEEPING

_BATCH_NORM_OUTPUTS = 5


def evaluation_graph(whole: Graph, outputs: Sequence[Value]) -> Graph:
    """It keeps all the inputs, labels included, so that both modes take the same ones."""
    nodes = map(_in_single_precision, whole.ancestors(outputs))
    return Graph(whole.inputs, outputs, nodes, whole.name)


def step_graph(whole: Graph, momenta: Mapping[Value, Value]) -> Graph:
    """`momenta` holds a variable for each batch norm that learns, by the norm's result."""
    graph = Graph(whole.inputs, roles.train_outputs(whole), name=whole.name)
    key, streams = draws.key_of(whole), itertools.count()
    for node in whole.nodes:
        if isinstance(node.op, FusedBatchNorm) and node.outputs[0] in momenta:
            _add_learning_batch_norm(graph, node, node.op.epsilon, momenta[node.outputs[0]])
        elif isinstance(node.op, Dropout) and key:
            op = TrainingDropout(keep_prob=node.op.keep_prob, stream=next(streams))
            graph.insert(node.replace(op=op, inputs=(*node.inputs, key)))
        elif isinstance(node.op, BatchNormGrad):
            graph.insert(_modern_batch_norm_gradient(whole, node))
        else:
            graph.insert(_in_single_precision(node))
    record_passes(graph)
    graph.prune()
    graph = with_guards(graph)
    _order_writers(graph)
    return graph


def _in_single_precision(node: Node) -> Node:
    """A mixed-precision file casts to float16 around its layers; a CPU is better off without."""
    if isinstance(node.op, Cast) and len(node.inputs) == 2:
        x, target = node.inputs
        if target.data is not None and target.data.ravel().tolist() == [
            dtypes.to_id(dtypes.FLOAT16)
        ]:
            single = Graph.constant([dtypes.to_id(dtypes.FLOAT32)], dtypes.INT32, target.name)
            return node.replace(inputs=(x, single))
    return node


def _modern_batch_norm_gradient(whole: Graph, node: Node) -> Node:
    """Old files may give the statistics one place later, and have no `is_training`."""
    if "FusedBatchNormGradCPU" in node.name:
        node = node.replace(inputs=node.inputs[:3] + node.inputs[4:])
    sources = map(whole.producer, node.inputs[3:4])
    if any(source and roles.learns_statistics(source) for source in sources):
        node = node.replace(op=node.op.replace(is_training=True))
    return node


def _add_learning_batch_norm(graph: Graph, node: Node, epsilon: float, momentum: Value) -> None:
    missing = range(len(node.outputs), _BATCH_NORM_OUTPUTS)
    outputs = [*node.outputs, *(Value(f"{node.name}:{index}") for index in missing)]
    graph.insert(node.replace(op=TrainingBatchNorm(epsilon=epsilon), outputs=outputs))
    correction = graph.add(VarianceCorrection(), *node.inputs[:1], name=BOOKKEEPING)
    variance = graph.add(MulFusion(), outputs[4], correction, name=BOOKKEEPING)
    for stored, batch in zip(roles.written(node), (outputs[3], variance), strict=False):
        graph.add(MovingAverage(), stored, batch, momentum, name=BOOKKEEPING)


def _order_writers(graph: Graph) -> None:
    """Each reads the values from before the step, whatever the writers before it have changed.

    A plan puts them all after the other nodes, so a step that fails has changed nothing.
    """
    writers = [node for node in graph.nodes if node.op.writes]
    # Optimisers lead, because they alone among the writers may refuse their values.
    writers.sort(key=lambda node: not isinstance(node.op, Optimizer))
    overwritten: set[Value] = set()
    for node in writers:
        inputs = list(node.inputs)
        for position, value in enumerate(inputs):
            if value in overwritten and position not in node.op.writes:
                inputs[position] = graph.add(Snapshot(), value, name=BOOKKEEPING)
        overwritten.update(roles.written(node))
        graph.remove(node)
        graph.insert(node.replace(inputs=inputs))
