"""OpenVINO: one device for each that it finds."""

from __future__ import annotations

import functools
import glob
import io
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from ohai.devices.backends.forks import Library
from ohai.devices.backends.onnx_device import (
    OnnxDevice,
    computed_types,
    package_directory,
    processor,
)
from ohai.devices.device import Device, DeviceType, Executable, Feature
from ohai.devices.options import CompileOptions, PerformanceMode, Priority
from ohai.errors import DeviceError
from ohai.support.foreign import aborts_on_throw, signals_blocked, sparing_sanitizers
from ohai.support.locks import Lock

if TYPE_CHECKING:
    from ohai.graph import Array, Graph, Node

_TYPES = {"GPU": DeviceType.GPU, "NPU": DeviceType.ACCELERATOR}
# Without one of these files there is no GPU or NPU, which saves importing OpenVINO to ask.
_HARDWARE = ("/dev/dri/renderD*", "/dev/dxg", "/dev/accel/accel*")
# Importing openvino imports this tool too, which reports its use over the network.
_CONVERTER = "openvino.tools.ovc"

_INEXACT_ON_INTEGERS = (
    "DivFusion",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "PadFusion",
    "RealDiv",
    "ReduceFusion",
)

_lock = Lock()
_use = Library("OpenVINO", shares_threads=True)


@functools.cache
def devices() -> list[Device]:
    if package_directory("openvino") is None:
        return []
    with signals_blocked():
        targets = _core().available_devices if any(map(glob.glob, _HARDWARE)) else ["CPU"]
    return [OpenVinoDevice(target) for target in targets]


class OpenVinoDevice(OnnxDevice):
    # It computes these in other types, and skips the rounding of a cast to float16.
    refused_types = frozenset(
        {"float16", "float64", "int16", "int64", "uint16", "uint32", "uint64"}
    )
    reads_index_flag = True

    def __init__(self, target: str) -> None:
        self._target = target
        self.name = f"openvino-{target.lower()}"
        self.type = _TYPES.get(target.partition(".")[0], DeviceType.OTHERS)
        self.description = f"OpenVINO's {target} device"
        self.features = Feature.FP16 | Feature.PERFORMANCE_MODE | Feature.CACHE
        self.features |= Feature.DYNAMIC_SHAPES | Feature.HOST_MEMORY
        if self.type == DeviceType.OTHERS:
            self.features |= Feature.OPEN_DIMENSIONS
        else:
            self.features |= Feature.PRIORITY

    def objection(self, node: Node) -> str | None:
        if node.op.primitive == "TopKFusion" or getattr(node.op, "top_k", 1) > 1:
            return "the device puts equal values in another order"
        if node.op.primitive in _INEXACT_ON_INTEGERS and "int32" in computed_types(node):
            return "the device would round large integers"
        if getattr(node.op, "custom_type", "") == "ohai.Det":
            return "the device has no determinant"
        if node.op.primitive == "GatherD":
            return "the device takes only some shapes of indices"
        return super().objection(node)

    def version(self) -> str:
        with _use.starting():
            hardware = _core().get_property(self._target, "FULL_DEVICE_NAME")
        return f"{_library().get_version()} {hardware} {processor()}"

    def compile_onnx(self, model: bytes, options: CompileOptions) -> Executable:
        with _use.starting():
            parsed = _core().read_model(model)
            return _Request(_core().compile_model(parsed, self._target, self._properties(options)))

    def load(self, saved: bytes, graph: Graph, options: CompileOptions) -> Executable:
        stream = io.BytesIO(saved)
        with _use.starting():
            return _Request(_core().import_model(stream, self._target, self._properties(options)))

    def _properties(self, options: CompileOptions) -> dict[str, str]:
        supported = _core().get_property(self._target, "SUPPORTED_PROPERTIES")
        precisions = _core().get_property(self._target, "OPTIMIZATION_CAPABILITIES")
        wanted = properties(options, precisions)
        return {key: value for key, value in wanted.items() if key in supported}


def properties(options: CompileOptions, precisions: Collection[str]) -> dict[str, str]:
    """For every kind of device; each is given those that it knows."""
    mode = options.performance_mode
    settings = {
        # Runs are synchronous, so the hint for throughput would only leave cores idle.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(1 if mode == PerformanceMode.LOW else options.threads),
        # Pinned workers of several models would share the same few cores.
        "ENABLE_CPU_PINNING": "NO",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    }
    # Left alone, it would choose bfloat16 or fp16 wherever the hardware has them.
    if options.fp16 and "FP16" in precisions:
        settings["INFERENCE_PRECISION_HINT"] = "f16"
    elif "FP32" in precisions:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    if mode != PerformanceMode.NONE:
        settings["GPU_QUEUE_THROTTLE"] = min(mode, PerformanceMode.HIGH).name
    if mode == PerformanceMode.EXTREME:
        settings["NPU_TURBO"] = "YES"
    if options.priority != Priority.NONE:
        settings["MODEL_PRIORITY"] = options.priority.name
    return settings


class _Request(Executable):
    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled
        self._request = compiled.create_infer_request()
        self._output_count = len(compiled.outputs)
        self._tensor = _library().Tensor
        _use.owns(self)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        _use.require_usable()
        for index, array in enumerate(inputs):
            # It shares only memory that it may write, although it writes no input.
            writable = array if array.flags.writeable else array.copy()
            self._request.set_input_tensor(index, self._tensor(writable, shared_memory=True))
        for index, array in enumerate(outputs):
            self._request.set_output_tensor(index, self._tensor(array, shared_memory=True))
        # Not `infer`: on the CPU it can swallow a failure and leave the request queued, to be run
        # again, after it was freed, by the next model.
        self._request.start_async()
        self._request.wait()
        if len(outputs) < self._output_count and self._request.get_output_tensor(len(outputs)).data:
            raise DeviceError("the indices of a Gather are out of range")

    def save(self) -> bytes:
        stream = io.BytesIO()
        with _use.starting():
            self.compiled.export_model(stream)
        return stream.getvalue()


def _library() -> Any:
    with _lock:
        if "openvino" not in sys.modules:
            sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # Makes its import fail.
        try:
            import openvino
        finally:
            if sys.modules.get(_CONVERTER) is None:
                sys.modules.pop(_CONVERTER, None)
        return openvino


@functools.cache
def _core() -> Any:
    if aborts_on_throw():
        raise DeviceError(
            "OpenVINO throws C++ exceptions, which abort a C program under AddressSanitizer; "
            "link it with -Wl,--no-as-needed -lstdc++"
        )
    library = _library()
    with sparing_sanitizers():
        core = library.Core()
        core.get_property("CPU", "AVAILABLE_DEVICES")  # Loads the plug-in, and oneTBB with it.
    return core
