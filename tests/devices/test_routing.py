"""Which nodes a device gets, and what happens when it fails."""

import random

import numpy as np
import pytest
from helpers import networks
from helpers.onnx_cases import assert_same
from helpers.simulation import NAME, Steps, X, assert_computes_chain, build, chain, on_cpu
from helpers.single_node import floats, normal, table

import ohai
from ohai import limits
from ohai.converter.calibration import calibrate
from ohai.devices import DeviceLostError
from ohai.errors import DeviceError
from ohai.graph import Graph
from ohai.ops.control import Call, PartialFusion
from ohai.ops.generation import Shape
from ohai.ops.reshaping import Reshape
from ohai.ops.selection import Unique
from ohai.ops.unary import Abs, Neg
from ohai.passes import quantizer

EVERY_NODE = {"dense", "abs", "add", "neg", "soft"}


def test_each_run_of_nodes_is_one_step_with_only_what_crosses_its_boundary(simulate):
    simulate(except_operators="Abs")
    model, steps = build(), Steps()
    model.run([X], observer=steps)
    assert steps.seen == [
        (f"{NAME}-partition0", "NNRT", ["x"], ["dense"]),
        ("abs", "Abs", ["dense"], ["abs"]),
        (f"{NAME}-partition1", "NNRT", ["dense", "abs"], ["soft"]),
    ]
    assert [place.device for place in model.placement] == [NAME, "CPU", NAME, NAME, NAME]
    assert "not configured" in on_cpu(model)["abs"]
    assert_computes_chain(model)


def test_the_device_is_asked_once(simulate):
    device = simulate(except_operators="Abs, Neg")
    build()
    assert device.counts == {"query": 1, "compile": 3}


def _quantized(graph):
    batches = [networks.batch_for(ohai.Model(graph), seed) for seed in range(2)]
    return quantizer.quantize_full(graph, calibrate(graph, batches), io_dtype="int8")


