"""A simulated accelerator, for testing an app's device and fallback paths without hardware.

It is listed when OHAI_SIM_DEVICE names its configuration file, and computes on the CPU.
"""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.devices.backends.simulated_config import Config, parse_config
from ohai.devices.device import Device, Executable, Feature, Preprocessor
from ohai.devices.errors import DeviceLostError
from ohai.devices.options import CompileOptions
from ohai.errors import ConfigError, DeviceError, Error
from ohai.support.files import read_text
from ohai.support.locks import Lock
from ohai.support.text import quoted

if TYPE_CHECKING:
    from ohai.graph import Array, Graph, Value

# It has no machine code to keep, so this stands for it in the cache.
_SAVED = b"simulated executable"


def devices() -> list[Device]:
    path = os.environ.get("OHAI_SIM_DEVICE")
    try:
        return [_device(path, read_text(path, "surrogateescape"))] if path else []
    except Error as error:
        raise ConfigError(f"OHAI_SIM_DEVICE: {error}") from None


@functools.lru_cache(maxsize=16)
def _device(path: str, text: str) -> Device:
    """One device for as long as the file stays the same, since it counts what it has done."""
    try:
        return SimulatedDevice(parse_config(text))
    except Error as error:
        raise error.at(quoted(path)) from None


class SimulatedDevice(Device):
    """For tests, `counts` has how often it met each of: query, compile, load and run.

    `options` are those of the last compilation, and `addresses` the buffers of the last run.
    """

    description = "Simulated: computes on the CPU, for tests"
    needs_trial = False  # It is the CPU, and a trial would count as a run.

    def __init__(self, config: Config) -> None:
        self.name, self.type = config.name, config.type
        self.route, self.features = config.route, config.features
        self.counts: collections.Counter[str] = collections.Counter()
        self.options: CompileOptions | None = None
        self.addresses: list[int] = []
        self._config = config
        self._lock = Lock()

    def refusals(self, graph: Graph) -> Sequence[str | None]:
        from ohai.devices.split.node_choice import operator_name

        self.begin("query")
        refusal = "the simulated device is not configured to take this operator"
        return [None if self._config.takes(operator_name(n)) else refusal for n in graph.nodes]

    def compile(self, graph: Graph, options: CompileOptions) -> Executable:
        self.begin("compile")
        self.options = options
        if options.quantization is not None:
            self.begin("quantize")
        return _Simulation(self, graph, options)

    def compile_offline(self, blob: bytes, graph: Graph, options: CompileOptions) -> Executable:
        """Its own format is the `.ms` file."""
        self.begin("compile")
        self.options = options
        return _Simulation(self, _unwrap(blob, graph), options)

    def load(self, saved: bytes, graph: Graph, options: CompileOptions) -> Executable:
        from ohai.ops.third_party import blob_of

        self.begin("load")
        blob = blob_of(graph)
        return _Simulation(self, graph if blob is None else _unwrap(blob.tobytes(), graph), options)

    def preprocessor(self, defaults: str | None, inputs: Sequence[Value]) -> Preprocessor:
        from ohai.devices.preprocessing import ImagePreprocessor

        if Feature.PREPROCESSING not in self.features:
            return super().preprocessor(defaults, inputs)
        return ImagePreprocessor(defaults, inputs)

    def begin(self, step: str) -> None:
        """Count a step, and fail it if the configuration says so."""
        with self._lock:
            self.counts[step] += 1
            due = self.counts[step] > self._config.fail_after
        if due and step == "run" and self._config.fail == "lost":
            raise DeviceLostError("it has gone away, as its configuration asks")
        if due and step == self._config.fail:
            raise DeviceError(f"its configuration asks for a failure at {step}")


class _Simulation(Executable):
    def __init__(self, device: SimulatedDevice, graph: Graph, options: CompileOptions) -> None:
        from ohai.cpu import Executor, Program
        from ohai.devices.backends.half_precision import in_half_precision

        if options.fp16:
            graph = in_half_precision(graph, options.driver_cpu_nodes)
        program = Program(graph)
        self._device = device
        self._executor = Executor(program, options.threads)
        self._executor.prepare(program.input_types)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._device.begin("run")
        arrays = [*inputs, *outputs]
        reaches_all = Feature.HOST_MEMORY in self._device.features
        if not reaches_all and not all(map(self._device.allocator.owns, arrays)):
            raise DeviceError("like real hardware, it reaches only its allocator's memory")
        self._device.addresses = [array.ctypes.data for array in arrays]
        self._executor.run(inputs, outputs)

    def save(self) -> bytes:
        return _SAVED


def _unwrap(blob: bytes, wrapper: Graph) -> Graph:
    from ohai.cpu import Executor, Program
    from ohai.format.reader import read_model

    program = Program(read_model(blob, None).graph)
    declared = [[value.type for value in ends] for ends in (wrapper.inputs, wrapper.outputs)]
    actual = [program.input_types, list(Executor(program).prepare(program.input_types))]
    if actual != declared:
        raise DeviceError(
            f"it turns {actual[0]} into {actual[1]}, and was declared as turning {declared[0]} "
            f"into {declared[1]}"
        )
    return program.graph
