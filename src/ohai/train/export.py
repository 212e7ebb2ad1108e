"""Turns a trainer's graph into files."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from ohai.errors import InputError, ModelError
from ohai.format.writer import write_model
from ohai.graph import Array, Graph, Operand, TensorType, Value, dtypes
from ohai.normalize import normalize
from ohai.ops.dropout import Dropout
from ohai.ops.recurrent import GRU
from ohai.passes.editing import bypass, clone
from ohai.passes.folding import fold_constants
from ohai.passes.for_file import fuse_trained
from ohai.passes.quantizer import quantize_weights
from ohai.shapes.inference import infer_types
from ohai.support import log
from ohai.support.files import Path, drafting
from ohai.support.text import quoted
from ohai.train import modes, quantization, roles, shape_operands
from ohai.train.rebatching import with_batch_size
from ohai.train.recurrent import unflatten_lstms

Scheme = Literal["weights", "full"] | None

_PRIVATE = 0o600


def network(whole: Graph, loss_names: Sequence[str], outputs: Sequence[str] = ()) -> Graph:
    """The inference model within a training one, with all its inputs and the live weights."""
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
    fold_constants(graph)
    fuse_trained(graph, _types(graph))
    unflatten_lstms(graph)
    return graph


def inference_file(
    graph: Graph, scheme: Scheme, batch_size: int | None, batches: Sequence[Sequence[Array]]
) -> bytes:
    """Of what `network` gave. `batches` hold an array for each of its inputs."""
    used = [graph.is_used(value) for value in graph.inputs]
    graph.inputs = list(itertools.compress(graph.inputs, used))
    if batch_size is not None:
        graph = with_batch_size(graph, batch_size)
    graph = _with_result_types(graph)
    samples = [list(itertools.compress(batch, used)) for batch in batches]
    if scheme == "full":
        graph = quantization.with_int8_arithmetic(graph, samples)
    if any(isinstance(node.op, GRU) and node.op.reset_after for node in graph.nodes):
        from ohai.converter.for_phone.gru_loops import spell_out_grus  # Slow to import.

        spell_out_grus(graph)
    # Layers that have no int8 arithmetic, such as recurrent ones, still get int8 weights.
    return write_model(quantize_weights(graph) if scheme else graph)


def training_file(whole: Graph, loss_names: Sequence[str], scheme: Scheme = None) -> bytes:
    """Gradients need float activations, so either scheme gives int8 weights."""
    graph = _with_result_types(whole)
    if scheme:
        outputs = roles.eval_outputs(graph, loss_names)
        forward = Graph(graph.inputs, outputs, graph.ancestors(outputs))
        graph = quantization.step_with_int8_weights(graph, forward)
    return write_model(graph)


def scheme_for(quantize: bool | str | None) -> Scheme:
    if not isinstance(quantize, str):
        return "weights" if quantize else None
    name = quantize.strip().lower()
    if name not in ("weights", "full"):
        raise InputError(f"there is no quantisation {quoted(quantize)}; choose weights or full")
    return "full" if name == "full" else "weights"


def save(path: Path, content: bytes) -> None:
    """Trained weights tell of their owner's data, so nobody else may read them."""
    with drafting(path, _PRIVATE) as draft:
        draft.set_mode(_PRIVATE)
        draft.write(content)
        draft.commit()


def _with_result_types(source: Graph) -> Graph:
    """A file stores its results' shapes too, and a resize or a grown weight has changed them."""
    graph = _frozen(source)
    known = _types(graph)
    for value, operand in known.items():
        value.type = TensorType(operand.dtype, operand.shape)
    shape_operands.store(graph, known)
    return graph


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


def _types(graph: Graph) -> dict[Value, Operand]:
    return infer_types(normalize(graph), [value.type for value in graph.inputs])
