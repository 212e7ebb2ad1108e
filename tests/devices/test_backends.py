"""ONNX Runtime and OpenVINO against the CPU."""

import threading

import numpy as np
import pytest
from helpers import networks
from helpers.onnx_cases import CASES, IMAGE, X, assert_same, one_node, op
from helpers.simulation import assert_computes_chain, build, chain, on_cpu
from helpers.single_node import ints, normal, table

import ohai
from ohai.devices import CompileOptions, PerformanceMode, Priority, find_device
from ohai.devices.backends import onnxruntime, openvino
from ohai.errors import DeviceError
from ohai.format.onnx import translate
from ohai.graph import Graph
from ohai.ops.unary import Neg

both = pytest.mark.parametrize("device", ["onnxruntime-cpu", "openvino-cpu"])

# The cases that OpenVINO would get wrong.
NOT_FOR_OPENVINO = {
    *("ranked minima", "ranked maxima", "GatherD", "computed coordinates", "large DivFusion"),
    *("large FloorDiv", "large FloorMod", "large Mod", "large ReduceSum", "large ReduceMax"),
    *("large padding", "Det"),
}


@both
@pytest.mark.parametrize("name", CASES)
def test_operator(device, name):
    graph, inputs = one_node(*CASES[name])
    model = build(graph, device=device)
    reason = on_cpu(model).get("tested", "")
    if device == "openvino-cpu" and name in NOT_FOR_OPENVINO:
        assert reason.startswith("the device")
    else:
        assert reason == ""
    assert_same(model.predict(*inputs), ohai.Model(graph, 1).predict(*inputs))


INEXPRESSIBLE = {
    "integer division": (op("DivFusion"), [ints([1]), ints([1])], "integer divisor"),
    "repeated indices": (op("ScatterNdUpdate"), [X[0], [[1], [-2]], X[1, :2]], "repeated"),
    "unsorted": (op("TopKFusion", sorted=False), [X, 1], "unsorted"),
    "all padding": (op("MaxPoolFusion", kernel_size=(1, 1), pad=(1, 0, 0, 0)), [IMAGE], "padding"),
    "empty": (op("Neg"), [normal(0, 3)], "empty"),
    "bitwise": (op("LogicalAnd"), [ints([3]), ints([5])], "int32"),
    "double": (op("Erf"), [X.astype(np.float64)], "float64"),
    "no rule": (op("InvertPermutation"), [ints([1, 0])], "no translation"),
}


@both
@table(("operator", "inputs", "reason"), INEXPRESSIBLE)
def test_what_cannot_be_said_exactly_is_left_to_the_cpu(device, operator, inputs, reason):
    graph, _ = one_node(operator, inputs)
    assert reason in on_cpu(build(graph, device=device))["tested"]


def test_an_index_out_of_range_fails_the_run():
    graph, inputs = one_node(op("GatherNd"), [X, ints([[0, 9]])])
    with pytest.raises(DeviceError, match="cannot run") as raised:
        build(graph, device="onnxruntime-cpu").predict(*inputs)
    assert "\n" not in str(raised.value)


@both
@pytest.mark.parametrize("index", [2, -3])
def test_so_does_one_of_a_gather(device, index):
    graph, inputs = one_node(op("Gather"), [X, ints([0, index]), 0])
    model = build(graph, device=device, cpu=False)
    with pytest.raises(DeviceError, match="cannot run"):
        model.predict(*inputs)
    assert_same(model.predict(X, ints([1, -2])), [X[[1, 0]]])


def test_a_failure_inside_openvino_is_raised_and_harms_no_later_model():
    graph, inputs = one_node(op("GatherNd"), [X, ints([[0, 9]])])
    executable = find_device("openvino-cpu").compile(graph, CompileOptions())
    with pytest.raises(RuntimeError):
        executable.run(inputs, [np.empty((1, 4), np.float32)])
    del executable
    assert_computes_chain(build(device="openvino-cpu"))


