"""Shape inference over a graph, computing the values that shapes alone decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ohai.errors import RunError
from ohai.graph import Array, Graph, NeedsData, Node, Operand, TensorType, Value, dtypes
from ohai.graph.evaluation import checked_type, evaluate_into, infer
from ohai.ops.control import Repeat
from ohai.shapes.arithmetic import fold_symbols, is_symbolic, pinned
from ohai.shapes.loops import body_inputs, faults_left_to_the_run, loop_results

# Shape arithmetic is always this small, and always folded.
_FREE_BYTES = 1024
# Masks and position tables are folded until they have read and written this much.
FOLDING_BUDGET = 32 << 20


class Folder:
    """Infers nodes, and computes those whose inputs are known while its budget lasts.

    The budget keeps a small file from making a build slow or large: what is not folded runs.
    """

    def __init__(self, budget: int | None = None) -> None:
        self._budget = FOLDING_BUDGET if budget is None else budget

    def results(self, node: Node, operands: Sequence[Operand]) -> list[Operand]:
        """Raises NeedsData if the shapes depend on values that are not known."""
        if isinstance(node.op, Repeat):
            with faults_left_to_the_run():
                known = infer_from(node.op.body, body_inputs(node.op, operands), self)
            return loop_results(node.op, operands, known)
        if not node.op.takes_symbols:
            operands = list(map(pinned, operands))
        types = infer(node, [self._metered(node, operand) for operand in operands])
        if any(map(is_symbolic, operands)):
            return fold_symbols(node.op, operands, types)
        inputs = self._known_inputs(node, operands, types)
        if inputs is not None:
            outputs = [np.empty(result.shape, result.dtype) for result in types]
            try:
                evaluate_into(node, inputs, outputs)
            except RunError:
                pass  # The node may lie in a branch that is never taken; a run will report it.
            else:
                return [Operand.of(output) for output in outputs]
        return [Operand(result.dtype, result.shape) for result in types]

    def _known_inputs(
        self, node: Node, operands: Sequence[Operand], results: Sequence[TensorType]
    ) -> list[Array] | None:
        if node.op.ignores_values:
            inputs, cost = [operand.placeholder() for operand in operands], 0
        else:
            inputs = [operand.data for operand in operands if operand.data is not None]
            cost = sum(array.nbytes for array in inputs)
        if len(inputs) < len(operands) or not node.op.pure or node.op.writes:
            return None
        cost += sum(result.nbytes for result in results)
        return inputs if self.spend(node, cost) else None

    def spend(self, node: Node, nbytes: int) -> bool:
        """Whether the node may go through that many bytes."""
        if nbytes > _FREE_BYTES:
            cost = int(_FREE_BYTES * (nbytes / _FREE_BYTES) ** node.op.growth)
            if cost > self._budget:
                return False
            self._budget -= cost
        return True

    def _metered(self, node: Node, operand: Operand) -> Operand:
        is_free = operand.data is None or operand.data.nbytes <= _FREE_BYTES
        return operand if is_free else _Metered(operand, self, node)


class _Metered(Operand):
    """A shape rule that reads large data, as Unique's does, works as hard as the reference."""

    __slots__ = ("_folder", "_node")

    def __init__(self, operand: Operand, folder: Folder, node: Node) -> None:
        super().__init__(operand.dtype, operand.shape, operand.data)
        self._folder, self._node = folder, node

    def values(self) -> Array:
        if not self._folder.spend(self._node, self.nbytes):
            raise NeedsData
        return super().values()


class Types(dict[Value, Operand]):
    """What is known of values so far. It grows by a node at a time, producers first."""

    def __init__(self, known: Mapping[Value, Operand], folder: Folder | None = None) -> None:
        super().__init__(known)
        self._folder = folder or Folder()

    def operand(self, value: Value) -> Operand | None:
        """A constant or a variable is known without being given."""
        if value not in self and (stored := stored_operand(value)):
            self[value] = stored
        return self.get(value)

    def add(self, node: Node) -> bool:
        """False if only a run can tell its results. Raises an Error if it refuses its inputs."""
        operands = list(filter(None, map(self.operand, node.inputs)))
        if len(operands) < len(node.inputs):
            return False
        try:
            results = self._folder.results(node, operands)
        except NeedsData:
            return False
        self.update(zip(node.outputs, results, strict=True))
        return True


def stored_operand(value: Value) -> Operand | None:
    """That of a constant or a variable. Only a constant's data counts as known."""
    if value.data is None or value.data.dtype == dtypes.LIST:
        return None
    return Operand(value.data.dtype, value.data.shape, value.constant)


def stored_operands(values: Iterable[Value]) -> dict[Value, Operand]:
    return {value: operand for value in values if (operand := stored_operand(value))}


def infer_types(graph: Graph, input_types: Sequence[TensorType | None]) -> Types:
    """What can be known of each value before a run.

    Values that depend on an input of unknown shape, or whose shape depends on data, are left out.
    """
    inputs = {
        value: Operand(given.dtype, checked_type(given).shape)
        for value, given in zip(graph.inputs, input_types, strict=True)
        if given is not None and given.is_known
    }
    return infer_from(graph, inputs, Folder())


def infer_from(graph: Graph, inputs: Mapping[Value, Operand], folder: Folder) -> Types:
    """As `infer_types`, from what is known of some inputs, which may be symbolic."""
    known = Types({**stored_operands(graph.outputs), **inputs}, folder)
    for node in graph.nodes:
        known.add(node)
    return known
