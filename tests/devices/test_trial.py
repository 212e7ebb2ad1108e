"""What a device compiles or loads is tried before a model relies on it."""

import numpy as np
import onnx
import pytest
from helpers.onnx_cases import STATE, STEPS, Weight, assert_same, one_node, op
from helpers.simulation import assert_computes_chain, build, on_cpu

import ohai
from ohai.converter.third_party import convert_third_party
from ohai.devices import find_device
from ohai.errors import DeviceError
from ohai.format.onnx import export_onnx

GRU = op("GRU"), [STEPS, Weight(1, 12, 3), Weight(1, 12, 4), Weight(1, 24), Weight(data=STATE[:1])]
LSTM = op("LSTM"), [STEPS, Weight(1, 16, 3), Weight(1, 16, 4), Weight(1, 32), *GRU[1][-1:] * 2]


@pytest.mark.parametrize("layer", [(*GRU, 2), (*LSTM, 3)], ids=["GRU", "LSTM"])
def test_recurrent_layers_are_right_at_every_launch(layer, tmp_path):
    graph, inputs = one_node(*layer)
    for _ in range(2):
        model = build(graph, device="openvino-cpu", cpu=False, CachePath=str(tmp_path))
        assert_same(model.predict(*inputs), ohai.Model(graph, 1).predict(*inputs))


def test_so_is_a_third_party_model(tmp_path):
    graph, inputs = one_node(*GRU)
    onnx.save(export_onnx(graph), tmp_path / "net.onnx")
    (tmp_path / "net.cfg").write_text(
        "[third_party_model]\ninput_dtypes=float32\ninput_shapes=5,2,3\n"
        "output_dtypes=float32\noutput_shapes=5,1,2,4"
    )
    wrapped = convert_third_party(tmp_path / "net.onnx", tmp_path / "net.cfg")
    for _ in range(2):
        model = build(wrapped, device="openvino-cpu", CachePath=str(tmp_path))
        assert_same(model.predict(*inputs), ohai.Model(graph, 1).predict(*inputs))


@pytest.fixture(params=[1.02, np.nan])
def faulty(request, monkeypatch):
    """The name of a device that scales its first output."""
    device = find_device("onnxruntime-cpu")
    compile_rightly = device.compile

    def compile_wrongly(graph, options):
        executable = compile_rightly(graph, options)
        run_rightly = executable.run

        def run(inputs, outputs):
            run_rightly(inputs, outputs)
            outputs[0] *= request.param

        executable.run = run
        return executable

    monkeypatch.setattr(device, "compile", compile_wrongly)
    return device.name


def test_a_device_that_computes_wrongly_leaves_the_model_to_the_cpu(faulty):
    model = build(device=faulty)
    assert "trial input" in on_cpu(model)["dense"]
    assert_computes_chain(model)


@pytest.mark.parametrize(
    "case", [(op("Log"), [STEPS]), (op("GatherNd"), [Weight(1, 3), np.int32([[0]] * 9)])]
)
def test_an_input_is_found_for_operators_that_take_only_some(faulty, case):
    graph, _ = one_node(*case)
    with pytest.raises(DeviceError, match="trial input"):
        build(graph, device=faulty, cpu=False)
