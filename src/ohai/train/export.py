"""Turns a trainer's graph into files."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ohai import limits
from ohai.errors import InputError, ModelError
from ohai.format.writer import write_model
from ohai.graph import Graph, NeedsData, TensorType, Value, dtypes
from ohai.ops.dropout import Dropout
from ohai.ops.optimizers import Adam, AdamWeightDecay
from ohai.passes.inference import Folder, infer_types, stored_operands
from ohai.passes.normalize import normalize
from ohai.passes.quantizer import quantize_weights
from ohai.support import log
from ohai.support.text import quoted
from ohai.train import modes, roles
from ohai.train.fusion import fuse
from ohai.train.graphs import bypass, clone

_INT8_STEPS = 255


def network(
    whole: Graph, loss_names: Sequence[str], outputs: Sequence[str] = (), fold: bool = True
) -> Graph:
    """The inference model within a training one. Its constants are the live weights."""
    graph = modes.evaluation_graph(whole, roles.eval_outputs(whole, loss_names))
    if outputs:
        graph.outputs = _named_results(whole, graph, outputs)
    if not graph.outputs:
        raise ModelError("no node is named as a loss, so the network cannot be told from it")
    graph.prune()
    graph = _frozen(graph)
    for result in [node.outputs[0] for node in graph.nodes if isinstance(node.op, Dropout)]:
        node = graph.producer(result)
        if node and not any(map(graph.is_used, node.outputs[1:])):
            bypass(graph, node)
    if fold:
        _fold_constants(graph)
    fuse(graph)
    graph.inputs = [value for value in graph.inputs if graph.is_used(value)]
    return graph


def serialize(source: Graph, quantize: bool) -> bytes:
    graph = _frozen(source)
    # A file stores its results' shapes too, and a resize or a grown weight has changed them.
    input_types = [value.type for value in graph.inputs]
    for value, known in infer_types(normalize(graph), input_types).items():
        value.type = TensorType(known.dtype, known.shape)
    if quantize:
        _raise_second_moments(graph)
        graph = quantize_weights(graph, per_channel=False, every_constant=True)
    return write_model(graph)


def micro_weights(graph: Graph, fp16: bool, changeable: Collection[str]) -> bytes:
    """The constants in order of first use, with no header, names or padding."""
    pieces = []
    for value in graph.values():
        if value.data is not None and value.data.size:
            if value.name in changeable:
                pieces.append(np.array(value.data.shape, "<i4").tobytes())
            narrow = fp16 and value.data.dtype == dtypes.FLOAT32
            with np.errstate(over="ignore"):
                pieces.append(value.data.astype("<f2" if narrow else value.data.dtype).tobytes())
    return b"".join(pieces)


def _frozen(graph: Graph) -> Graph:
    return clone(graph, lambda value: value.replace(is_variable=False))


def _named_results(whole: Graph, evaluation: Graph, names: Sequence[str]) -> list[Value]:
    """Callers pass the names that a training step gives, so the loss's is passed over."""
    known = {value.name for value in whole.values()}
    results = {value.name: value for node in evaluation.nodes for value in node.outputs}
    for name in names:
        if name not in known:
            raise InputError(f"the model has no tensor named {quoted(name)}")
    chosen = [results[name] for name in dict.fromkeys(names) if name in results]
    skipped = ", ".join(quoted(name) for name in names if name not in results)
    if not chosen:
        raise InputError(f"the network does not compute {skipped}; only a training step does")
    if skipped:
        log.warning(f"the export leaves out {skipped}, which the network does not compute")
    return chosen


def _fold_constants(graph: Graph) -> None:
    """Only what constants alone decide: what shapes decide must follow a later resize."""
    folder = Folder(limits.tensor_bytes.value)
    for node in graph.nodes:
        known = stored_operands(node.inputs)
        if node.inputs and all(value in known for value in node.inputs):
            try:
                results = folder.results(node, [known[value] for value in node.inputs])
            except NeedsData:
                continue
            if all(result.data is not None for result in results):
                graph.remove(node)
                for value, result in zip(node.outputs, results, strict=True):
                    value.data, value.type = result.data, TensorType(result.dtype, result.shape)


def _raise_second_moments(graph: Graph) -> None:
    """Adam divides by their roots, so one that int8 rounded to 0 would blow its weight up."""
    for node in graph.nodes:
        if isinstance(node.op, Adam | AdamWeightDecay):
            moment = node.inputs[2]
            if moment.data is not None and moment.data.ndim > 1 and moment.data.size:
                moment.data = np.maximum(moment.data, moment.data.max() / _INT8_STEPS)
