"""Walks a model's subgraphs, applies a rule to each node, and collects what is refused."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from ohai import limits
from ohai.converter.algebra import symbols
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.grids import dequantized, quantized
from ohai.converter.algebra.movement import full
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.refusals import MALFORMED, Blocked, Refusal, reason_for
from ohai.converter.source import Counter
from ohai.converter.tflite.reading import StoredModel, StoredNode, Subgraph
from ohai.converter.tflite.rules import CUSTOM_RULES, RULES, SourceNode
from ohai.converter.tflite.tensors import StoredTensor
from ohai.errors import Error, LimitError, ModelError, ShapeError, UnsupportedError
from ohai.format.schema import UNKNOWN_SLOT
from ohai.graph import dtypes
from ohai.support.text import quoted

# Each level takes a few Python frames, so this stays well inside the interpreter's own limit.
_DEEPEST_NESTING = 32
# The operators that can give a larger number than they take.
_GROWING = (
    *("ADD", "ADD_N", "BATCH_MATMUL", "CAST", "CUMSUM", "MUL", "NEG", "POW", "REDUCE_PROD"),
    *("SCATTER_ND", "SQUARE", "SQUARED_DIFFERENCE", "SUB", "SUM"),
)


class Translation:
    """What all the subgraphs of one model share."""

    def __init__(self, model: StoredModel, builder: GraphBuilder) -> None:
        self.model = model
        self.builder = builder
        self.refusals: dict[Refusal, None] = {}
        self.visited = 0


class Scope:
    """The tensors of one subgraph, as they are stored. A refused node's outputs are None."""

    def __init__(self, shared: Translation, subgraph: Subgraph, depth: int = 0) -> None:
        if depth > _DEEPEST_NESTING:
            raise LimitError(f"subgraphs are nested over {_DEEPEST_NESTING} deep")
        self.builder = shared.builder
        self.tensors: dict[StoredTensor, Tensor | None] = {}
        self._shared = shared
        self._subgraph = subgraph
        self._depth = depth
        self._real: dict[StoredTensor, Tensor] = {}

    def run(self, progress: Counter | None = None) -> None:
        """Translate the nodes on which the outputs depend."""
        needed, live = set(self._subgraph.outputs), []
        self._shared.visited += 1 + len(self._subgraph.nodes)
        limits.node_count.check(self._shared.visited, "the number of nodes, with calls inlined,")
        for node in reversed(self._subgraph.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(filter(None, node.inputs))
                live.append(node)
        for done, node in enumerate(reversed(live), 1):
            self._visit(node)
            if progress:
                progress(done, len(live))

    def call(self, index: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        """The results of another subgraph. Both they and the arguments are real numbers."""
        subgraphs = self._shared.model.subgraphs
        if not 0 < index < len(subgraphs):
            raise ModelError(f"there is no subgraph {index} to call")
        callee = subgraphs[index]
        if len(callee.inputs) != len(arguments):
            raise ModelError(
                f"a subgraph has {len(callee.inputs)} inputs and gets {len(arguments)}"
            )
        inner = Scope(self._shared, callee, self._depth + 1)
        for tensor, x in zip(callee.inputs, arguments, strict=True):
            inner.bind(tensor, x)
        inner.run()
        return list(map(inner.real, callee.outputs))

    def stored(self, tensor: StoredTensor) -> Tensor:
        if tensor not in self.tensors:
            try:
                self.bind(tensor, self._constant(tensor))
            except Error as error:
                raise error.at(f"tensor {quoted(tensor.name)}") from None
        x = self.tensors[tensor]
        if x is None:
            raise Blocked
        return x

    def real(self, tensor: StoredTensor) -> Tensor:
        """The numbers that a tensor stands for."""
        if tensor.is_variable and tensor not in self.tensors and tensor.data is None:
            return self._first_state(tensor)
        if tensor not in self._real:
            x, grid = self.stored(tensor), tensor.grid
            self._real[tensor] = x if grid is None else dequantized(x, grid)
        return self._real[tensor]

    def bind(self, tensor: StoredTensor, x: Tensor) -> None:
        """Real numbers are rounded to the tensor's grid, if it has one."""
        if x.is_float and tensor.grid is not None:
            x = quantized(x, tensor.grid, tensor.dtype)
            x.value.name = tensor.name
        if x.dtype != tensor.converted_dtype:
            raise ShapeError(
                f"{quoted(tensor.name)} is declared as {tensor.dtype}, and is {x.dtype}"
            )
        self.tensors[tensor] = x.declared_int32(tensor.dtype == dtypes.INT32)
        self._real.pop(tensor, None)

    def _first_state(self, tensor: StoredTensor) -> Tensor:
        if not symbols.is_static(tensor.checked_shape()):
            raise UnsupportedError(f"the state {quoted(tensor.name)} must have a fixed shape")
        self.builder.warn(
            "a .ms model keeps no state, so each run starts from zeros, as LiteRT's does after "
            "reset_all_variables()"
        )
        return full(self.builder, tensor.shape, 0, dtypes.FLOAT32)

    def _constant(self, tensor: StoredTensor) -> Tensor:
        data = tensor.data
        if data is None:
            raise ModelError("nothing before it gives this tensor")
        if data.dtype == dtypes.FLOAT16:
            self.builder.has_half_weights = True
            data = data.astype(dtypes.FLOAT32)
        return self.builder.weight(data, tensor.name)

    def _visit(self, node: StoredNode) -> None:
        outer_label, self.builder.label = self.builder.label, node.name
        try:
            if node.kind == "DENSIFY" and node.inputs and node.inputs[0]:  # It is read dense.
                self.tensors[node.outputs[0]] = self.stored(node.inputs[0])
                self._real[node.outputs[0]] = self.real(node.inputs[0])
                return
            for tensor, x in zip(node.outputs, self._results(node), strict=True):
                self.builder.name(x, tensor.name)
                self.bind(tensor, x)
        except LimitError as error:
            raise error if self._depth else error.at(f"node {quoted(node.name)}") from None
        except (Blocked, Error, *MALFORMED) as error:
            if not isinstance(error, Blocked):
                self._shared.refusals[Refusal(node.name, node.kind, reason_for(error))] = None
            self.tensors.update({tensor: self._stand_in(tensor) for tensor in node.outputs})
        finally:
            self.builder.label = outer_label

    def _results(self, node: StoredNode) -> Sequence[Tensor]:
        rule = (CUSTOM_RULES if node.is_custom else RULES).get(node.kind)
        if rule is None:
            kind = "custom operator" if node.is_custom else "operator"
            raise UnsupportedError(f"no .ms primitives express this {kind}")
        if (slot := node.options.get(UNKNOWN_SLOT)) is not None:
            raise UnsupportedError(f"it sets option {slot + 1}, which is newer than ohai")
        operands = [None if tensor is None else self.real(tensor) for tensor in node.inputs]
        _require_inputs(inspect.signature(rule), operands)
        if node.kind in _GROWING:
            self.builder.integer_bits = 64 if node.outputs[0].dtype == dtypes.INT64 else 32
        try:
            results = rule(SourceNode(node, self), *operands)
        finally:
            self.builder.integer_bits = None
        return [results] if isinstance(results, Tensor) else results

    def _stand_in(self, tensor: StoredTensor) -> Tensor | None:
        """Something of the type of a refused node's output, so that later nodes are checked too."""
        try:
            shape = tuple(map(symbols.as_dimension, tensor.checked_shape()))
            return self.builder.placeholder(tensor.converted_dtype, shape) if shape else None
        except Error:
            return None


def _require_inputs(signature: inspect.Signature, operands: Sequence[Tensor | None]) -> None:
    """A rule says in its annotations which inputs may be left out."""
    try:
        given = signature.bind(None, *operands).arguments
    except TypeError:
        raise UnsupportedError(f"{len(operands)} inputs are not supported") from None
    for name, argument in list(given.items())[1:]:
        is_optional = "None" in signature.parameters[name].annotation
        each = argument if isinstance(argument, tuple) else (argument,)
        if not is_optional and any(x is None for x in each):
            raise ModelError(f"input {quoted(name)} is missing")
