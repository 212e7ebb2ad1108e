"""What a lowering rule works with: one node's operands, and the steps that compute it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from ohai import limits
from ohai.cpu.machine import Machine, Target
from ohai.cpu.planning.slots import Slots
from ohai.cpu.planning.tables import Recipe, Table, listed
from ohai.cpu.steps.encoding import NotNative, Steps, run_now
from ohai.cpu.steps.strided import RANK, copy
from ohai.cpu.steps.views import View, memory_order
from ohai.cpu.weights import Stored, WeightStore
from ohai.graph import Array, DType, Node, Operand, Shape, TensorType, dtypes
from ohai.ops.shapes import inverse
from ohai.sizes import Symbol, has_symbols

_T = TypeVar("_T")


class FragmentBuilder(Steps):
    """A rule reads `input(i)`, emits steps that write `output(i)`, or says `result(view)`."""

    def __init__(
        self,
        target: Target,
        store: WeightStore,
        slots: Slots,
        node: Node,
        operands: Sequence[Operand],
        inputs: tuple[View, ...],
        types: Sequence[Operand],
        homes: Sequence[View | None],
    ) -> None:
        super().__init__(target)
        self.node = node
        self.operands = operands
        self.types = types  # Of the outputs.
        self.results: list[View | None] = [None] * len(types)
        self.sizes: dict[int, int] = {}  # The arena slots that this node made.
        self.tables: dict[int, Table] = {}  # Constants that belong to these shapes.
        self.overwritable: dict[int, View] = {}  # An output's slot, and memory that it may take.
        self._store = store
        self._slots = slots
        self.inputs = inputs
        self._homes = homes
        self._table_numbers: dict[Hashable, int] = {}
        self._decisions: dict[Hashable, Any] = {}
        self._fixed_parts: set[tuple[int, int, int]] = set()

    def input(self, index: int, dtype: DType | None = dtypes.FLOAT32) -> View:
        """An input in whatever strides it has. Kernels take only `dtype`, and nothing empty."""
        view = self.inputs[index]
        if (dtype is not None and view.dtype != dtype) or 0 in view.shape:
            raise NotNative
        return view

    def vector(self, index: int) -> View | None:
        """An optional parameter, such as a bias, as one dense row."""
        if index >= len(self.operands):
            return None
        view = self.dense(self.input(index))
        return view.reshaped(view.size)

    def output(
        self,
        index: int = 0,
        *,
        strided: bool = False,
        like: View | None = None,
        over: View | None = None,
    ) -> View:
        """Memory for an output: where its reader wants it, if that suits the kernel.

        It is dense, unless the kernel takes any `strided` rows, or works in the order in which
        `like` lies in memory. The kernel may be given the very memory of `over`, which it reads
        only at the positions that it writes.
        """
        result, home = self.types[index], self._homes[index]
        if result.rank > RANK:  # Any view that is handed on can be copied in one step.
            strided, like = False, None
        order = memory_order(like) if like is not None and not like.is_dense else None
        if home is not None and (home.is_dense or (strided and home.has_dense_rows)):
            view = home
        else:
            view = self._slots.view((self.node, "output", index), result)
            self.sizes[view.slot] = view.nbytes
            if order is not None:
                view = view.reshaped(*(view.shape[axis] for axis in order)).permuted(inverse(order))
            if over is not None and over.dtype == view.dtype:
                self.overwritable[view.slot] = over
        self.results[index] = view
        return view

    def result(self, view: View, index: int = 0) -> None:
        """An output is this view of memory that exists."""
        if view.slot in self._slots.stored and view.slot not in self._slots.constant_sizes:
            copy(self, self.output(index), view)  # A variable may change before this is read.
        else:
            self.results[index] = view

    def temporary(self, shape: Shape, dtype: DType = dtypes.FLOAT32) -> View:
        """Memory that lasts for this node, or inside a task for the enclosing scope."""
        if TensorType(dtype, shape).nbytes > limits.tensor_bytes.value:
            raise NotNative  # Such as a padded copy, which the reference does without.
        if self.is_in_task:
            return self.scratch(shape, dtype)
        if self.is_in_loop:
            raise NotNative  # Each pass would get another slot.
        view = self._slots.view((self.node, len(self.sizes)), TensorType(dtype, shape))
        self.sizes[view.slot] = view.nbytes
        return view

    def dense(self, view: View) -> View:
        if view.is_dense:
            return view
        return self.derived(view, view.shape, "dense", copy, view.dtype)

    def with_dense_rows(self, view: View) -> View:
        return view if view.has_dense_rows else self.dense(view)

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.try_reshape(shape) or self.dense(view).reshaped(*shape)

    def table(self, data: Array | float, dtype: DType = dtypes.FLOAT32) -> View:
        """A constant that belongs to this plan, such as a scalar or a table of positions."""
        if isinstance(data, Symbol):
            return self.table_from(listed, dtype, data, dtype=dtype)
        array = np.asarray(data, dtype, order="C")
        # Equal tables are one, which lets every pass of a loop ask for the same.
        number = self._table_numbers.setdefault(array.tobytes(), len(self._table_numbers))
        view = self._slots.view((self.node, "table", number), Operand.of(array))
        self.tables.setdefault(view.slot, Stored(array))
        self.effort += array.nbytes
        return view

    def table_from(
        self, make: Callable[..., Array], *arguments: Hashable, dtype: DType = dtypes.FLOAT32
    ) -> View:
        """The start of the table `make(*arguments)`, for whatever sizes are among those."""
        if not has_symbols(arguments):
            return self.table(make(*arguments), dtype)
        recipe = Recipe(make, arguments, dtype)
        number = self._table_numbers.setdefault(recipe, len(self._table_numbers))
        view = self._slots.view((self.node, "table", number), TensorType(dtype, ()))
        self.tables[view.slot] = recipe
        return view

    def is_constant(self, view: View) -> bool:
        """Whether this is all of a constant, in any order.

        A slice or a broadcast of one may change with the shapes, so it is never worth keeping.
        """
        size = self._slots.constant_sizes.get(view.slot)
        if size is None:
            return False
        whole = not isinstance(view.size, Symbol) and view.size == size
        return whole or (view.slot, view.offset, view.size) in self._fixed_parts

    def values_of(self, view: View) -> Array | None:
        """The numbers in a constant that the model holds as they are."""
        if not self.is_constant(view):
            return None
        for given, operand in zip(self.inputs, self.operands, strict=True):
            if given.slot == view.slot and given.is_dense and operand.data is not None:
                _, dtype, shape, strides, offset = _pinned(view)
                start, steps = offset * dtype.itemsize, [s * dtype.itemsize for s in strides]
                return np.ndarray(shape, dtype, self._slots.stored[view.slot].array, start, steps)
        return None

    def part_of(self, whole: View, part: View) -> View:
        """`part`, which counts as constant if `whole` does: no shape has had a say in it."""
        if self.is_constant(whole):
            self._fixed_parts.add((part.slot, part.offset, part.size))
        return part

    def constant(self, array: Array) -> View:
        """A view of an array that lives as long as the model: see `remember`."""
        return self._slots.view_of_stored(self._store.constant(array), Operand.of(array))

    def remember(self, sources: Sequence[View], tag: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave for the first plan that asked, if `sources` are all constant."""
        if not all(map(self.is_constant, sources)):
            return make()
        return self._store.remember(*self._identity(sources, tag), make)

    def decided(self, question: Hashable, decide: Callable[[], _T]) -> _T:
        """The first answer for this node, which then holds for all its bands and phases."""
        if question not in self._decisions:
            self._decisions[question] = decide()
        answer: _T = self._decisions[question]
        return answer

    def derived(
        self,
        source: View,
        shape: Shape,
        tag: Hashable,
        emit: Callable[[Steps, View, View], None],
        dtype: DType = dtypes.FLOAT32,
        kept_as: DType | None = None,
    ) -> View:
        """What `emit(steps, out, source)` writes: once for a constant, and otherwise in each run.

        `tag` tells apart the things derived from one source. None may depend on the input shapes.
        What comes of a constant may be `kept_as` a narrower type.
        """
        if not self.is_constant(source):
            out = self.temporary(shape, dtype)
            emit(self, out, source)
            return out
        stored, source = self._slots.stored[source.slot], View(*_pinned(source))

        def rebased(steps: Steps, out: View, whole: View) -> None:
            emit(steps, out, source._replace(slot=whole.slot))

        def fill(machine: Machine, out: Array) -> None:
            written = out if out.dtype == dtype else np.zeros(out.shape, dtype)
            run_now(machine, [written, stored.array], rebased)
            if written is not out:
                out[...] = written

        return self.packed([source], (tag, kept_as), TensorType(kept_as or dtype, shape), fill)

    def packed(
        self,
        sources: Sequence[View],
        tag: Hashable,
        result: TensorType,
        fill: Callable[[Machine, Array], None],
    ) -> View:
        """A part of the model's weight block, which `fill(machine, array)` writes once."""

        result = result.with_shape(_pinned(result.shape))

        def typed(machine: Machine, memory: Array) -> None:
            fill(machine, memory.view(result.dtype).reshape(result.shape))

        stored = self._store.packed(*self._identity(sources, tag), result.nbytes, typed)
        return self._slots.view_of_stored(stored, result)

    def _identity(self, sources: Sequence[View], tag: Hashable) -> tuple[list[Stored], Hashable]:
        geometry = tuple(view[1:] for view in sources)
        stored = [self._slots.stored[view.slot] for view in sources]
        return stored, _pinned((tag, self.isa, geometry))


def _pinned(x: Any) -> Any:
    """With numbers for its symbols. What is kept with the weights outlives them."""
    if isinstance(x, Symbol):
        return x.space.pin(x)
    return tuple(map(_pinned, x)) if isinstance(x, tuple) else x
