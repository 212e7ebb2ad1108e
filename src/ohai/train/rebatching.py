"""Gives another batch size to a model that was converted for a fixed one."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from ohai.converter.deviation import relative_error
from ohai.errors import Error, InputError, UnsupportedError
from ohai.graph import (
    Array,
    Graph,
    Node,
    Operand,
    Operator,
    Shape,
    TensorType,
    Value,
    dtypes,
)
from ohai.graph.evaluation import infer
from ohai.ops import generation
from ohai.ops.arithmetic import AddFusion, MulFusion
from ohai.ops.expanding import TileFusion
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshape
from ohai.ops.shapes import without_axes
from ohai.ops.slicing import SliceFusion
from ohai.passes.editing import with_input_types
from ohai.runtime.model import Model
from ohai.shapes.inference import Types, infer_types, stored_operands
from ohai.shapes.samples import made_up
from ohai.support.text import quoted
from ohai.train.recurrent import state_positions

# Of an output's largest value. Another batch size may choose other kernels, which round otherwise.
_TOLERANCE = 1e-3


def with_batch_size(source: Graph, batch_size: int) -> Graph:
    """A copy whose inputs start with `batch_size`.

    The old size is baked into constants, where only a guess can tell it from other numbers. So the
    copy is run, and refused unless it computes for a sample what the original does.
    """
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}")
    old_types = [value.type for value in source.inputs if value.type is not None]
    old_size = next((t.shape[0] for t in old_types if t.rank), batch_size)
    if old_size == batch_size:
        return source
    types = _rebatched(old_types, old_size, batch_size)
    if not all(t.is_known and t.size for t in old_types):
        return with_input_types(source, types)
    known, reasons = infer_types(source, old_types), []
    for moves_batch in (False, True) if old_size == 1 else (False,):
        graph = with_input_types(source, types)
        inputs = {new: known[old] for old, new in zip(source.inputs, graph.inputs, strict=True)}
        try:
            _Rewriter(graph, known | inputs, old_size, moves_batch).run()
            _compare(source, graph, old_size)
        except Error as error:
            reasons.append(str(error))
        else:
            return graph
    raise UnsupportedError(
        f"the model was made for a batch of {old_size} and cannot take {batch_size} "
        f"({reasons[0]}); convert it again with that batch size"
    )


def with_free_batch(source: Graph) -> Graph:
    """At the same sizes, but able to take other batches if `with_batch_size` can arrange that."""
    types = [value.type for value in source.inputs if value.type is not None]
    if not types or not types[0].rank:
        return source
    size = types[0].shape[0]
    with contextlib.suppress(Error):
        known = infer_types(source, _rebatched(types, size, size + 1))
        # A reshape to [1,-1] takes any batch, but makes one sample of it.
        if all(known[y].shape[:1] != (size,) for y in source.outputs if y in known):
            return source
    with contextlib.suppress(UnsupportedError):
        return with_input_types(with_batch_size(source, size + 1), types)
    return source


def _rebatched(types: Sequence[TensorType], old: int, new: int) -> list[TensorType]:
    return [t.with_shape((new, *t.shape[1:])) if t.shape[:1] == (old,) else t for t in types]


class _Rewriter:
    """Converters write the transpose of a batch of 1 as a reshape. `moves_batch` assumes that."""

    def __init__(
        self, graph: Graph, before: dict[Value, Operand], old_size: int, moves_batch: bool
    ) -> None:
        self._moves_batch = moves_batch
        self._graph = graph
        self._before = before
        self._old_size = old_size
        inputs = {v: Operand(v.type.dtype, v.type.shape) for v in graph.inputs if v.type}
        self._after = Types(stored_operands(graph.values()) | inputs)

    def run(self) -> None:
        for node in self._graph.nodes:
            if all(value in self._before for value in node.inputs + node.outputs):
                if isinstance(node.op, Reshape):
                    node = self._reshape(node)
                elif isinstance(node.op, Concat):
                    node = self._concat(node)
                elif state_positions(node):
                    node = self._recurrent(node)
                self._insert(node)

    def _insert(self, node: Node) -> None:
        self._graph.insert(node)
        if not self._after.add(node):
            raise UnsupportedError(f"{node}: its shape would depend on data")

    def _batch_axis(self, value: Value) -> int | None:
        sizes = zip(self._before[value].shape, self._after[value].shape, strict=False)
        return next((axis for axis, (old, new) in enumerate(sizes) if old != new), None)

    def _reshape(self, node: Node) -> Node:
        """Leave the batch's axis open in the target shape."""
        x, target = node.inputs
        axis = self._batch_axis(x)
        if axis is None or target.data is None:
            return node
        shape = list(self._before[node.outputs[0]].shape) or [1]
        place = self._axis_after(math.prod(self._before[x].shape[:axis]), tuple(shape))
        sizes = target.data.ravel().tolist() or [1]
        if self._moves_batch and shape[place] != 1 and 1 in shape:
            return self._moved(node, sizes, axis, shape.index(1))
        names_old_size = axis == 0 and sizes[0] == self._old_size
        if not names_old_size and self._accepts(node):
            return node
        # Whatever else the target leaves open, such as a length, stays so.
        if sizes[place] == -1 or -1 not in sizes:
            sizes[place] = -1
        elif place == axis and shape[place] == self._before[x].shape[axis]:
            sizes[place] = 0
        else:
            sizes[place] = shape[place] // self._old_size
            return node.replace(inputs=(x, self._times_batch(sizes, place, node.name)))
        return node.replace(inputs=(x, target.replace(data=np.array(sizes, dtypes.INT32))))

    def _times_batch(self, sizes: Sequence[int], place: int, name: str) -> Value:
        """`sizes`, with the one at `place` multiplied by the batch size of the run."""
        first = next(x for x in self._graph.inputs if self._batch_axis(x) == 0)
        shape = self._add(name, generation.Shape(), first)
        batch = self._add(name, Gather(), shape, _ints([0], f"{name}/at"), _ints(0, f"{name}/axis"))
        each = np.where(np.arange(len(sizes)) == place, sizes, 0)
        scaled = self._add(name, MulFusion(), batch, _ints(each, f"{name}/each"))
        return self._add(name, AddFusion(), scaled, _ints(sizes - each, f"{name}/rest"))

    def _moved(self, node: Node, sizes: Sequence[int], axis: int, place: int) -> Node:
        """Reshape each sample, and take the batch from `axis` to `place`."""
        x, name = node.inputs[0], node.name
        old, new = self._before[x].shape, self._before[node.outputs[0]].shape
        sample, others = without_axes(new, [place]), without_axes(tuple(range(len(old))), [axis])
        if without_axes(old, [axis]) != sample:
            x = self._add(name, Transpose(), x, _ints([axis, *others], f"{name}/batch_first"))
            target = [-1 if given == -1 else size for given, size in zip(sizes, new, strict=True)]
            del target[place]
            x = self._add(name, Reshape(), x, _ints([0, *target], f"{name}/shape"))
            axis, others = 0, tuple(range(1, len(new)))
        order = _ints([*others[:place], axis, *others[place:]], f"{name}/order")
        return node.replace(op=Transpose(), inputs=(x, order))

    def _accepts(self, node: Node) -> bool:
        try:
            infer(node, [self._after[value] for value in node.inputs])
        except Error:
            return False
        return True

    def _axis_after(self, outer: int, shape: Shape) -> int:
        """The axis of `shape` that most likely holds a batch with `outer` elements outside it."""
        reached = [axis for axis in range(len(shape)) if math.prod(shape[:axis]) <= outer]
        exact = [axis for axis in reached if math.prod(shape[:axis]) == outer]
        return next((axis for axis in exact if shape[axis] == self._old_size), reached[-1])

    def _concat(self, node: Node) -> Node:
        """Repeat for each sample what is joined to the batch, such as a class token."""
        batched = [part for part in node.inputs if self._batch_axis(part) == 0]
        if self._old_size != 1 or not batched:
            return node
        inputs = [
            part if part in batched else self._repeated(part, batched[0], f"{node.name}/{position}")
            for position, part in enumerate(node.inputs)
        ]
        return node.replace(inputs=inputs)

    def _recurrent(self, node: Node) -> Node:
        """Start each sample from the first one's state, if the states were constants."""
        inputs = list(node.inputs)
        for at in state_positions(node):
            if self._batch_axis(inputs[0]) == 1 and self._batch_axis(inputs[at]) is None:
                name = f"{node.name}/{at}"
                bounds = _ints([0, 0, 0], f"{name}/start"), _ints([-1, 1, -1], f"{name}/size")
                first = self._add(name, SliceFusion(axes=(0, 1, 2)), inputs[at], *bounds)
                inputs[at] = self._repeated(first, inputs[0], name, axis=1)
        return node.replace(inputs=inputs)

    def _repeated(self, part: Value, batched: Value, name: str, axis: int = 0) -> Value:
        """The count comes from the shape of `batched`, so that it follows a later resize."""
        is_batch = np.arange(self._after[part].rank) == axis
        shape = self._add(name, generation.Shape(), batched)
        count = self._add(name, MulFusion(), shape, _ints(is_batch, f"{name}/first"))
        multiples = self._add(name, AddFusion(), count, _ints(~is_batch, f"{name}/rest"))
        return self._add(name, TileFusion(), part, multiples)

    def _add(self, name: str, op: Operator, *inputs: Value) -> Value:
        result = Value(f"{name}/{op.primitive}")
        self._insert(Node(op, inputs, [result], result.name))
        return result


