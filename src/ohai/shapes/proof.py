"""Inference for every size at once. What cannot be proved is unknown, and nothing is tried."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from ohai.errors import Error
from ohai.graph import DType, Graph, NeedsData, Node, Operand, TensorType, Value
from ohai.shapes.arithmetic import has_values, holding, is_small, is_symbolic
from ohai.shapes.inference import Folder, infer_from
from ohai.shapes.keys import operand_key, operator_key
from ohai.sizes import Symbol, intervals
from ohai.sizes.proving import Path, Prover, Unprovable
from ohai.sizes.space import LARGEST_SIZE
from ohai.sizes.symbols import Number


def prove_types(graph: Graph, input_types: Sequence[TensorType | None]) -> dict[Value, Operand]:
    """What holds of each value for all inputs that the graph accepts, where -1 is any size.

    A dimension is an `int` only if it is always that number, and otherwise a `Size`, which
    `declared_form` turns to -1. Two dimensions that are the same object are always equal; test that
    with `is`, since the proof is over and `==` raises Unprovable if it does not know. Likewise
    `data` is there only if it never differs. A value whose very rank is uncertain is left out.
    """
    folder = ProvingFolder()
    inputs = zip(graph.inputs, input_types, strict=True)
    return infer_from(graph, {v: folder.any_of(given) for v, given in inputs if given}, folder)


def declared_form(tensor: TensorType) -> TensorType:
    """With -1 for each dimension that varies."""
    return tensor.with_shape([-1 if isinstance(size, Symbol) else size for size in tensor.shape])


class ProvingFolder(Folder):
    def __init__(self) -> None:
        super().__init__()
        self._prover = Prover()
        self._answers: dict[Hashable, tuple[Sequence[Operand], list[Operand] | None]] = {}

    def any_of(self, declared: TensorType) -> Operand:
        """With a symbol of its own for each unknown dimension."""
        sizes = (self._prover.unknown((0, LARGEST_SIZE)) if n < 0 else n for n in declared.shape)
        return Operand(declared.dtype, tuple(sizes))

    def results(self, node: Node, operands: Sequence[Operand]) -> list[Operand]:
        if not any(map(is_symbolic, operands)):
            return super().results(node, operands)
        question = operator_key(node.op), len(node.outputs), *map(operand_key, operands)
        if question not in self._answers:
            self._answers[question] = operands, self._proved(node, operands)
        _, results = self._answers[question]
        if results is None:
            raise NeedsData
        return results

    def _proved(self, node: Node, operands: Sequence[Operand]) -> list[Operand] | None:
        infer = super().results

        def attempt() -> list[Operand] | None:
            try:
                return infer(node, operands)
            except Error as error:
                if isinstance(error.__cause__, TypeError):  # The rule cannot work on symbols.
                    raise Unprovable from None
                return None

        try:
            paths = self._prover.paths(attempt)
        except (Unprovable, NeedsData):
            return None
        forms = {tuple((x.dtype, x.rank) for x in path.answer) for path in paths}
        if len(forms) != 1:
            return None
        follows_from_sizes = node.op.pure and all(map(has_values, operands))
        by_result = zip(*(path.answer for path in paths), strict=True)
        return [self._joined(paths, cases, follows_from_sizes) for cases in by_result]

    def _joined(
        self, paths: Sequence[Path], cases: Sequence[Operand], follows_from_sizes: bool
    ) -> Operand:
        def join(rows: list[tuple[Number, ...]]) -> tuple[Number, ...]:
            return tuple(self._prover.joined(paths, column) for column in zip(*rows, strict=True))

        result = Operand(cases[0].dtype, join([case.shape for case in cases]))
        if not is_small(result):
            return result
        if all(map(has_values, cases)):
            return holding(result, join([case.numbers() for case in cases]))
        if follows_from_sizes:
            return holding(result, [self._any_value(result.dtype) for _ in range(result.size)])
        return result

    def _any_value(self, dtype: DType) -> Number:
        if dtype.kind in "iu":
            return self._prover.unknown((np.iinfo(dtype).min, np.iinfo(dtype).max))
        if dtype.kind == "b":
            return self._prover.unknown((0, 1))
        return self._prover.unknown(intervals.ANY, real=True)
