"""Adds the nodes of a gradient to a graph, and knows which sizes can change."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ohai.errors import UnsupportedError
from ohai.graph import (
    DType,
    Graph,
    Node,
    Operand,
    Operator,
    Shape,
    TensorType,
    Value,
    dtypes,
)
from ohai.ops import generation
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.shapes.arithmetic import has_values
from ohai.shapes.inference import Types, infer_types, stored_operands
from ohai.shapes.proof import ProvingFolder
from ohai.sizes import Symbol
from ohai.support.names import Names
from ohai.support.text import quoted
from ohai.train import shape_operands
from ohai.train.derive.lengths import Axis, Dim, Dims, Entry, Length, example_of
from ohai.train.derive.terms import Term

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TermBuilder:
    """Adds nodes to a graph of known shapes. `scope` starts their names and sets their role."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scope = "Default"
        self._examples = infer_types(graph, [value.type for value in graph.inputs])
        self._prover = ProvingFolder()
        self._proved = Types(stored_operands(graph.values()), self._prover)
        self._proved |= {x: self._any_like(x) for x in graph.inputs if self.knows(x)}
        for node in graph.nodes:
            if all(map(self.knows, node.outputs)):
                self._prove(node)
        self._names = Names(value.name for value in graph.values())
        self._named: dict[str, Term] = {}
        self._computed: dict[Hashable, Term] = {}
        # A size is read off an input or else the last tensor that has it, which stops no fusion.
        results = (y for node in graph.nodes for y in node.outputs)
        self._homes = {
            size: size.source
            for value in filter(self.knows, [*results, *graph.inputs])
            for size in self.term(value).shape
            if isinstance(size, Length)
        }

    def knows(self, value: Value) -> bool:
        return value in self._examples

    def may_be_float(self, value: Value) -> bool:
        return value not in self._examples or self._examples[value].dtype.kind == "f"

    def term(self, value: Value) -> Term:
        if value not in self._examples:
            raise UnsupportedError(f"the shape of {quoted(value.name)} depends on data")
        example = self._examples[value]
        sizes = enumerate(zip(example.shape, self._proved[value].shape, strict=True))
        shape = tuple(_dim(size, proved, Axis(value, axis)) for axis, (size, proved) in sizes)
        return Term(self, value, example, shape)

    def entries(self, sizes: Term) -> Dims:
        """The elements of a tensor that follows from shapes, such as the start of a slice."""
        examples, proved = sizes.type.ints(), self._proved[sizes.value]
        unknown = self._prover.any_of(proved.with_shape((-1,) * len(examples))).shape
        numbers = proved.numbers() if has_values(proved) else unknown
        pairs = enumerate(zip(examples, numbers, strict=True))
        return tuple(_dim(size, number, Entry(sizes.value, at)) for at, (size, number) in pairs)

    def input(self, name: str, shape: Shape, dtype: DType) -> Term:
        value = self.graph.input(self._names.unique(name), shape, dtype)
        self._examples[value] = Operand(dtype, shape)
        self._proved[value] = self._any_like(value)
        return self.term(value)

    def constant(self, data: ArrayLike, dtype: DType = dtypes.FLOAT32, name: str = "") -> Term:
        """A `name` is that of one constant: asking for it again gives the same."""
        if name in self._named:
            return self._named[name]
        array = np.array(data, dtype)
        value = Value(self._names.unique(name or f"Default/data-{len(self._names)}"), data=array)
        self._examples[value] = self._proved[value] = Operand.of(array)
        if name:
            self._named[name] = self.term(value)
        return self.term(value)

    def ints(self, sizes: Iterable[Dim], name: str = "") -> Term:
        """A vector, which is a constant if it can be."""
        sizes = tuple(sizes)
        if not any(isinstance(size, Length) for size in sizes):
            return self.constant(list(map(example_of, sizes)), dtypes.INT32, name)
        with self._among_gradients():
            first, *rest = (
                self._length(n) if isinstance(n, Length) else self.ints([n]) for n in sizes
            )
            return first.apply(Concat(axis=0), *rest) if rest else first

    def ones(self, shape: Dims) -> Term:
        if all(isinstance(size, int) for size in shape):
            return self.constant(np.ones(list(map(example_of, shape))))
        return self.constant(np.ones((1,) * len(shape))).broadcast_to(shape)

    def apply(self, op: Operator, *inputs: Term) -> Term:
        return self.apply_many(op, inputs, 1)[0]

    def apply_many(self, op: Operator, inputs: Sequence[Term], count: int) -> list[Term]:
        name = self._names.unique(f"{self.scope}/{op.primitive}-op{len(self._names)}")
        outputs = [Value(f"{name}:{index}" if index else name) for index in range(count)]
        return self.insert(Node(op, [term.value for term in inputs], outputs, name))

    def insert(self, node: Node) -> list[Term]:
        if not self._examples.add(node):
            raise UnsupportedError(f"the shapes of {node} depend on data")
        self.graph.insert(node)
        for value in node.outputs:
            value.type = TensorType(self._examples[value].dtype, self._examples[value].shape)
        self._prove(node)
        return [self.term(value) for value in node.outputs]

    def put_in_place_of(self, term: Term, old: Value) -> None:
        """The node that gives `term`, which nothing reads yet, gives `old` instead."""
        node = self.graph.producer(term.value)
        assert node is not None
        self.graph.remove(node)
        self.graph.insert(node.replace(outputs=[old]))

    def assume(self, term: Term, shape: Dims) -> Term:
        """A new result whose shape is known better than a proof would find."""
        pairs = zip(shape, self._proved[term.value].shape, strict=True)
        known = [_proved_size(size, own) for size, own in pairs]
        if not has_values(self._proved[term.value]):
            self._proved[term.value] = Operand(term.type.dtype, tuple(known))
        return self.term(term.value)

    def _prove(self, node: Node) -> None:
        """A value that is being given again keeps what was proved of it."""
        kept = {value: self._proved[value] for value in node.outputs if value in self._proved}
        if not self._proved.add(node):
            self._proved.update((value, self._any_like(value)) for value in node.outputs)
        self._proved.update(kept)

    def _any_like(self, value: Value) -> Operand:
        example = self._examples[value]
        return self._prover.any_of(example.with_shape((-1,) * example.rank))

    def _length(self, size: Length) -> Term:
        """As a vector of one."""
        if size not in self._computed:
            source = self._homes.get(size, size.source)
            if isinstance(source, Axis | Entry):
                sizes = self.term(source.tensor)
                if isinstance(source, Axis):
                    sizes = sizes.apply(generation.Shape())
                sizes = sizes.cast(dtypes.INT32).reshape((sizes.type.size,))
                result = sizes.apply(Gather(), self.ints([source.number]), self.ints([0]))
            else:
                result = self.apply(source.op, self.ints([source.left]), self.ints([source.right]))
            self._computed[size] = result
        return self._computed[size]

    @contextlib.contextmanager
    def _among_gradients(self) -> Iterator[None]:
        """What a loss node reads counts as an output of the network, and a size must not."""
        outer, self.scope = self.scope, shape_operands.SCOPE
        yield
        self.scope = outer


def _proved_size(size: Dim, otherwise: Any) -> Any:
    if isinstance(size, int):
        return size
    return otherwise if size.symbol is None else size.symbol


def _dim(example: int, proved: object, source: Axis | Entry) -> Dim:
    return Length(example, proved, source) if isinstance(proved, Symbol) else example
