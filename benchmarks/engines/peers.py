"""The other runtimes, in float32, each through the quickest call that its Python binding has."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.engines import Loaded, Session, in_layout

if TYPE_CHECKING:
    from benchmarks.engines import Array, Feeds


def mslite(path: Path) -> Loaded:
    import mindspore_lite as lite

    def build(feeds: Feeds, threads: int) -> Session:
        context = lite.Context()
        context.target = ["cpu"]
        context.cpu.thread_num = threads
        model = lite.Model()
        model.build_from_file(str(path), lite.ModelType.MINDIR_LITE, context)
        inputs = model.get_inputs()
        for tensor, array in zip(inputs, feeds.values()):
            tensor.set_data_from_numpy(in_layout(array, tensor.shape))
        native, tensors = model._model, [tensor._tensor for tensor in inputs]
        return Session(
            lambda: native.predict(tensors),
            lambda: model.predict(inputs)[0].get_data_to_numpy().copy(),
        )

    return Loaded(lite.__version__, build)


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    return ort.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def onnxruntime(path: Path) -> Loaded:
    import onnxruntime as ort

    def build(feeds: Feeds, threads: int) -> Session:
        session = onnxruntime_session(path, threads)
        binding = session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(session.get_outputs()[0].name)
        return Session(
            lambda: session.run_with_iobinding(binding), lambda: binding.copy_outputs_to_cpu()[0]
        )

    return Loaded(ort.__version__, build)


def openvino(path: Path) -> Loaded:
    # Its converter reports usage when it is imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    def build(feeds: Feeds, threads: int) -> Session:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        core = ov.Core()
        request = core.compile_model(core.read_model(path), "CPU", settings).create_infer_request()
        for index, array in enumerate(feeds.values()):
            request.get_input_tensor(index).data[...] = array
        infer = super(ov.InferRequest, request).infer
        return Session(
            lambda: infer({}, True, False), lambda: request.get_output_tensor(0).data.copy()
        )

    return Loaded(ov.__version__.split("-")[0], build)


def mnn(path: Path) -> Loaded:
    import MNN

    converted = path.with_suffix(".mnn")
    if not converted.exists():
        # The native converter: its wrapper in MNN.tools reports usage.
        convert = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]
        options = ["-f", "ONNX", "--modelFile", str(path), "--MNNModel", str(converted)]
        subprocess.run([*convert, *options], check=True)

    def on_host(array: Array) -> Any:
        kind = MNN.Halide_Type_Int if array.dtype.kind == "i" else MNN.Halide_Type_Float
        return MNN.Tensor(array.shape, kind, array, MNN.Tensor_DimensionType_Caffe)

    def build(feeds: Feeds, threads: int) -> Session:
        net = MNN.Interpreter(str(converted))
        session = net.createSession({"backend": "CPU", "numThread": threads, "precision": "high"})
        inputs = [(net.getSessionInput(session, name), on_host(x)) for name, x in feeds.items()]

        def run() -> None:
            for tensor, host in inputs:  # A run reuses the memory of its inputs.
                tensor.copyFrom(host)
            net.runSession(session)

        def fetch() -> Array:
            output = net.getSessionOutput(session)
            host = on_host(np.zeros(output.getShape(), np.float32))
            output.copyToHostTensor(host)
            return np.array(host.getNumpyData())

        return Session(run, fetch)

    return Loaded(MNN.version(), build)


def ncnn(path: Path) -> Loaded:
    import ncnn

    structure, weights = path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")
    if not weights.exists():
        _convert_with_pnnx(path, structure, weights)
    pools = ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()  # As in ncnn's own benchmark.

    def build(feeds: Feeds, threads: int) -> Session:
        net = ncnn.Net()
        net.opt.num_threads = threads
        net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.blob_allocator, net.opt.workspace_allocator = pools
        if net.load_param(str(structure)) or net.load_model(str(weights)):
            sys.exit("ncnn cannot load the converted model")
        inputs = [ncnn.Mat(array[0]).clone() for array in feeds.values()]

        def run() -> Any:
            extractor = net.create_extractor()
            for index, matrix in enumerate(inputs):
                extractor.input(f"in{index}", matrix)
            return extractor.extract("out0")[1]

        return Session(run, lambda: np.array(run()))

    return Loaded(ncnn.__version__, build)


def _convert_with_pnnx(source: Path, structure: Path, weights: Path) -> None:
    package = importlib.util.find_spec("pnnx")  # Only its program is needed.
    if package is None or package.origin is None:
        raise ImportError("No module named 'pnnx'")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(source, Path(scratch, "m.onnx"))
        command = [str(Path(package.origin).with_name("pnnx")), "m.onnx", "fp16=0"]
        if subprocess.run(command, cwd=scratch).returncode:
            sys.exit("pnnx cannot convert this model")
        shutil.copy(Path(scratch, "m.ncnn.param"), structure)
        shutil.copy(Path(scratch, "m.ncnn.bin"), weights)
