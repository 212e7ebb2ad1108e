"""Lets a gradient be written as a formula: arithmetic on terms adds nodes to a graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ohai.errors import UnsupportedError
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
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.comparison import Equal, Greater, Less
from ohai.ops.elementwise_gradients import BiasAddGrad, broadcast_axes
from ohai.ops.expanding import PadFusion, TileFusion
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Reshape
from ohai.ops.slicing import SliceFusion
from ohai.ops.unary import Cast, Neg
from ohai.shapes.inference import Folder, infer_types
from ohai.support.text import quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Builder:
    """Adds nodes to a graph of known shapes. `scope` starts their names and sets their role."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scope = "Default"
        self._known = infer_types(graph, [value.type for value in graph.inputs])
        self._folder = Folder()
        self._names = {value.name for value in graph.values()}
        self._named: dict[str, Term] = {}

    def knows(self, value: Value) -> bool:
        return value in self._known

    def may_be_float(self, value: Value) -> bool:
        return value not in self._known or self._known[value].dtype.kind == "f"

    def term(self, value: Value) -> Term:
        if value not in self._known:
            raise UnsupportedError(f"the shape of {quoted(value.name)} depends on data")
        return Term(self, value, self._known[value])

    def input(self, name: str, shape: Shape, dtype: DType) -> Term:
        value = self.graph.input(self._unique(name), shape, dtype)
        self._known[value] = Operand(dtype, shape)
        return self.term(value)

    def constant(self, data: ArrayLike, dtype: DType = dtypes.FLOAT32, name: str = "") -> Term:
        """A `name` is that of one constant: asking for it again gives the same."""
        if name in self._named:
            return self._named[name]
        array = np.array(data, dtype)
        value = Value(self._unique(name or f"Default/data-{len(self._names)}"), data=array)
        self._known[value] = Operand.of(array)
        if name:
            self._named[name] = self.term(value)
        return self.term(value)

    def ints(self, values: Iterable[int], name: str = "") -> Term:
        return self.constant(list(values), dtypes.INT32, name)

    def apply(self, op: Operator, *inputs: Term) -> Term:
        return self.apply_many(op, inputs, 1)[0]

    def apply_many(self, op: Operator, inputs: Sequence[Term], count: int) -> list[Term]:
        name = self._unique(f"{self.scope}/{op.primitive}-op{len(self._names)}")
        outputs = [Value(f"{name}:{index}" if index else name) for index in range(count)]
        return self.insert(Node(op, [term.value for term in inputs], outputs, name))

    def insert(self, node: Node) -> list[Term]:
        try:
            results = self._folder.results(node, [self.term(v).type for v in node.inputs])
        except NeedsData:
            raise UnsupportedError(f"the shapes of {node} depend on data") from None
        self.graph.insert(node)
        for value, result in zip(node.outputs, results, strict=True):
            self._known[value] = result
            value.type = TensorType(result.dtype, result.shape)
        return [self.term(value) for value in node.outputs]

    def put_in_place_of(self, term: Term, old: Value) -> None:
        """The node that gives `term`, which nothing reads yet, gives `old` instead."""
        node = self.graph.producer(term.value)
        assert node is not None
        self.graph.remove(node)
        self.insert(node.replace(outputs=[old]))

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


