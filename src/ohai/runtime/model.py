"""A model that is ready to run."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from ohai.cpu import NativeCall, Observer
from ohai.errors import InputError
from ohai.graph import Array, Graph, Shape, TensorType, Value
from ohai.runtime import cores, execution
from ohai.runtime.context import Context
from ohai.runtime.loading import Source, load
from ohai.runtime.tensor import TensorInfo, as_input
from ohai.support.files import Path
from ohai.support.locks import Lock
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ohai.devices import Device, DeviceOptions
    from ohai.devices.allocator import Allocator
    from ohai.devices.placement import Placement

_T = TypeVar("_T")


class Model:
    """A `.ms` model, from a path, its bytes or a `Graph`. Calls from several threads take turns.

    `threads` and `device`, which is a name or `DeviceOptions`, override the context's.

    >>> model = Model("digits.ms", threads=2)
    >>> (scores,) = model.predict(images)
    """

    def __init__(
        self,
        source: Source,
        threads: int | None = None,
        *,
        device: str | DeviceOptions | None = None,
        context: Context | None = None,
        weights_dir: Path | None = None,
    ) -> None:
        context = execution.with_device(context or Context(), device)
        self.context = context if threads is None else context._replace(threads=threads)
        self.threads = cores.thread_count(self.context)
        self._lock = Lock()
        self._load(source, weights_dir)

    @property
    def graph(self) -> Graph:
        """The graph as the file has it. Copy it before editing."""
        return self._program.source

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """At the current input shapes. A dimension that depends on data is -1."""
        return list(self._outputs)

    def resize(self, shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]]) -> None:
        """Take new input shapes: all in order, or some by name. A failure changes nothing."""
        with self._lock:
            if isinstance(shapes, Mapping):
                self._check_names(shapes)
                shapes = [shapes.get(info.name, info.shape) for info in self._inputs]
            self._check_count(len(shapes), "shapes")
            pairs = zip(self._inputs, shapes, strict=True)
            types = [TensorType(info.dtype, _as_shape(shape, info)) for info, shape in pairs]
            self._adopt(types, self._executor.prepare(types))

    def predict(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[Array]:
        """Run on arrays given in order or by name, resizing to them if need be."""
        with self._lock:
            given = zip(self._in_order(arrays, named), self._inputs, strict=True)
            inputs = [as_input(array, info) for array, info in given]
            shapes = [array.shape for array in inputs]
            if shapes != [info.shape for info in self._inputs]:
                self.resize(shapes)
            return self.run(inputs)

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
        *,
        preprocessing: str | None = None,
    ) -> list[Array]:
        """Run on dense arrays of exactly the current types.

        A result is written into its entry of `outputs`, if there is one, and into a new array
        otherwise. `observer` is told of each node. With `preprocessing`, the inputs are raw images,
        which the device converts as that text says.
        """
        with self._lock:
            self.require_known_shapes()
            if preprocessing is not None:
                inputs = self._executor.preprocess(preprocessing, inputs)
            return self._executor.run(inputs, outputs, observer)

    def require_known_shapes(self) -> None:
        for info in self._inputs:
            if -1 in info.shape:
                raise InputError(
                    f"input {quoted(info.name)} still has the shape {dims(info.shape)}; "
                    "resize the model before running it"
                )

    @property
    def native_call(self) -> NativeCall | None:
        """How C can run the model without Python, if it can; valid until the model changes."""
        return self._executor.native_call

    @property
    def workspace_size(self) -> int:
        """Bytes of working memory that a run needs at the current shapes; 0 if they are unknown."""
        return self._executor.workspace_size

    def set_workspace(self, memory: Array | None) -> None:
        """Run in `memory`, a byte array at any alignment; None returns to the model's own.

        Nothing is kept there between runs, so models that never run at once may share it.
        """
        with self._lock:
            self._executor.set_workspace(memory)

    @property
    def device(self) -> Device | None:
        """The device that computes some of the nodes, if there is one."""
        return self._executor.device

    @property
    def placement(self) -> list[Placement]:
        """Where each node runs at the current shapes, and why any was left to the CPU."""
        return self._executor.placement

    @property
    def input_allocators(self) -> list[Allocator | None]:
        """For each input that the device reads, its allocator, whose memory needs no copy."""
        return self._executor.allocators(self._program.graph.inputs)

    @property
    def output_allocators(self) -> list[Allocator | None]:
        return self._executor.allocators(self._program.graph.outputs)

    def _load(self, source: Source, weights_dir: Path | None = None) -> None:
        """A failure changes nothing."""
        program = load(source, weights_dir)
        executor = execution.executor_for(program, self.context, self.threads)
        results = executor.prepare(program.input_types)
        self._program, self._executor = program, executor
        self._adopt(program.input_types, results)

    def _adopt(self, types: Sequence[TensorType], results: Sequence[TensorType]) -> None:
        self._inputs = _describe(self.graph.inputs, types)
        self._outputs = _describe(self.graph.outputs, results)

    def _in_order(self, ordered: Sequence[_T], named: Mapping[str, _T]) -> Sequence[_T]:
        self._check_names(named)
        self._check_count(len(ordered) + len(named), "arrays")
        rest = [info.name for info in self._inputs[len(ordered) :]]
        for name in rest:
            if name not in named:
                raise InputError(f"no array was given for input {quoted(name)}")
        return [*ordered, *(named[name] for name in rest)]

    def _check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if all(name != info.name for info in self._inputs):
                raise InputError(f"there is no input {quoted(name)}; {self._list_inputs()}")

    def _check_count(self, count: int, what: str) -> None:
        if count != len(self._inputs):
            raise InputError(f"{count} {what} were given; {self._list_inputs()}")

    def _list_inputs(self) -> str:
        return "the model takes " + ", ".join(quoted(info.name) for info in self._inputs)


def _describe(values: Sequence[Value], types: Sequence[TensorType]) -> list[TensorInfo]:
    pairs = zip(values, types, strict=True)
    return [TensorInfo(value.name, t.dtype, t.shape, value.format) for value, t in pairs]


def _as_shape(sizes: Iterable[int], info: TensorInfo) -> Shape:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise InputError(f"input {quoted(info.name)}: {sizes!r} is not a shape") from None
    if min(shape, default=0) < 0 and shape != info.shape:
        raise InputError(f"input {quoted(info.name)} cannot take the shape {dims(shape)}")
    return shape
