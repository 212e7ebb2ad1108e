"""ONNX Runtime: one device for each execution provider that works on this machine."""

from __future__ import annotations

import functools
import glob
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ohai.devices.backends.forks import Library
from ohai.devices.backends.onnx_device import OnnxDevice, package_directory, processor
from ohai.devices.device import Device, DeviceType, Executable, Feature
from ohai.devices.errors import one_line
from ohai.devices.options import CompileOptions, PerformanceMode
from ohai.errors import DeviceError
from ohai.support import log
from ohai.support.files import read_bytes
from ohai.support.foreign import call_with_room, import_onnxruntime, signals_blocked

if TYPE_CHECKING:
    from ohai.graph import Array, Graph

_SUFFIX = "ExecutionProvider"
_TYPES = {
    **dict.fromkeys(("CUDA", "Tensorrt", "ROCM", "MIGraphX", "WebGpu"), DeviceType.GPU),
    **dict.fromkeys(("CANN", "QNN", "Rknpu", "VitisAI", "VSINPU"), DeviceType.ACCELERATOR),
}
# CUDA has no fp16 switch. TF32 keeps as many digits as fp16, so it needs the same permission.
_FP16_OPTIONS = {
    "CUDA": "use_tf32",
    "MIGraphX": "migraphx_fp16_enable",
    "Tensorrt": "trt_fp16_enable",
}
# The others turn the graph into nodes of their own, which ONNX Runtime cannot save.
_SAVING_PROVIDERS = ("CPU", "CUDA")
_FATAL_ONLY = 4

_use = Library("ONNX Runtime", shares_threads=False)


@functools.cache
def devices() -> list[Device]:
    directory = package_directory("onnxruntime")
    if directory is None:
        return []
    providers = ["CPU"]
    if not is_plain_build(directory):
        offered = [name.removesuffix(_SUFFIX) for name in _library().get_available_providers()]
        # Azure's provider sends requests over the network.
        providers = [p for p in offered if p == "CPU" or (p != "Azure" and _works(p))]
    return [OnnxRuntimeDevice(provider) for provider in providers]


class OnnxRuntimeDevice(OnnxDevice):
    # Most of its operators have no kernels for these.
    refused_types = frozenset({"float64", "uint16", "uint32", "uint64"})

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self.name = f"onnxruntime-{provider.lower()}"
        self.type = _TYPES.get(provider, DeviceType.OTHERS)
        self.description = f"ONNX Runtime's {provider}{_SUFFIX}"
        self.checks_indices = provider == "CPU"
        self.features = Feature.PERFORMANCE_MODE | Feature.DYNAMIC_SHAPES | Feature.HOST_MEMORY
        if provider in _SAVING_PROVIDERS:  # The others compile again for each shape themselves.
            self.features |= Feature.CACHE | Feature.OPEN_DIMENSIONS
        if provider in _FP16_OPTIONS:
            self.features |= Feature.FP16

    def version(self) -> str:
        return f"{_library().__version__} {processor()}"

    def compile_onnx(self, model: bytes, options: CompileOptions) -> Executable:
        return _Session(self._provider, model, options)

    def load(self, saved: bytes, graph: Graph, options: CompileOptions) -> Executable:
        return _Session(self._provider, saved, options)


class _Session(Executable):
    def __init__(self, provider: str, model: bytes, options: CompileOptions) -> None:
        self._open = functools.partial(_open, provider, model, options)
        self._options = options
        self._start()
        _use.owns(self)

    def _start(self) -> None:
        self.session = self._open(session_options(self._options))
        self._binding = self.session.io_binding()
        self._inputs = [tensor.name for tensor in self.session.get_inputs()]
        self._outputs = [tensor.name for tensor in self.session.get_outputs()]
        self._forks = _use.forks

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        call_with_room(lambda: self._run(inputs, outputs))

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._forks != _use.forks:
            self._start()
        for name, x in zip(self._inputs, inputs, strict=True):
            self._binding.bind_input(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
        for name, y in zip(self._outputs, outputs, strict=True):
            self._binding.bind_output(name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        self.session.run_with_iobinding(self._binding)

    def save(self) -> bytes:
        """The graph after folding and fusion. Layouts are chosen on loading: they are not ONNX."""
        import tempfile

        settings = session_options(CompileOptions())
        settings.graph_optimization_level = _library().GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        with tempfile.TemporaryDirectory() as directory:
            settings.optimized_model_filepath = os.path.join(directory, "optimized.onnx")
            self._open(settings)
            return read_bytes(settings.optimized_model_filepath)


def session_options(options: CompileOptions) -> Any:
    mode = options.performance_mode
    settings = _library().SessionOptions()
    settings.log_severity_level = _FATAL_ONLY  # Failures are raised as well, and reported once.
    settings.intra_op_num_threads = 1 if mode == PerformanceMode.LOW else options.threads
    spins = mode not in (PerformanceMode.LOW, PerformanceMode.MEDIUM)
    settings.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
    # Workers that spin between runs take cores from the CPU's nodes and from other partitions.
    rests = mode != PerformanceMode.EXTREME
    settings.add_session_config_entry("session.force_spinning_stop", str(int(rests)))
    return settings


def provider_options(provider: str, options: CompileOptions) -> dict[str, str]:
    settings = {}
    if provider in _FP16_OPTIONS:
        as_number = provider != "Tensorrt"
        settings[_FP16_OPTIONS[provider]] = str(int(options.fp16) if as_number else options.fp16)
    if provider == "CUDA":
        thorough = options.performance_mode >= PerformanceMode.HIGH
        settings["cudnn_conv_algo_search"] = "EXHAUSTIVE" if thorough else "HEURISTIC"
    return settings


def _open(provider: str, model: bytes, options: CompileOptions, settings: Any) -> Any:
    chosen = [(provider + _SUFFIX, provider_options(provider, options))]
    # Its own fallback would print to stdout and report the CPU's work as the provider's.
    with _use.starting():
        session = _library().InferenceSession(model, settings, chosen, enable_fallback=False)
    if provider + _SUFFIX not in session.get_providers():
        raise DeviceError(f"ONNX Runtime could not start its {provider}{_SUFFIX}")
    return session


@functools.cache
def _library() -> Any:
    with signals_blocked():
        return import_onnxruntime()


def is_plain_build(directory: str) -> bool:
    """The distribution `onnxruntime` has only the CPU, which saves importing it to ask."""
    root = glob.escape(directory)
    libraries = glob.glob(f"{root}/capi/libonnxruntime_providers_*.so")
    only_shared = all(library.endswith("_shared.so") for library in libraries)
    return only_shared and bool(glob.glob(f"{root}-[0-9]*.dist-info"))


def _works(provider: str) -> bool:
    """A provider that was built in may still lack its driver or its hardware."""
    from ohai.graph import Graph
    from ohai.ops.softmax import Softmax

    probe = Graph()
    probe.outputs = [probe.add(Softmax(axis=(0,)), probe.input("x", (2,)))]
    try:
        OnnxRuntimeDevice(provider).compile(probe, CompileOptions())
    except Exception as error:
        log.info(f"ONNX Runtime's {provider}{_SUFFIX} is not usable: {one_line(error)}")
        return False
    return True
