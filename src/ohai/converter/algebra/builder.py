"""Adds primitives to a graph, folding what is constant and sharing what repeats."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ohai import limits
from ohai.converter.algebra import folding, symbols
from ohai.converter.algebra.tensor import SAME_SHAPE, Tensor
from ohai.graph import (
    Array,
    DType,
    Graph,
    NeedsData,
    Node,
    Operand,
    Operator,
    Shape,
    TensorType,
    Value,
    dtypes,
)
from ohai.graph.evaluation import infer
from ohai.ops.control import ControlOperator
from ohai.ops.lists import ListOperator
from ohai.ops.reshaping import Unsqueeze

# A result's element type and shape, which may hold symbols, or be None for an unknown rank.
Described = tuple[DType, Shape | None]

_T = TypeVar("_T")
_SMALL_BYTES = 1024
# A larger constant is made when the model is built, which keeps the file small.
_MOST_GROWTH_BYTES = 256 << 10
# How often a model's weights may be reworked by folding, on average.
_FOLDS_PER_WEIGHT = 32


class GraphBuilder:
    def __init__(self) -> None:
        self.main = self.graph = Graph()
        self.label = ""  # What is being built: new nodes and values are named after it.
        # Where the source's node wraps its integers, while one that can overflow is being built.
        self.integer_bits: int | None = None
        self.long: set[Value] = set()  # The int32 results that stand for int64 arithmetic.
        self.warnings: dict[str, None] = {}
        self.before_reshape: dict[Value, Tensor] = {}
        # For a constant matrix whose columns are looked up, its copy with those as rows.
        self.tables: dict[Value, Tensor] = {}
        # For a matrix in blocks, the same with its rows filled up to whole blocks.
        self.uncut: dict[Value, Tensor] = {}
        self.origins: dict[Value, object] = {}  # What rules know of the integers that they spelled.
        self.must_resize = False  # Set by a rule that is worth any work that free sizes add.
        self.avoids_loops = False
        self.keeps_clips = False  # Else a Clip between constants becomes an activation.
        self.has_half_weights = False  # The source stores some weights as float16.
        self._named: set[Value] = set()
        self.by_content: dict[Hashable, Value] = {}  # Constants that are stored only once.
        self._emitted: dict[Hashable, Any] = {}
        self._parameters: dict[Hashable, Value] = {}
        self._node_count = 0
        self._fold_budget = limits.decoded_bytes.value

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def name(self, x: Tensor, name: str) -> None:
        """A result and its node take the first names that the source has for them."""
        producer = self.graph.producer(x.value)
        if producer is not None and x.value not in self._named:
            self._named.add(x.value)
            x.value.name = name
            self.graph.insert(producer.replace(name=self.label))

    def finish(self) -> Graph:
        """Tensors point back here, so they are dropped: the cycle would hold the weights."""
        self._emitted.clear()
        self.before_reshape.clear()
        self.tables.clear()
        self.uncut.clear()
        self.origins.clear()
        return self.main

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[int]:
        """Build into a new subgraph, whose index is yielded."""
        outer = self.graph, self._emitted
        index = len(self.main.subgraphs) + 1
        self.graph, self._emitted = Graph(name=f"subgraph_{index}"), {}
        self.main.subgraphs.append(self.graph)
        try:
            yield index
        finally:
            self.graph, self._emitted = outer

    def placeholder(self, dtype: DType, shape: Shape | None, name: str = "") -> Tensor:
        hint = TensorType(dtype, (-1,) if shape is None else symbols.declared(shape))
        return Tensor(self, Value(name or self.label, hint), dtype, shape)

    def input(self, dtype: DType, shape: Shape | None, name: str = "") -> Tensor:
        tensor = self.placeholder(dtype, shape, name)
        self.graph.inputs.append(tensor.value)
        return tensor

    def weight(self, data: Array, name: str = "") -> Tensor:
        """A constant that the source model stores."""
        self._fold_budget += _FOLDS_PER_WEIGHT * data.nbytes
        return self.constant(data, name)

    def constant(self, data: Array, name: str = "") -> Tensor:
        data = folding.narrowed(data)
        value = Value(name or f"{self.label}/constant", data=data)
        # Equal float constants stay apart, because training may move them apart.
        if data.dtype == dtypes.INT32 and data.nbytes <= _SMALL_BYTES:
            value = self._parameters.setdefault((data.shape, data.tobytes()), value)
        dtype = dtypes.INT32 if data.dtype == dtypes.INT64 else data.dtype
        return Tensor(self, value, dtype, data.shape)

    def integers(self, numbers: Tensor | int | Sequence[int]) -> Tensor:
        if isinstance(numbers, Tensor):
            return numbers
        return self.constant(np.array(numbers, np.int64))

    def once(self, question: Hashable, build: Callable[[], _T]) -> _T:
        """What `build` gave when this graph first asked `question`."""
        if question not in self._emitted:
            self._emitted[question] = build()
        answer: _T = self._emitted[question]
        return answer

    def emit(
        self,
        op: Operator,
        *inputs: Tensor | int | Sequence[int],
        shape: Shape | None = SAME_SHAPE,
        dtype: DType | None = None,
    ) -> Tensor:
        """One result, by default of the first input's type and shape."""
        tensors = [self.integers(x).plain() for x in inputs]
        dtype = tensors[0].dtype if dtype is None else dtype
        shape = tensors[0].stored_shape if shape is SAME_SHAPE else shape
        return self.emit_many(op, tensors, [(dtype, shape)])[0]

    def emit_many(
        self, op: Operator, inputs: Sequence[Tensor], results: Sequence[Described]
    ) -> list[Tensor]:
        inputs = [x.plain() for x in inputs]
        wraps = self.integer_bits == 32
        key = (repr(op), len(results), wraps, *(x.value for x in inputs))
        outputs = self._emitted.get(key) or self._built(op, inputs, results, key)
        if self.integer_bits == 64:
            self.long.update(x.value for x in outputs if x.dtype == dtypes.INT32)
        return outputs

    def _built(
        self, op: Operator, inputs: Sequence[Tensor], results: Sequence[Described], key: Hashable
    ) -> list[Tensor]:
        name = f"{self.label}/{op.primitive}"
        values = [Value(name) for _ in results]
        node = Node(op, [x.value for x in inputs], values, name)
        outputs = self._folded(node, inputs) or self._inserted(node, inputs, results)
        if node.op.pure:
            self._emitted[key] = outputs
        return outputs

    def elementwise(self, op: Operator, *operands: Tensor, dtype: DType | None = None) -> Tensor:
        """A broadcasting operator, in the layout of its largest operand."""
        if {x.dtype for x in operands} == {dtypes.FLOAT32, dtypes.FLOAT64}:
            operands = tuple(x.cast(dtypes.FLOAT64) for x in operands)  # A rule's own weights.
        dtype = operands[-1].dtype if dtype is None else dtype
        if not all(x.has_rank for x in operands):
            return self.emit(op, *operands, shape=None, dtype=dtype)
        aligned, order = self.align(*operands)
        shape = symbols.broadcast(*(x.shape for x in aligned))
        return self.emit(op, *aligned, shape=shape, dtype=dtype).viewed(order)

    def align(self, *operands: Tensor) -> tuple[list[Tensor], Shape]:
        """The operands of a broadcast with their axes in one order, and that order."""
        rank = len(symbols.broadcast(*(x.shape for x in operands)))
        order = leading_order([x for x in operands if x.rank == rank])
        return [self._aligned(x, order) for x in operands], order

    def _aligned(self, x: Tensor, order: Shape) -> Tensor:
        """`x`, to broadcast against a tensor that is stored in `order`."""
        missing = len(order) - x.rank
        if order == tuple(sorted(order)) or (missing and set(x.shape) <= {1}):
            return x
        shape = (1,) * missing + x.shape
        if x.data is not None:
            data = x.data.reshape(shape).transpose(order)
            while data.ndim > 1 and len(data) == 1:
                data = data[0]
            return self.constant(data, x.value.name)
        if missing:
            x = self.emit(Unsqueeze(axis=tuple(range(missing))), x, shape=shape)
        return x.transpose(order)

    def _folded(self, node: Node, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        arrays = [x.data for x in inputs if x.data is not None]
        if len(arrays) < len(inputs) or not _is_foldable(node):
            return None
        try:
            size = sum(t.nbytes for t in infer(node, [_operand(x) for x in inputs]))
        except NeedsData:
            return None
        read = sum(array.size * max(array.itemsize, 4) for array in arrays)
        if size > _SMALL_BYTES and size > min(read + _MOST_GROWTH_BYTES, self._fold_budget):
            return None
        self._fold_budget -= size
        name = max(inputs, key=lambda x: symbols.product(x.shape)).value.name
        results = folding.fold(node, arrays, self.integer_bits)
        return [self.constant(result, name) for result in results]

    def _inserted(
        self, node: Node, inputs: Sequence[Tensor], results: Sequence[Described]
    ) -> list[Tensor]:
        if _is_foldable(node) and all(map(_is_static, inputs)):
            with contextlib.suppress(NeedsData):
                results = [(t.dtype, t.shape) for t in infer(node, [_operand(x) for x in inputs])]
        outputs = [self.placeholder(dtype, shape, node.name) for dtype, shape in results]
        self._node_count += 1
        limits.node_count.check(self._node_count, "the number of nodes")
        node = self.graph.insert(node.replace(outputs=[x.value for x in outputs]))
        for index, entries in enumerate(folding.trace(node, inputs) or ()):
            if folding.is_known(entries):
                is_bool = outputs[index].dtype == dtypes.BOOL
                outputs[index] = self.constant(entries.astype(bool) if is_bool else entries)
            elif entries.ndim <= 1:
                outputs[index].trace = entries
        return outputs


def leading_order(tensors: Sequence[Tensor]) -> Shape:
    """The order in which to work on tensors of one rank, so that the least is transposed."""

    def weight(x: Tensor) -> tuple[bool, int, bool]:
        return x.data is None, x.rank - x.shape.count(1), not x.is_plain

    leader = max(tensors, key=weight)
    return leader.order if leader.data is None else tuple(range(leader.rank))


def _is_foldable(node: Node) -> bool:
    """Closures and tensor lists have no shape rule, and no form as constants."""
    return node.op.pure and not isinstance(node.op, ControlOperator | ListOperator)


def _is_static(x: Tensor) -> bool:
    return x.stored_shape is not None and symbols.is_static(x.stored_shape)


def _operand(x: Tensor) -> Operand:
    return Operand(x.dtype, x.shape, x.data)
