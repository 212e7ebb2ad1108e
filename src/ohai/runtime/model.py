"""A model that is ready to run."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ohai.cpu import CpuExecutor, Executor, Memory, NativeCall, Observer
from ohai.cpu.memory.blocks import as_bytes
from ohai.cpu.timing import planning, timed_by
from ohai.errors import InputError, UnsupportedError
from ohai.format.encryption import Key, KeyLike
from ohai.format.reader import Source, decrypted
from ohai.graph import Array, Graph, TensorType, Value
from ohai.runtime import cores, execution, loading, secrecy
from ohai.runtime.context import Context
from ohai.runtime.tensor import TensorInfo, are_ready, as_input, describe, in_order, resized_types
from ohai.support.files import Path
from ohai.support.locks import Lock
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ohai.devices import Device, DeviceOptions
    from ohai.devices.allocator import Allocator
    from ohai.devices.split.node_choice import Placement
    from ohai.diagnostics import Probe

_Probe = TypeVar("_Probe", bound="Probe")

# Unless one of these is set, nothing of `ohai.diagnostics` is imported.
_DIAGNOSTIC_SWITCHES = ("OHAI_PROFILE", "OHAI_DUMP", "MINDSPORE_DUMP_CONFIG")


class Model:
    """A `.ms` model, from a path, its bytes or a `Graph`. Calls from several threads take turns.

    `threads` and `device`, which is a name or `DeviceOptions`, override the context's.
    `weights` is memory of the caller's for the packed weights, sized by `ohai.memory_needs`.
    `key` opens an encrypted model, which is then never cached, dumped or pickled.
    A pickled model keeps its context and shapes, and takes its weights along.

    >>> model = Model("digits.ms", threads=2)
    >>> (scores,) = model.predict(images)
    """

    _key: Key | None = None

    def __init__(
        self,
        source: Source,
        threads: int | None = None,
        *,
        device: str | DeviceOptions | None = None,
        context: Context | None = None,
        weights_dir: Path | None = None,
        weights: Array | None = None,
        key: KeyLike | None = None,
    ) -> None:
        context = execution.with_device(context or Context(), device)
        if key is not None:
            self._key, context = Key(key), secrecy.without_cache(context)
        self.context = context if threads is None else context._replace(threads=threads)
        self.threads = cores.thread_count(self.context)
        self._lock = Lock()
        block = None if weights is None else as_bytes(weights, "a weight block")
        self._load(decrypted(source, key), weights_dir, block)
        self._probes: list[Probe] = []
        if any(map(os.environ.get, _DIAGNOSTIC_SWITCHES)):
            from ohai.diagnostics.environment import requested_probes

            requested = requested_probes(loading.name_of(source))
            self._probes += secrecy.without_dumps(requested) if self._key else requested

    def __getstate__(self) -> tuple[Any, ...]:
        if self._key:
            raise UnsupportedError("an encrypted model cannot be pickled; send its file and key")
        shapes = [info.shape for info in self._inputs]
        return loading.source_of(self._program), self.context, shapes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, context, shapes = state
        Model.__init__(self, source, context=context)
        if shapes != [info.shape for info in self._inputs]:
            self.resize(shapes)

    @property
    def graph(self) -> Graph:
        """The graph as the file has it. Its `copy()` is free to be edited."""
        return loading.shown_graph(self._program)

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """At the current input shapes. A dimension that depends on data is -1."""
        with self._lock:
            return describe(self._program.source.outputs, self._results)

    def resize(self, shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]]) -> None:
        """Take new input shapes: all in order, or some by name. A failure changes nothing."""
        with self._lock:
            types = resized_types(self._inputs, shapes)
            before = self._inputs
            try:
                self._adopt(types, self._prepare(types))
            except (KeyboardInterrupt, SystemExit):  # It may have come after the executor's change.
                self._return_to([info.type for info in before])
                raise

    def keep_plan(self) -> None:
        """Keep what the current shapes need, so that returning to them never plans or allocates."""
        with self._lock:
            self._executor.keep_plan()

    def predict(self, /, *arrays: ArrayLike, **named: ArrayLike) -> list[Array]:
        """Run on arrays given in order or by name, resizing to them if need be."""
        with self._lock:
            if not named and are_ready(arrays, self._inputs):
                return self.run(cast("Sequence[Array]", arrays))
            given = zip(in_order(self._inputs, arrays, named), self._inputs, strict=True)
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
                inputs = self._preprocess(preprocessing, inputs)
            if not self._probes:
                return self._executor.run(inputs, outputs, observer)
            from ohai.diagnostics.probe import run_probed

            run = functools.partial(self._executor.run, inputs, outputs)
            return run_probed(run, self._probes, self._program.source, observer)

    @property
    def probes(self) -> list[Probe]:
        """Those that were attached, and those that the environment asked for."""
        return list(self._probes)

    def sealed(self, content: bytes) -> bytes:
        """A file that holds this model's weights, encrypted with its key if it has one."""
        return self._key.encrypt(content) if self._key else content

    def attach(self, probe: _Probe) -> _Probe:
        """Let a `Profile` or a `Dump` see each run from now on."""
        if self._key:
            secrecy.refuse_dump(probe)
        with self._lock:
            if probe not in self._probes:
                self._probes.append(probe)
        return probe

    def detach(self, probe: Probe) -> None:
        with self._lock:
            if probe in self._probes:
                self._probes.remove(probe)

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
        return None if self._probes else self._executor.native_call

    @property
    def memory(self) -> Memory:
        """What the model holds now, apart from what a device holds for it."""
        return self._executor.memory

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
        return self._delegate.device if self._delegate else None

    @property
    def placement(self) -> list[Placement]:
        """Where each node runs at the current shapes, and why any was left to the CPU."""
        from ohai.devices.split.node_choice import all_on_cpu

        return self._delegate.placement if self._delegate else all_on_cpu(self._program.source)

    @property
    def input_allocators(self) -> list[Allocator | None]:
        """For each input that the device reads, its allocator, whose memory needs no copy."""
        return self._allocators(self._program.graph.inputs)

    @property
    def output_allocators(self) -> list[Allocator | None]:
        return self._allocators(self._program.graph.outputs)

    def _allocators(self, values: Sequence[Value]) -> list[Allocator | None]:
        return self._delegate.allocators(values) if self._delegate else [None] * len(values)

    def _prepare(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if not self._probes:
            return self._executor.prepare(types)
        with timed_by([t for probe in self._probes if (t := probe.timer(self._program.source))]):
            return planning(self._executor.prepare)(types)

    def _adopt(self, types: Sequence[TensorType], results: Sequence[TensorType]) -> None:
        self._inputs, self._results = describe(self._program.source.inputs, types), results

    # Of the private members, `Trainer` may use these, hold `_lock`, and set `_key` before
    # `__init__` for a graph that it has decrypted itself. It uses no other.

    def _preprocess(self, settings: str, images: Sequence[Array]) -> list[Array]:
        from ohai.devices import NoPreprocessingError

        if self._delegate is None:
            raise NoPreprocessingError("the CPU has no image preprocessing")
        return self._delegate.preprocess(settings, images)

    def _load(
        self, source: Source, weights_dir: Path | None = None, block: Array | None = None
    ) -> None:
        """A failure changes nothing."""
        program = loading.load(source, weights_dir, block)
        try:
            cpus = cores.worker_cpus(self.context)
            delegate = execution.delegate_for(program, self.context, self.threads, cpus)
            executor: Executor = delegate or CpuExecutor(
                program, self.threads, cpus, self.context.fp16
            )
            results = executor.prepare(program.input_types)
        except BaseException:
            loading.forget(program)
            raise
        self._program, self._executor, self._delegate = program, executor, delegate
        self._adopt(program.input_types, results)

    def _return_to(self, types: Sequence[TensorType]) -> None:
        """Undo a resize, unseen by the probes."""
        self._adopt(types, self._executor.prepare(types))

    def _share_probes(self, other: Model) -> None:
        """From now on `other` has whatever probes this model has."""
        other._probes = self._probes