@both
@pytest.mark.parametrize("network", [networks.mlp, networks.cnn, networks.encoder])
def test_networks_run_wholly_on_the_device_and_again_from_the_cache(
    device, network, tmp_path, monkeypatch, capfd
):
    reference = ohai.Model(network(), 1)
    inputs = networks.batch_for(reference)
    monkeypatch.setenv("OHAI_LOG", "info")
    for verb in ("compiled", "loaded"):
        model = build(network(), device=device, cpu=False, CachePath=str(tmp_path))
        (line,) = (line for line in capfd.readouterr().err.splitlines() if device in line)
        assert verb in line
        assert_same(model.predict(*inputs), reference.predict(*inputs))


@both
def test_any_shape_is_taken(device):
    model = build(chain(-1), device=device, cpu=False)
    for batch in (3, 1, 3):
        assert_computes_chain(model, normal(batch, 4))


@both
def test_awkward_boundaries(device):
    """An unused input, equal names, a result returned twice, and memory that is read-only."""
    graph = Graph()
    _, x = graph.input("\udcff", (1,)), graph.input("\udcff", (2,))
    y = graph.add(op("Reshape"), x, graph.constant([1, 2], "int32"), name="\udcff")
    graph.outputs = [y, graph.add(Neg(), y), y, x]
    inputs = [np.frombuffer(np.float32(values).tobytes(), np.float32) for values in ([9], [1, 2])]
    results = build(graph, device=device, cpu=False).predict(*inputs)
    assert [result.tolist() for result in results] == [[[1, 2]], [[-1, -2]], [[1, 2]], [1, 2]]


@both
@pytest.mark.parametrize("mode", PerformanceMode)
def test_every_option_is_accepted(device, mode):
    options = {"performance_mode": mode, "priority": mode % 4}
    assert_computes_chain(build(device=device, cpu=False, options=options))
    assert build(device=device, cpu=False, options=options | {"fp16": True}).device


def test_onnxruntime_options():
    low, extreme = (
        CompileOptions(3, mode) for mode in (PerformanceMode.LOW, PerformanceMode.EXTREME)
    )
    for options, threads, spins, rests in ((low, 1, "0", "1"), (extreme, 3, "1", "0")):
        settings = onnxruntime.session_options(options)
        assert settings.intra_op_num_threads == threads
        assert settings.get_session_config_entry("session.intra_op.allow_spinning") == spins
        assert settings.get_session_config_entry("session.force_spinning_stop") == rests
    cuda = {"use_tf32": "0", "cudnn_conv_algo_search": "EXHAUSTIVE"}
    assert onnxruntime.provider_options("CUDA", extreme) == cuda
    half = low._replace(fp16=True)
    assert onnxruntime.provider_options("Tensorrt", half) == {"trt_fp16_enable": "True"}


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_not_listed(monkeypatch):
    offered = [f"{name}ExecutionProvider" for name in ("CANN", "CPU")]
    monkeypatch.setattr(onnxruntime, "is_plain_build", lambda directory: False)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: offered)
    assert [device.name for device in onnxruntime.devices.__wrapped__()] == ["onnxruntime-cpu"]


def test_openvino_options():
    model = translate(build(device="openvino-cpu").graph).SerializeToString()
    low = CompileOptions(2, PerformanceMode.LOW)
    compiled = find_device("openvino-cpu").compile_onnx(model, low).compiled
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    urgent = CompileOptions(2, PerformanceMode.EXTREME, Priority.HIGH, fp16=True)
    wanted = {"MODEL_PRIORITY": "HIGH", "INFERENCE_PRECISION_HINT": "f16", "NPU_TURBO": "YES"}
    assert wanted.items() <= openvino.properties(urgent, ["FP32", "FP16"]).items()


@both
def test_a_small_stack_is_enough(device):
    graph, inputs = one_node(op("MatMulFusion"), [normal(64, 256), normal(256, 256)])
    model = build(graph, device=device, cpu=False)
    expected, results = model.predict(*inputs), []
    usual = threading.stack_size(64 << 10)
    thread = threading.Thread(target=lambda: results.extend(model.predict(*inputs)))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert_same(results, expected)