class Term:
    """A value in a builder's graph. Comparisons give float masks of 0 and 1."""

    def __init__(self, builder: Builder, value: Value, type: Operand) -> None:
        self.builder = builder
        self.value = value
        self.type = type
        self.shape = type.shape
        self.rank = type.rank
        self.size = type.size

    def apply(self, op: Operator, *others: Term | float) -> Term:
        """`op` of this term and `others`."""
        return self.builder.apply(op, self, *map(self._lifted, others))

    def _lifted(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else self.builder.constant(other, self.type.dtype)

    def __add__(self, other: Term | float) -> Term:
        return self if other == 0 else self.apply(AddFusion(), other)

    def __sub__(self, other: Term | float) -> Term:
        return self if other == 0 else self.apply(SubFusion(), other)

    def __mul__(self, other: Term | float) -> Term:
        return self if other == 1 else self.apply(MulFusion(), other)

    def __truediv__(self, other: Term | float) -> Term:
        return self if other == 1 else self.apply(DivFusion(), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Term:
        return self._lifted(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self._lifted(other) / self

    def __neg__(self) -> Term:
        return self.apply(Neg())

    def __lt__(self, other: Term | float) -> Term:
        return self.apply(Less(), other).cast(self.type.dtype)

    def __gt__(self, other: Term | float) -> Term:
        return self.apply(Greater(), other).cast(self.type.dtype)

    def equals(self, other: Term | float) -> Term:
        return self.apply(Equal(), other).cast(self.type.dtype)

    def cast(self, dtype: DType) -> Term:
        if dtype == self.type.dtype:
            return self
        return self.apply(Cast(), self.builder.ints([dtypes.to_id(dtype)]))

    def matmul(self, other: Term, transpose_a: bool = False, transpose_b: bool = False) -> Term:
        return self.apply(MatMulFusion(transpose_a=transpose_a, transpose_b=transpose_b), other)

    def reshape(self, shape: Sequence[int]) -> Term:
        if tuple(shape) == self.shape:
            return self
        return self.apply(Reshape(), self.builder.ints(shape))

    def rows(self, width: int) -> Term:
        """As a matrix of `width` columns."""
        return self.reshape((self.size // width, width))

    def transpose(self, permutation: Sequence[int]) -> Term:
        moved = [axis for axis in permutation if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape([self.shape[axis] for axis in permutation])
        return self.apply(Transpose(), self.builder.ints(permutation))

    def pad(self, widths: Sequence[tuple[int, int]], filler: float = 0.0) -> Term:
        flat = [width for pair in widths for width in pair]
        if not any(flat):
            return self
        return self.apply(PadFusion(constant_value=filler), self.builder.ints(flat))

    def crop(self, start: Sequence[int], shape: Shape) -> Term:
        if shape == self.shape:
            return self
        op = SliceFusion(axes=tuple(range(self.rank)))
        return self.apply(op, self.builder.ints(start), self.builder.ints(shape))

    def sum(self, axes: Iterable[int]) -> Term:
        """The axes are kept."""
        return self._reduce(ReduceMode.ReduceSum, axes)

    def mean(self, axes: Iterable[int]) -> Term:
        return self._reduce(ReduceMode.ReduceMean, axes)

    def _reduce(self, mode: ReduceMode, axes: Iterable[int]) -> Term:
        longer = [axis for axis in axes if self.shape[axis] != 1]
        if not longer:
            return self
        return self.apply(ReduceFusion(keep_dims=True, mode=mode), self.builder.ints(longer))

    def sum_to(self, shape: Shape) -> Term:
        """The adjoint of broadcasting a tensor of `shape` to this one's."""
        if math.prod(shape) == self.size:
            return self.reshape(shape)
        if 2 <= self.rank <= 4 and shape[-1:] == self.shape[-1:] == (math.prod(shape),):
            return self.apply(BiasAddGrad()).reshape(shape)
        return self.sum(broadcast_axes(self.shape, shape[-self.rank :])).reshape(shape)

    def broadcast_to(self, shape: Shape) -> Term:
        """From a shape of the same rank."""
        if shape == self.shape:
            return self
        multiples = [new // old for new, old in zip(shape, self.shape, strict=True)]
        return self.apply(TileFusion(), self.builder.ints(multiples))

    def mix(self, axis: int, matrix: Array) -> Term:
        """`matrix` times each line along `axis`."""
        before, after = self.shape[:axis], self.shape[axis + 1 :]
        lines = self.reshape((math.prod(before), self.shape[axis], math.prod(after)))
        mixed = self.builder.constant(matrix[None]).matmul(lines)
        return mixed.reshape((*before, len(matrix), *after))