def _ints(numbers: int | Sequence[int] | Array, name: str) -> Value:
    return Graph.constant(numbers, dtypes.INT32, name)


def _compare(source: Graph, rebatched: Graph, old_size: int) -> None:
    """Run different samples through the copy, and the last of them through the original."""
    random = np.random.default_rng(0)
    old_model, new_model = Model(source), Model(rebatched)
    new_inputs = [made_up(info.type, random, floats=(0, 1)) for info in new_model.inputs]
    old_inputs = [
        array if array.shape == info.shape else np.repeat(array[-1:], old_size, 0)
        for array, info in zip(new_inputs, old_model.inputs, strict=True)
    ]
    results = zip(source.outputs, old_model.run(old_inputs), new_model.run(new_inputs), strict=True)
    for value, old, new in results:
        last = _last_sample(old.shape, new.shape, old_size)
        if last is None or relative_error(new[last], old[last]) > _TOLERANCE:
            raise UnsupportedError(f"output {quoted(value.name)} would change")


def _last_sample(old: Shape, new: Shape, old_size: int) -> tuple[slice, ...] | None:
    """Its index in an output of either shape; None unless exactly one axis holds the batch."""
    if len(old) != len(new) or sum(a != b for a, b in zip(old, new, strict=True)) != 1:
        return None
    sizes = zip(old, new, strict=True)
    return tuple(slice(None if a == b else -(a // old_size), None) for a, b in sizes)
