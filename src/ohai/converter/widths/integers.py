"""Mends the int64 arithmetic that was built as int32, where it could overflow.

Sums and products are right modulo 2**32, so an overflow does no harm until something looks at the
whole number: a division, a comparison, a cast, or the caller. Before that happens, the number is

- left alone, if its range proves that it fits;
- computed again in int64, if ordinary data would overflow it;
- otherwise checked, against the same arithmetic in float32. Every device runs that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from enum import IntEnum, auto

import numpy as np

from ohai.converter.widths import operands, ranges
from ohai.converter.widths.checks import LARGEST_CHECKED, checked
from ohai.converter.widths.operands import cast_node, data_inputs, dtype_of, retyped
from ohai.converter.widths.ranges import Range
from ohai.converter.widths.twins import Twins
from ohai.graph import Graph, Node, Value, dtypes
from ohai.graph.evaluation import evaluate
from ohai.ops import generation
from ohai.ops.arithmetic import (
    AddFusion,
    DivFusion,
    FloorMod,
    Maximum,
    Minimum,
    Mod,
    MulFusion,
    PowFusion,
    SubFusion,
)
from ohai.ops.attributes import ReduceMode
from ohai.ops.comparison import Greater, GreaterEqual, Less, LessEqual, LogicalAnd
from ohai.ops.control import PartialFusion
from ohai.ops.detection import NonMaxSuppression
from ohai.ops.indexing import Gather
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.scatter import TensorScatterAdd
from ohai.ops.slicing import StridedSlice
from ohai.ops.unary import Cast, Neg

_INT32 = np.iinfo(np.int32)
_MODULAR = (AddFusion, SubFusion, MulFusion, MatMulFusion, Neg, PowFusion, CumSum, TensorScatterAdd)
_MODULAR_REDUCTIONS = (ReduceMode.ReduceSum, ReduceMode.ReduceProd)
_PRODUCTS = (MulFusion, MatMulFusion, PowFusion)
_REMAINDERS = (Mod, FloorMod, LogicalAnd)
_ORDERINGS = (Less, LessEqual, Greater, GreaterEqual, Maximum, Minimum)


class _Loss(IntEnum):
    """What the int32 form of a tensor holds, where its numbers do not fit."""

    UNDEFINED = auto()  # Large floats, after a cast.
    WRAPPED = auto()
    CLAMPED = auto()  # Large constants. Exporters write the ends of int64 to mean "no limit".


def mend_overflows(main: Graph, long: Collection[Value], long_inputs: Collection[Value]) -> None:
    """A subgraph that has one caller takes the ranges of its inputs from there."""
    graphs = main.parts
    closures = [n.op for graph in graphs for n in graph.nodes if isinstance(n.op, PartialFusion)]
    callers = Counter(closure.sub_graph_index for closure in closures)
    known: dict[Value, Range] = {}
    for graph in graphs:
        mender = _Mender(graph, long, known)
        if graph is main:
            mender.widen_inputs(long_inputs)
        mender.run(may_return_wide=graph is main)
        for node in graph.nodes:
            if isinstance(node.op, PartialFusion) and callers[node.op.sub_graph_index] == 1:
                arguments = map(mender.range_of, node.inputs)
                known.update(zip(graphs[node.op.sub_graph_index].inputs, arguments, strict=True))


class _Mender:
    def __init__(self, graph: Graph, long: Collection[Value], known: dict[Value, Range]) -> None:
        self._graph = graph
        self._long = long
        self._ranges = {value: known[value] for value in graph.inputs if value in known}
        self._losses: dict[Value, _Loss] = {}
        self._wide: set[Value] = set()  # Those that are computed in int64 if they are looked at.
        self._products: set[Value] = set()
        self._twins = Twins(graph)
        self._checked: dict[Value, Value] = {}

    def range_of(self, value: Value) -> Range:
        if value not in self._ranges:
            is_constant = value.data is not None
            found = ranges.of_constant(value) if is_constant else ranges.of_type(dtype_of(value))
            self._ranges[value] = found
            if _is_large_constant(value):
                self._losses[value] = _Loss.CLAMPED
                self._wide.add(value)
        return self._ranges[value]

    def widen_inputs(self, candidates: Collection[Value]) -> None:
        """An input that is measured against a number beyond int32 must take such numbers."""
        for position, value in enumerate(self._graph.inputs):
            if value in candidates and any(map(_has_large_operand, self._graph.users(value))):
                wide = self._graph.inputs[position] = retyped(value, dtypes.INT64, value.name)
                value.name += ":int32"
                self._narrow_from(wide, value, ranges.of_type(dtypes.INT64))

    def run(self, may_return_wide: bool) -> None:
        graph = self._graph
        for node in graph.nodes:
            if node.outputs[0] not in self._wide:  # Or it narrows an input.
                self._visit(node)
        for position, value in enumerate(graph.outputs):
            self.range_of(value)  # A returned constant has not been seen yet.
            is_wide = may_return_wide and value in self._wide
            result = self._twins.of(value, dtypes.INT64) if is_wide else self._exact(value)
            if result is not value and may_return_wide:
                result.name, result.format, value.name = value.name, value.format, result.name
            graph.outputs[position] = result
        for node in graph.nodes:
            self._clamp_constants(node)

    def _visit(self, node: Node) -> None:
        found = self._result_range(node)
        lossy = [value for value in data_inputs(node) if value in self._losses]
        result = node.outputs[0]
        if (
            isinstance(node.op, Cast)
            and dtype_of(result) == dtypes.INT32
            and result not in self._long
        ):
            self._truncate(node, found)
        elif operands.is_move(node):
            self._move(node, found, lossy)
        elif result in self._long and self._is_modular(node, lossy):
            self._compute_modulo(node)
        elif self._needs_int64(node, found, lossy):
            self._compute_wide(node, found)
        else:
            self._compute_exactly(node)

    def _result_range(self, node: Node) -> Range | None:
        inputs = list(map(self.range_of, node.inputs))
        source = self._graph.producer(node.inputs[0]) if node.inputs else None
        if (
            source
            and isinstance(source.op, generation.Shape)
            and (axes := _picked_axes(node, source))
        ):
            return ranges.of_sizes(source.inputs[0], axes)
        return ranges.of_result(node, inputs)

    def _truncate(self, node: Node, found: Range | None) -> None:
        """The source itself casts to int32, which wraps."""
        x, result = node.inputs[0], node.outputs[0]
        if self._losses.get(x, _Loss.WRAPPED) != _Loss.WRAPPED:
            whole = self._twins.of(x, dtypes.INT64)
            self._graph.insert(node.replace(inputs=[whole, node.inputs[1]]))
        self._bound(result, found)

    def _bound(self, result: Value, found: Range | None) -> None:
        if found is not None and result.type is not None:
            self._ranges[result] = found.within(result.type.dtype)

    def _move(self, node: Node, found: Range | None, lossy: Sequence[Value]) -> None:
        """Of several kinds of loss the last is kept, and the inputs with another are checked."""
        assert found is not None
        loss = max((self._losses[value] for value in lossy), default=None)
        self._check_inputs(node, tolerated=loss)
        for result in node.outputs:
            self._ranges[result] = found
            if loss is not None:
                self._note_loss(result, node, loss)

    def _is_modular(self, node: Node, lossy: Sequence[Value]) -> bool:
        if any(self._losses[value] == _Loss.CLAMPED for value in lossy):
            return False
        if isinstance(node.op, PowFusion) and node.inputs[1] in lossy:
            return False
        mode = node.op.mode if isinstance(node.op, ReduceFusion) else None
        return isinstance(node.op, _MODULAR) or mode in _MODULAR_REDUCTIONS

    def _compute_modulo(self, node: Node) -> None:
        node = self._check_inputs(node, tolerated=_Loss.WRAPPED)
        (result,) = node.outputs
        found = self._result_range(node) or ranges.of_type(dtypes.INT64)
        self._ranges[result] = found
        if not found.fits:
            self._note_loss(result, node, _Loss.WRAPPED)

    def _needs_int64(self, node: Node, found: Range | None, lossy: Sequence[Value]) -> bool:
        result = node.outputs[0]
        if isinstance(node.op, Cast) and result in self._long and found is not None:
            is_double = dtype_of(node.inputs[0]) == dtypes.FLOAT64
            return not (found.fits if is_double else found.usually_fits)
        if self._only_bounds(node, found, lossy):
            return False
        # The remainder of a product is a hash, whose factors are as large as they can be.
        is_hash = isinstance(node.op, _REMAINDERS) and node.inputs[0] in self._products
        return is_hash or any(value in self._wide for value in lossy)

    def _only_bounds(self, node: Node, found: Range | None, lossy: Sequence[Value]) -> bool:
        """Whether the node gives the same for every bound beyond the range of its other operand."""
        is_bound = len(lossy) == 1 and self._losses[lossy[0]] == _Loss.CLAMPED
        return is_bound and isinstance(node.op, _ORDERINGS) and (found is None or found.fits)

    def _compute_wide(self, node: Node, found: Range | None) -> None:
        twin = self._twins.insert(node, dtypes.INT64)
        self._graph.remove(node)
        for result, wide in zip(node.outputs, twin.outputs, strict=True):
            if dtype_of(wide) == dtypes.INT64:
                whole = ranges.of_type(dtypes.INT64)
                self._narrow_from(wide, result, (found or whole).within(dtypes.INT64))
            else:
                self._graph.insert(cast_node(wide, result))
                self._bound(result, found if result is node.outputs[0] else None)

    def _narrow_from(self, wide: Value, narrow: Value, found: Range) -> None:
        self._twins.narrow(wide, narrow)
        self._ranges[narrow] = found
        if not found.fits:
            self._losses[narrow] = _Loss.WRAPPED
            self._wide.add(narrow)

    def _compute_exactly(self, node: Node) -> None:
        is_bounded = isinstance(node.op, _ORDERINGS)
        node = self._check_inputs(node, tolerated=_Loss.CLAMPED if is_bounded else None)
        found, result = self._result_range(node), node.outputs[0]
        if isinstance(node.op, Cast) and result in self._long and found and not found.fits:
            self._ranges[result] = found
            self._note_loss(result, node, _Loss.UNDEFINED)
        else:
            self._bound(result, found)

    def _note_loss(self, result: Value, recipe: Node, loss: _Loss) -> None:
        self._losses[result], self._twins.recipes[result] = loss, recipe
        data = data_inputs(recipe)
        is_large = loss == _Loss.WRAPPED and not self._ranges[result].usually_fits
        if is_large or self._wide.intersection(data):
            self._wide.add(result)
        if isinstance(recipe.op, _PRODUCTS) or self._products.intersection(data):
            self._products.add(result)

    def _check_inputs(self, node: Node, tolerated: _Loss | None) -> Node:
        """Put the node on exact inputs, except for data that has the `tolerated` loss."""
        inputs = list(node.inputs)
        for position, value in enumerate(node.inputs):
            loss = self._losses.get(value)
            if loss is None or operands.takes_sizes(node, position):
                continue
            if position in operands.data_positions(node):
                is_harmless = loss == tolerated
            else:
                takes_bounds = isinstance(node.op, (StridedSlice, NonMaxSuppression))
                is_harmless = takes_bounds and loss == _Loss.CLAMPED
            inputs[position] = value if is_harmless else self._exact(value)
        if inputs == list(node.inputs):
            return node
        return self._graph.insert(node.replace(inputs=inputs))

    def _exact(self, value: Value) -> Value:
        """`value`, behind a check that fails the run if it overflowed."""
        if value not in self._losses:
            return value
        if value not in self._checked:
            estimate = self._twins.of(value, dtypes.FLOAT32)
            is_cast = self._losses[value] == _Loss.UNDEFINED
            result = self._checked[value] = checked(self._graph, value, estimate, is_cast)
            low, high, usual, _ = self._ranges[value]
            bounds = max(low, -LARGEST_CHECKED), min(high, LARGEST_CHECKED)
            self._ranges[result] = Range(*bounds, min(usual, LARGEST_CHECKED))
        return self._checked[value]

    def _clamp_constants(self, node: Node) -> None:
        clamped = [
            value.replace(data=np.asarray(value.data.clip(_INT32.min, _INT32.max), np.int32))
            if value.data is not None and self._losses.get(value) == _Loss.CLAMPED
            else value
            for value in node.inputs
        ]
        if clamped != list(node.inputs):
            self._graph.insert(node.replace(inputs=clamped))


def _is_large_constant(value: Value) -> bool:
    return value.data is not None and value.data.dtype == dtypes.INT64


def _has_large_operand(node: Node) -> bool:
    """Factors and masks serve small numbers too, and the ends of int64 mean "no limit"."""
    if not isinstance(node.op, (SubFusion, DivFusion, *operands.COMPARISONS)):
        return False
    large = filter(_is_large_constant, node.inputs)
    return any(ranges.of_constant(value).magnitude < 2**63 for value in large)


def _picked_axes(node: Node, shape: Node) -> list[int] | None:
    """The axes whose sizes `node` takes from a Shape's result, if they are constant."""
    hint = shape.outputs[0].type
    if not isinstance(node.op, (Gather, StridedSlice)) or not (hint and hint.is_known):
        return None
    parameters = [value.data for value in node.inputs[1:]]
    if any(data is None for data in parameters):
        return None
    return list(evaluate(node, [np.arange(hint.size), *parameters])[0].ravel().tolist())
