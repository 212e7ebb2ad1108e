"""Makes a model that is converted at fixed sizes right at other sizes, or makes it refuse them.

Rules never see a size that may change. Each fixed axis of an input is either freed, which hands
the rules a symbol for it, or guarded by a node that fails at any other size. An axis is freed
if the model then asks no more of a device than it does with all its sizes known.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ohai import phone
from ohai.converter.algebra import symbols
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.movement import size, unsqueeze
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import Error
from ohai.graph import Graph, Node, TensorType, Value, dtypes
from ohai.ops import generation
from ohai.ops.layout import Transpose
from ohai.ops.quantization import Dequantize
from ohai.ops.reshaping import Reshape, Reshaping
from ohai.ops.unary import Cast
from ohai.phone.findings import WARNING
from ohai.phone.timing import size_inputs
from ohai.shapes.inference import infer_types
from ohai.shapes.survey import input_types

# Each group of axes costs a conversion. Those beyond this many are guarded without a trial.
_MOST_GROUPS = 8


Cost = Callable[[Graph], float]
_Result = TypeVar("_Result")


class FixedAxis(NamedTuple):
    """`axis` counts in the source's order, and `place` in the file's."""

    input: str
    axis: int
    place: int
    size: int

    @property
    def advice(self) -> str:
        """The name of its guard, which any runtime prints when the guard fails."""
        return (
            f"size {self.size} is built in; to resize, convert with -1 in the input shape "
            f"for axis {self.axis} of {self.input}"
        )


@dataclass
class Draft(Generic[_Result]):
    """One conversion. `must_resize` says that a rule asks for free axes, whatever work they add.

    `interface` holds its inputs' and outputs' types and layouts, which no free axis may change.
    """

    result: _Result
    graph: Graph
    fixed_axes: list[FixedAxis]
    interface: object
    must_resize: bool


def axes_of(x: Tensor) -> list[FixedAxis]:
    return [
        FixedAxis(x.value.name, axis, x.place(axis), size)
        for axis, size in enumerate(x.shape)
        if size >= 0
    ]


def freed(x: Tensor, fixed: FixedAxis) -> Tensor:
    """The input `x` as the rules are to see it. Its value still declares the size."""
    unsized = copy.copy(x)
    unsized.stored_shape = symbols.replaced(x.stored.shape, fixed.place, symbols.fresh())
    return unsized


def most_resizable(convert: Callable[[Collection[FixedAxis]], Draft[_Result]]) -> _Result:
    """The best result of `convert`, which frees the axes that it is given and guards the rest."""
    first = convert(())
    axes, interface = first.fixed_axes, first.interface
    if not axes:
        return first.result
    costs = _FAULTS if first.must_resize else (*_EFFORTS, *_FAULTS)
    allowed = {cost: cost(first.graph) for cost in costs}
    output_types = [value.type for value in first.graph.outputs]
    del first  # Two drafts would hold the weights twice.

    def attempt(free: set[FixedAxis]) -> Draft[_Result] | None:
        try:
            draft = convert(free)
        except Error:
            return None
        is_cheap = all(cost(draft.graph) <= most for cost, most in allowed.items())
        return draft if is_cheap and draft.interface == interface else None

    free: set[FixedAxis] = set()
    best = None
    for group in _groups(axes):
        if free and len(free | group) == len(axes):
            break  # That was the first trial.
        del best
        if best := attempt(free | group):
            free |= group
        if len(free) == len(axes):
            break
    best = best or convert(free)
    for value, declared in zip(best.graph.outputs, output_types, strict=True):
        value.type = declared
    return best.result


def _groups(axes: list[FixedAxis]) -> Iterator[set[FixedAxis]]:
    """All the axes, and then those that are alike, such as the batch of every input."""
    yield set(axes)
    alike: dict[tuple[int, int], set[FixedAxis]] = {}
    for fixed in axes:
        alike.setdefault((fixed.axis, fixed.size), set()).add(fixed)
    if len(alike) > 1:
        yield from list(alike.values())[:_MOST_GROUPS]


def settle(graph: Graph, axes: Iterable[FixedAxis], free: Collection[FixedAxis]) -> None:
    """Give the results their types at the declared sizes, and guard the axes that are not free."""
    inputs = {value.name: value for value in graph.inputs}
    if free:
        for value, known in infer_types(graph, [x.type for x in graph.inputs]).items():
            if value.data is None:
                value.type = known.with_shape(known.shape)
    for fixed in axes:
        x = inputs[fixed.input]
        if fixed in free or x.type is None:
            continue
        if 0 not in x.type.shape and (carrier := _carrier(graph, x)):
            _guard_elements(graph, carrier, x.type.rank, fixed)
        else:
            _guard_shape(graph, x, x.type, fixed)


def _carrier(graph: Graph, x: Value) -> Value | None:
    """The input `x` or a cast of it, on its way to a result and of a type that devices reshape."""
    casts = [user.outputs[0] for user in graph.users(x) if isinstance(user.op, Cast | Dequantize)]
    inner = (v for v in (x, *casts) if graph.users(v) and not graph.returns(v))
    return next(filter(_is_reshapable, inner), None)


def _is_reshapable(x: Value) -> bool:
    return x.type is not None and x.type.dtype in (dtypes.FLOAT32, dtypes.INT32, dtypes.BOOL)


def _guard_elements(graph: Graph, x: Value, rank: int, fixed: FixedAxis) -> None:
    """A Reshape that copies every other size, so that its count of elements checks this one."""
    sizes = symbols.replaced((0,) * rank, fixed.place, fixed.size)
    checked = x.replace(name=f"{x.name}/fixed")
    graph.substitute({x: checked})
    target = graph.constant(sizes, dtypes.INT32, f"{x.name}/fixed/constant")
    graph.insert(Node(Reshape(), [x, target], [checked], fixed.advice))


def _guard_shape(graph: Graph, x: Value, declared: TensorType, fixed: FixedAxis) -> None:
    """A Reshape of one zero that fails at another size. A result waits for that zero."""
    builder = GraphBuilder()
    builder.graph, builder.label = graph, f"{x.name}/fixed"
    unsized = Tensor(builder, x, declared.dtype, symbols.fresh_shape(declared.rank))
    count = unsqueeze(abs(size(unsized, fixed.place) - fixed.size) + 1, [0])
    zero = builder.placeholder(dtypes.INT32, (1,))
    graph.insert(
        Node(Reshape(), [builder.integers([0]).value, count.value], [zero.value], fixed.advice)
    )
    old = max(graph.outputs, key=_is_reshapable)
    result = Tensor(builder, old, old.type.dtype if old.type else dtypes.FLOAT32, None)
    sizes = (
        builder.emit(generation.Shape(), result, shape=symbols.fresh_shape(1), dtype=dtypes.INT32)
        + zero
    )
    new = graph.outputs[graph.outputs.index(old)] = old.replace()
    graph.insert(Node(Reshape(), [old, sizes.value], [new], f"{old.name}/fixed"))
    builder.finish()


def _subgraph_count(graph: Graph) -> int:
    return len(graph.subgraphs)


def _late_shape_count(graph: Graph) -> int:
    """From such a node on, a device must work out shapes and prepare kernels at each run."""
    return sum(
        any(value.data is None for value in size_inputs(node))
        for part in graph.parts
        for node in part.nodes
    )


def _work_count(graph: Graph) -> int:
    """The nodes that compute or move data. Integer arithmetic on sizes is next to nothing."""
    count = 0
    for part in graph.parts:
        from_sizes: set[Value] = set()
        for node in part.nodes:
            are_sizes = all(v.data is not None or v in from_sizes for v in node.inputs)
            are_integers = all(v.type and v.type.dtype.kind in "ib" for v in node.outputs)
            if isinstance(node.op, generation.Shape) or (are_sizes and are_integers):
                from_sizes.update(node.outputs)
            else:
                count += not _moves_nothing(node)
    return count


def _moves_nothing(node: Node) -> bool:
    if not isinstance(node.op, Transpose):
        return isinstance(node.op, Reshaping)
    before, order = node.inputs[0].type, node.inputs[1].data
    if before is None or order is None or before.rank != order.size:
        return False
    moved = [axis for axis in order.tolist() if before.shape[axis] != 1]
    return moved == sorted(moved)


def _fault_count(graph: Graph) -> float:
    """What a device would get wrong or refuse. It is infinite if no input seems to be valid.

    Warnings do not count: those that a free axis adds are about sizes that a guard would refuse.
    """
    try:
        types = input_types(graph)
        shapes = {value.name: t.shape for value, t in zip(graph.inputs, types, strict=True)}
        if all(given.is_known for given in types):
            findings = phone.check(graph, shapes)
            return sum(each.severity is not WARNING for each in findings)
    except Error:
        pass
    return math.inf


_EFFORTS: tuple[Cost, ...] = (_late_shape_count, _work_count)
_FAULTS: tuple[Cost, ...] = (_subgraph_count, _fault_count)