FORMS = {
    "float": lambda graph: graph,
    "float16": quantizer.to_float16,
    "int8 weights": quantizer.quantize_weights,
    "dynamic": quantizer.quantize_dynamic,
    "int8": _quantized,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("network", [networks.mlp, networks.cnn, networks.encoder])
def test_any_subset_of_operators_gives_the_results_of_the_cpu(simulate, network, form):
    graph = FORMS[form](network())
    reference = ohai.Model(graph, 1)
    inputs = networks.batch_for(reference)
    expected = reference.predict(*inputs)
    operators = sorted({node.op.primitive for node in graph.nodes})
    for seed in range(5):
        taken = random.Random(seed).sample(operators, max(1, len(operators) * (seed + 1) // 5))
        simulate(operators=", ".join(taken))
        model = build(graph)
        assert model.device is not None
        assert model.outputs == reference.outputs
        assert_same(model.predict(*inputs), expected)
    assert not on_cpu(model)


def test_a_device_gets_plain_weights_and_the_file_keeps_its_own(simulate, monkeypatch):
    device, seen = simulate(), []
    compile_graph = device.compile
    monkeypatch.setattr(device, "compile", lambda g, o: seen.append(g) or compile_graph(g, o))
    model = build(quantizer.quantize_weights(chain()))
    assert [node.name for node in seen[0].nodes] == ["dense", "abs", "add", "neg", "soft"]
    weights = seen[0].nodes[0].inputs[1]
    np.testing.assert_allclose(weights.data, normal(4, 3), atol=0.02)
    assert model.graph.nodes[0].inputs[1].data.dtype == np.int8


def test_observers_see_only_partitions_and_the_files_nodes(simulate):
    simulate(except_operators="MatMulFusion")
    graph, steps = _quantized(networks.mlp()), Steps()
    model = build(graph)
    model.run([np.zeros(info.shape, info.dtype) for info in model.inputs], observer=steps)
    products = [node.name for node in graph.nodes if node.op.primitive == "MatMulFusion"]
    assert [name for name, kind, *_ in steps.seen if kind != "NNRT"] == products
    assert len(steps.seen) > len(products)


def test_too_many_partitions_are_not_compiled(simulate, monkeypatch):
    device = simulate(except_operators="Abs")
    monkeypatch.setattr(limits.partition_count, "value", 1)
    assert "OHAI_MAX_PARTITIONS" in on_cpu(build())["dense"]
    assert device.counts["compile"] == 0


def test_pins_and_refusals_combine(simulate):
    simulate(except_operators="Abs")
    model = build(pinned=("neg",))
    assert on_cpu(model).keys() == {"abs", "neg"}
    assert on_cpu(model)["neg"] == "it is pinned to the CPU"
    assert_computes_chain(model)


FALLBACKS = {
    "the query fails": ({"fail": "query"}, {}, "cannot answer the support query"),
    "compiling fails": ({"fail": "compile"}, {}, "failure at compile"),
    "the second partition fails": (
        {"fail": "compile", "fail_after": 1, "except_operators": "Abs"},
        {},
        "failure at compile",
    ),
    "nothing is supported": ({"operators": "Sin"}, {}, "not configured"),
    "the id is unknown": ({}, {"device": 12345}, "no device with the id 12345"),
}


@table(("settings", "arguments", "reason"), FALLBACKS)
def test_the_cpu_takes_over_if_it_is_listed(simulate, settings, arguments, reason):
    simulate(**settings)
    model = build(**arguments)
    assert model.device is None
    assert on_cpu(model).keys() == EVERY_NODE
    assert reason in on_cpu(model)["dense"]
    assert model.input_allocators == model.output_allocators == [None]
    assert_computes_chain(model, normal(5, 4))
    simulate(**settings)
    with pytest.raises(DeviceError, match=r"lists no CPU.*would need the CPU"):
        build(cpu=False, **arguments)


def test_a_failure_that_the_cpu_hides_is_reported_once(simulate, capfd):
    simulate(fail="compile")
    build().predict(X)
    (line,) = capfd.readouterr().err.splitlines()
    assert f"warning: device '{NAME}' cannot compile" in line


REFUSALS = {
    "one node needs the CPU": ({"except_operators": "Neg"}, {"cpu": False}, "no CPU.*'neg'"),
    "a pin needs the CPU": ({}, {"cpu": False, "pinned": ("abs",)}, "no CPU.*pinned"),
    "a pin names no node": ({}, {"pinned": ("abs", "nobody")}, "no node 'nobody'"),
    "whole graph, one refusal": ({"route": "whole_graph", "except_operators": "Neg"}, {}, "whole"),
    "whole graph, failed query": ({"route": "whole_graph", "fail": "query"}, {}, "whole.*query"),
    "whole graph, failed compile": ({"route": "whole_graph", "fail": "compile"}, {}, "whole"),
    "only offline models": ({"route": "offline_only"}, {}, "only third-party models"),
    "a misspelt name": ({}, {"device": "NPU_tset"}, f"no device 'NPU_tset'.*'{NAME}'"),
}


@table(("settings", "arguments", "message"), REFUSALS)
def test_the_build_fails(simulate, settings, arguments, message):
    simulate(**settings)
    with pytest.raises(DeviceError, match=message):
        build(**arguments)


def test_a_whole_graph_device_is_partitioned_only_around_pins(simulate):
    simulate(route="whole_graph")
    assert not on_cpu(build(cpu=False))
    model = build(pinned=("abs",))
    assert on_cpu(model).keys() == {"abs"}
    assert_computes_chain(model)


@pytest.mark.parametrize(("failure", "error"), [("run", DeviceError), ("lost", DeviceLostError)])
def test_a_failed_run_has_no_fallback(simulate, failure, error):
    simulate(fail=failure, fail_after=1)
    model = build()
    assert_computes_chain(model)
    with pytest.raises(DeviceError, match=f"'{NAME}' cannot run") as raised:
        model.predict(X)
    assert type(raised.value) is error


def test_control_flow_stays_on_the_cpu(simulate):
    simulate()
    graph, body = Graph(), Graph()
    body.outputs = [body.add(Neg(), body.input("y", (2,)), name="neg")]
    closure = graph.add(PartialFusion(sub_graph_index=1), graph.input("x", (2,)))
    graph.outputs, graph.subgraphs = [graph.add(Call(is_tail_call=False), closure)], [body]
    model = build(graph)
    assert set(on_cpu(model).values()) == {"the model has control flow"}
    assert len(model.placement) == 3
    assert model.predict(floats([1, -2]))[0].tolist() == [-1, 2]


def test_shapes_that_depend_on_data_stay_on_the_cpu(simulate):
    simulate()
    graph = Graph()
    distinct = graph.add(Unique(), graph.add(Abs(), graph.input("x", (3,))), name="unique")
    graph.outputs = [graph.add(Neg(), distinct, name="neg")]
    model = build(graph)
    assert on_cpu(model) == dict.fromkeys(("unique", "neg"), "its shapes depend on data")
    assert model.predict(floats([1, -1, 2]))[0].tolist() == [-1, -2]


@pytest.mark.parametrize("left_out", ["Shape", "Reshape"])
def test_shape_arithmetic_is_known_on_both_sides(simulate, left_out):
    simulate(except_operators=left_out)
    graph = Graph()
    like = graph.add(Abs(), graph.input("like", (3, 2)))
    graph.outputs = [graph.add(Reshape(), graph.input("x", (6,)), graph.add(Shape(), like)), like]
    model = build(graph)
    assert model.outputs[0].shape == (3, 2)
    assert model.predict(normal(3, 2), floats(range(6)))[0].tolist() == [[0, 1], [2, 3], [4, 5]]


def test_fp16_rounds_only_when_asked_and_keeps_the_types(simulate):
    graph = Graph()
    x = graph.input("x", (1,))
    graph.outputs = [graph.add(Neg(), x, name="half"), graph.add(Abs(), x, name="exempt")]
    value = floats([1.0001])
    simulate()
    half, exempt = build(graph, options={"fp16": True}, opLayout="exempt").predict(value)
    assert (half.dtype, half[0], exempt[0]) == (np.float32, -1, value[0])
    assert build(graph).predict(value)[0] == -value
    simulate(features="")
    assert build(graph, options={"fp16": True}).predict(value)[0] == -value


def test_the_first_device_is_the_default_and_cpu_means_none(simulate):
    device = simulate()
    assert build(device=0).device is build(device=device.id).device is device
    assert ohai.Model(chain(), device=NAME).device is device
    plain = ohai.Model(chain(), device="cpu")
    assert plain.device is None
    assert on_cpu(plain) == dict.fromkeys(EVERY_NODE, "")
