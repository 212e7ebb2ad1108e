"""Applies the rules to a normalised graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

import ohai
from ohai.errors import Error, UnsupportedError
from ohai.format.onnx import rules  # noqa: F401
from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Untranslatable
from ohai.format.onnx.registry import require_type, rule_for
from ohai.graph import Graph, NeedsData, Node, Operand, Value, dtypes
from ohai.shapes.inference import infer_types
from ohai.support.text import printable

# The first with LayerNormalization; every maintained runtime reads it.
_OPSET = 17
_IR_VERSION = 8
_MOST_NODES_LISTED = 8

Known = Mapping[Value, Operand]


def refusals(graph: Graph) -> list[str | None]:
    """For each node, why it cannot be translated at the inputs' declared shapes, or None."""
    translation = _Translation(graph, _at_declared_shapes(graph))
    return [translation.add(node) for node in graph.nodes]


def translate(
    graph: Graph, known: Known | None = None, *, as_file: bool = False, flag_indices: bool = False
) -> onnx.ModelProto:
    """The ONNX model with the same inputs and outputs, in order.

    `known` describes the values, with -1 for sizes that vary; by default, at the declared shapes.
    Unless it is made `as_file`, the model runs in this process, and must not be able to end it.
    With `flag_indices`, a model that may gather out of range gets one more output, which says so.
    """
    translation = _Translation(
        graph, _at_declared_shapes(graph) if known is None else known, as_file
    )
    failures = [f"{node}: {reason}" for node in graph.nodes if (reason := translation.add(node))]
    if failures:
        more = len(failures) - _MOST_NODES_LISTED
        listed = "; ".join(failures[:_MOST_NODES_LISTED]) + (
            f"; and {more} more" if more > 0 else ""
        )
        raise UnsupportedError(f"cannot translate the model to ONNX: {listed}")
    return translation.finish(flag_indices)


def _at_declared_shapes(graph: Graph) -> Known:
    declared = {value: value.type for value in graph.values() if value.type}
    if all(given.is_known for given in declared.values()):
        return infer_types(graph, [value.type for value in graph.inputs])
    # A partition for varying shapes, whose types were proved of the whole model.
    return {value: Operand(t.dtype, t.shape, value.data) for value, t in declared.items()}


class _Translation:
    def __init__(self, graph: Graph, known: Known, as_file: bool = False) -> None:
        self._graph, self._known = graph, known
        varies = any(-1 in operand.shape for operand in known.values())
        self._why_unknown = "its shapes depend on data" + ", or its rank on sizes" * varies
        self._builder = builder = OnnxBuilder(as_file)
        # The model's own names are claimed first, so that they stay as they are.
        self._tensors = {v: OnnxTensor(known[v], builder.unique(v.name)) for v in graph.inputs}
        self._output_names = [builder.unique(value.name) for value in graph.outputs]

    def add(self, node: Node) -> str | None:
        """Translate a node, or say why not. Either way, the nodes after it can be tried."""
        self._builder.label = node.name
        try:
            self._add(node)
        except NeedsData:
            reason = "it needs constant parameters"
        except Error as error:
            reason = str(error)
        else:
            return None
        for value in node.outputs:
            if value in self._known:
                self._tensors[value] = OnnxTensor(self._known[value], "untranslated")
        return reason

    def finish(self, flag_indices: bool) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", _OPSET)]
        model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="ohai")
        model.producer_version = ohai.__version__
        model.graph.name = printable(self._graph.name) or "model"
        for value in self._graph.inputs:
            model.graph.input.append(_describe(self._tensor(value).name, self._tensor(value)))
        for value, name in zip(self._graph.outputs, self._output_names, strict=True):
            self._builder.emit("Identity", [self._tensor(value)], [name])
            model.graph.output.append(_describe(name, self._tensor(value)))
        if flag_indices and self._builder.bad_indices:
            flag = self._builder.op("Max", *self._builder.bad_indices)
            model.graph.output.append(_describe(flag, OnnxTensor(Operand(dtypes.INT32, ()))))
        self._builder.finish(model.graph)
        return model

    def _add(self, node: Node) -> None:
        if any(value not in self._known for value in node.inputs + node.outputs):
            raise Untranslatable(self._why_unknown)
        inputs = list(map(self._tensor, node.inputs))
        results = list(map(self._tensor, node.outputs))
        for tensor in inputs + results:
            if tensor.dtype.kind not in "biuf":
                raise Untranslatable(f"{dtypes.name(tensor.dtype)} data is not translated")
        computed = [tensor for tensor in inputs if tensor.data is None]
        if any(0 in tensor.dims for tensor in computed + results):
            raise Untranslatable("runtimes disagree about empty tensors")
        if results and all(result.data is not None for result in results):
            return
        translator, types = rule_for(node.op)
        if types is not None:
            require_type(inputs[0], types)
        with np.errstate(all="ignore"):
            sources = translator(self._builder, node.op, results, *inputs)
        sources = sources if isinstance(sources, list) else [sources]
        if len(sources) < len(results):
            raise Untranslatable(f"only {len(sources)} of its outputs can be translated")
        for result, source in zip(results, sources, strict=False):
            result.name = self._builder.name(source)

    def _tensor(self, value: Value) -> OnnxTensor:
        if value not in self._tensors:
            # A variable is exported with the values that it has now.
            known = self._known[value] if value.data is None else Operand.of(value.data)
            self._tensors[value] = OnnxTensor(known)
        return self._tensors[value]


def _describe(name: str, tensor: OnnxTensor) -> onnx.ValueInfoProto:
    sizes: Sequence[int | str] = [
        size if size >= 0 else f"{name}_dim{axis}" for axis, size in enumerate(tensor.dims)
    ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(tensor.dtype), sizes)
