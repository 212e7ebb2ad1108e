"""Walks ONNX graphs and functions, applies a rule to each node, and collects what is refused."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx

from ohai import limits
from ohai.converter.algebra import symbols
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx import functions, reading
from ohai.converter.onnx.integer_types import gives_int32, integer_bits
from ohai.converter.onnx.rules import RULES, SourceNode, microsoft, unranked
from ohai.converter.refusals import MALFORMED, Blocked, Refusal, reason_for
from ohai.errors import Error, FileError, LimitError, ModelError, UnsupportedError
from ohai.graph import DType, Value, dtypes
from ohai.support.text import printable, quoted

# Each level takes a few Python frames, so this stays well inside the interpreter's own limit.
_DEEPEST_NESTING = 64
# ONNX Runtime had these in every opset, with the meaning that the standard gave them in this one.
_USED_BEFORE_STANDARD = {"LayerNormalization": 17}
_READ_NIBBLES = ("DequantizeLinear", "GatherBlockQuantized")


class _Caller(NamedTuple):
    """The node whose function body is being inlined."""

    node: str
    op_type: str
    attributes: functions.Attributes
    absent: set[str]  # The optional inputs that it leaves out.


class Translation:
    """What all the scopes of one model share."""

    def __init__(self, model: onnx.ModelProto, folder: str | None, builder: GraphBuilder) -> None:
        self.builder = builder
        self.folder = folder
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.declared = {info.name: info.type for info in model.graph.value_info}
        self.refusals: dict[Refusal, None] = {}
        self.nibbles: set[Value] = set()
        self.visited = 0


class Scope:
    """The names of one graph or function body. A refused node's outputs are None."""

    def __init__(
        self,
        shared: Translation,
        opsets: Mapping[str, int],
        tensors: ChainMap[str, Tensor | None],
        depth: int = 0,
        caller: _Caller | None = None,
    ) -> None:
        if depth > _DEEPEST_NESTING:
            raise LimitError(f"functions and subgraphs are nested over {_DEEPEST_NESTING} deep")
        self.shared = shared
        self.builder = shared.builder
        self.nibbles = shared.nibbles
        self.opsets = opsets
        self.tensors = tensors
        self.depth = depth
        self.caller = caller

    def element_type(self, code: int) -> DType:
        if code in reading.HALF_TYPES:
            self.builder.warn("16-bit floats are widened to float32, in inputs and outputs too")
        return reading.element_type(code)

    def constant(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor:
        if isinstance(tensor, onnx.SparseTensorProto):
            dense = reading.read_sparse(tensor, self.shared.folder)
            return self.builder.constant(dense, tensor.values.name)
        weight = self.builder.weight(reading.read_tensor(tensor, self.shared.folder), tensor.name)
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            self.builder.has_half_weights = True
        if tensor.data_type in reading.NIBBLE_TYPES:
            self.nibbles.add(weight.value)
        return weight.declared_int32(tensor.data_type == onnx.TensorProto.INT32)

    def translate(self, graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The results of a subgraph, which sees this scope's names."""
        if len(graph.input) != len(inputs):
            raise ModelError(f"a subgraph has {len(graph.input)} inputs and gets {len(inputs)}")
        names = self.tensors.new_child(
            {i.name: x for i, x in zip(graph.input, inputs, strict=True)}
        )
        inner = Scope(self.shared, self.opsets, names, self.depth + 1, self.caller)
        outputs = [output.name for output in graph.output]
        inner.run(graph.node, outputs, [*graph.initializer, *graph.sparse_initializer])
        return [inner.tensor(name) for name in outputs]

    def run(
        self,
        nodes: Sequence[onnx.NodeProto],
        outputs: Iterable[str],
        initializers: Iterable[onnx.TensorProto | onnx.SparseTensorProto] = (),
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Translate the nodes on which `outputs` depend."""
        needed, live = set(outputs), []
        self.shared.visited += len(nodes)
        limits.node_count.check(self.shared.visited, "the number of nodes, with functions inlined,")
        for node in reversed(nodes):
            if any(name and name in needed for name in node.output):
                needed.update(functions.names_read(node))
                live.append(node)
        for tensor in initializers:
            name = tensor.name if isinstance(tensor, onnx.TensorProto) else tensor.values.name
            if name in needed:
                self.tensors[name] = self.constant(tensor)
        for done, node in enumerate(reversed(live), 1):
            wanted = {i for i, name in enumerate(node.output) if name and name in needed}
            self._visit(
                functions.bound(node, self.caller.attributes) if self.caller else node, wanted
            )
            if progress:
                progress(done, len(live))

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise ModelError(f"nothing before it gives the tensor {quoted(name)}")
        tensor = self.tensors[name]
        if tensor is None:
            raise Blocked
        return tensor

    def _visit(self, node: onnx.NodeProto, wanted: set[int]) -> None:
        name = node.name or node.output[min(wanted)]
        outer_label = self.builder.label
        self.builder.label = f"{self.caller.node}/{name}" if self.caller else name
        try:
            results = self._results(node, wanted)
            if max(wanted) >= len(results):
                raise UnsupportedError(f"output {max(wanted)} is not supported")
            for index in sorted(wanted):
                self._bind(node.output[index], results[index])
        except (LimitError, FileError) as error:
            raise error if self.depth else error.at(f"node {quoted(name)}") from None
        except (Blocked, Error, *MALFORMED) as error:
            if not isinstance(error, Blocked):
                self._refuse(node, name, error)
            self.tensors.update({node.output[i]: self._stand_in(node, i) for i in wanted})
        finally:
            self.builder.label = outer_label

    def _results(self, node: onnx.NodeProto, wanted: set[int]) -> Sequence[Tensor | None]:
        function = self.shared.functions.get((node.domain, node.op_type, node.overload))
        if function is not None:
            return self._inline(function, node, wanted)
        schema = self._schema(node)
        rule = RULES.get(functions.full_name(node))
        if rule is None and not functions.has_body(schema):
            raise UnsupportedError("no .ms primitives express this operator")
        inputs = self._inputs(node)
        _require_inputs(schema, inputs)
        is_narrow = any(x is not None and x.value in self.nibbles for x in inputs)
        if is_narrow and node.op_type not in _READ_NIBBLES:
            raise UnsupportedError("tensors of 4 bits are supported only as weights to dequantise")
        if rule is None:
            if unknown := {a.name for a in node.attribute} - set(schema.attributes):
                raise UnsupportedError(f"attribute {quoted(min(unknown))} is not supported")
            return self._inline(functions.standard_body(schema, node, inputs), node, wanted)
        source_node = SourceNode(node, schema, wanted, self)
        rule, operands = unranked.adapted(source_node, inputs)
        try:
            arguments = inspect.signature(rule).bind(source_node, *operands).args
        except TypeError:
            raise UnsupportedError(f"{len(inputs)} inputs are not supported") from None
        self.builder.integer_bits = integer_bits(node, schema, inputs)
        try:
            results = rule(*arguments)
        finally:
            self.builder.integer_bits = None
        source_node.ignore("consumed_inputs")  # A hint to the allocator in the first opsets.
        source_node.check_all_read()
        return [
            x.declared_int32(x.dtype == dtypes.INT32 and gives_int32(node, schema, inputs, index))
            for index, x in enumerate([results] if isinstance(results, Tensor) else results)
        ]

    def _inputs(self, node: onnx.NodeProto) -> list[Tensor | None]:
        absent = self.caller.absent if self.caller else ()
        return [self.tensor(name) if name and name not in absent else None for name in node.input]

    def _schema(self, node: onnx.NodeProto) -> functions.Schema:
        domain = functions.domain_of(node.domain)
        if (domain, node.op_type) in microsoft.SCHEMAS:
            return microsoft.SCHEMAS[domain, node.op_type]
        if domain:
            raise UnsupportedError(f"no such operator of the domain {quoted(domain)} is supported")
        try:
            version = max(self.opsets[""], _USED_BEFORE_STANDARD.get(node.op_type, 0))
            return onnx.defs.get_schema(node.op_type, version)
        except onnx.defs.SchemaError:
            raise UnsupportedError(f"opset {self.opsets['']} has no such operator") from None

    def _inline(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, wanted: set[int]
    ) -> list[Tensor | None]:
        given = zip(function.input, self._inputs(node), strict=False)
        names: dict[str, Tensor | None] = {name: x for name, x in given if x is not None}
        attributes = {a.name: a for a in (*function.attribute_proto, *node.attribute)}
        inner = Scope(
            self.shared,
            {**self.opsets, **functions.opsets_of(function.opset_import)},
            ChainMap(names),
            self.depth + 1,
            _Caller(self.builder.label, node.op_type, attributes, set(function.input) - set(names)),
        )
        inner.run(function.node, [name for i, name in enumerate(function.output) if i in wanted])
        return [
            inner.tensor(name) if i in wanted else None for i, name in enumerate(function.output)
        ]

    def _bind(self, name: str, tensor: Tensor | None) -> None:
        self.tensors[name] = tensor
        if tensor is not None and not self.caller:
            self.builder.name(tensor, name)

    def _refuse(self, node: onnx.NodeProto, name: str, error: Exception) -> None:
        reason = reason_for(error)
        refusal = Refusal(name, node.op_type, reason)
        if self.caller:
            reason = f"its {printable(node.op_type)}: {reason}"
            refusal = Refusal(self.caller.node, self.caller.op_type, reason)
        self.shared.refusals[refusal] = None

    def _stand_in(self, node: onnx.NodeProto, index: int) -> Tensor | None:
        """Something of the type of a refused node's output, so that later nodes are checked too."""
        name = node.output[index]
        try:
            declared = None if self.caller else self.shared.declared.get(name)
            if declared is None:
                types = {n: functions.type_of(self.tensor(n)) for n in node.input if n}
                inferred = onnx.shape_inference.infer_node_outputs(self._schema(node), node, types)
                declared = inferred[name]
            if not declared.tensor_type.HasField("shape"):
                return None
            shape = [size.dim_value or symbols.fresh() for size in declared.tensor_type.shape.dim]
            dtype = reading.element_type(declared.tensor_type.elem_type)
        except Exception:  # onnx raises several unrelated types, and this is only a best effort.
            return None
        return self.builder.placeholder(dtype, tuple(map(symbols.as_dimension, shape)))


def _require_inputs(schema: functions.Schema, inputs: Sequence[Tensor | None]) -> None:
    for position, formal in enumerate(schema.inputs):
        if formal.option == formal.option.Variadic:
            given, least = inputs[position:], int(position == 0)
        else:
            given, least = inputs[position : position + 1], 1
        is_missing = len(given) < least or any(x is None for x in given)
        if is_missing and formal.option != formal.option.Optional:
            raise ModelError(f"input {quoted(formal.name)} is missing")
