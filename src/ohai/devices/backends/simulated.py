"""Simulated accelerators, for testing an app's device and fallback paths without hardware.

They are listed when OHAI_SIM_DEVICE names a configuration file or a preset, and compute on the CPU.
"""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ohai.devices.backends.simulated_config import PRESETS, Config, parse_config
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


class Simulator(NamedTuple):
    devices: Sequence[Device] = ()
    hides_installed: bool = False


def devices() -> list[Device]:
    return list(requested().devices)


def requested() -> Simulator:
    """What OHAI_SIM_DEVICE asks for."""
    source = os.environ.get("OHAI_SIM_DEVICE")
    if not source:
        return Simulator()
    try:
        is_preset = source in PRESETS and not os.path.isfile(source)
        text = PRESETS[source] if is_preset else read_text(source, "surrogateescape")
        return _simulator(source, text)
    except Error as error:
        raise ConfigError(f"OHAI_SIM_DEVICE: {error}") from None


@functools.lru_cache(maxsize=16)
def _simulator(source: str, text: str) -> Simulator:
    """The same devices for as long as the file stays the same, since they count what they do."""
    try:
        machine = parse_config(text)
    except Error as error:
        raise error.at(quoted(source)) from None
    return Simulator(list(map(SimulatedDevice, machine.devices)), machine.hides_installed)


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
        self._begin_compiling(options)
        return _Simulation(self, graph, options)

    def compile_offline(self, blob: bytes, graph: Graph, options: CompileOptions) -> Executable:
        """Its own format is the `.ms` file."""
        self.begin("query")
        self._begin_compiling(options)
        return _Simulation(self, self._unwrap(blob, graph), options)

    def load(self, saved: bytes, graph: Graph, options: CompileOptions) -> Executable:
        from ohai.ops.third_party import blob_of

        if (blob := blob_of(graph)) is not None:
            self.begin("query")
            graph = self._unwrap(blob.tobytes(), graph)
        self.begin("load")
        return _Simulation(self, graph, options)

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

    def _begin_compiling(self, options: CompileOptions) -> None:
        self.begin("compile")
        self.options = options
        if options.quantization is not None:
            self.begin("quantize")

    def _unwrap(self, blob: bytes, wrapper: Graph) -> Graph:
        from ohai.format.schema import IDENTIFIER

        if blob[4:8] == IDENTIFIER:
            return _wrapped_graph(blob, wrapper)
        if not self._config.fakes_vendor_models:
            raise DeviceError(
                "it can compute only a wrapped .ms file; to run any other with results of 0, "
                "configure it with vendor_models = zeros"
            )
        return _giving_zeros(wrapper)


class _Simulation(Executable):
    def __init__(self, device: SimulatedDevice, graph: Graph, options: CompileOptions) -> None:
        from ohai.cpu import CpuExecutor, Program
        from ohai.devices.backends.half_precision import in_half_precision

        if options.fp16:
            graph = in_half_precision(graph, options.driver_cpu_nodes)
        program = Program(graph)
        self._device = device
        self._executor = CpuExecutor(program, options.threads)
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


def _wrapped_graph(blob: bytes, wrapper: Graph) -> Graph:
    from ohai.cpu import CpuExecutor, Program
    from ohai.format.reader import read_model

    program = Program(read_model(blob, None).graph)
    declared = [[value.type for value in ends] for ends in (wrapper.inputs, wrapper.outputs)]
    actual = [program.input_types, list(CpuExecutor(program).prepare(program.input_types))]
    if actual != declared:
        raise DeviceError(
            f"it turns {actual[0]} into {actual[1]}, and was declared as turning {declared[0]} "
            f"into {declared[1]}"
        )
    return program.graph


def _giving_zeros(wrapper: Graph) -> Graph:
    import numpy as np

    from ohai.graph import Graph

    types = [value.type for value in wrapper.outputs if value.type]
    return Graph(wrapper.inputs, [Graph.constant(np.zeros(t.shape, t.dtype)) for t in types])
