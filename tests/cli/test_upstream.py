"""Command lines and configuration files as MindSpore Lite's guides write them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers.command_line import ohai, refusal
from helpers.onnx_sources import primitives, reference, source, to_nhwc
from helpers.single_node import normal
from helpers.tflite_sources import Net, options

from ohai import Model
from ohai.analysis import check

LITE = ["convert", "--fmk=ONNX", "--modelFile=net.onnx", "--outputFile=out"]
LAYERS = source(
    """(float[1,3,6,6] x) => (float[1,5] y) {
        padded = Pad(x, pads)
        a = Conv(padded, w)
        b = Mul(a, scale)
        c = Clip(b, zero, six)
        d = Flatten(c)
        e = MatMul(d, head)
        y = Relu(e)
    }""",
    pads=np.int64([0, 0, 1, 1] * 2),
    w=normal(4, 3, 3, 3),
    scale=normal(4, 1, 1),
    zero=np.float32(0),
    six=np.float32(6),
    head=normal(144, 5),
)


def converted(model, *flags, config=""):
    onnx.save(model, "net.onnx")
    Path("net.cfg").write_text(config)
    ohai(*LITE, *flags, f"--configFile={config and 'net.cfg'}")
    return Model("out.ms")


def computing(model):
    return [name for name in primitives(model.graph) if name not in ("Reshape", "Transpose")]


@pytest.mark.parametrize(
    ("flag", "setting", "kept"),
    [
        ("general", "disable_fusion=off", []),
        ("general", "fusion_blacklists=clip_convert_activation_pass", ["Clip"]),
        ("general", "fusion_blacklists=ConvActivationFusion", ["Activation"]),
        (
            "general",
            "fusion_blacklists=MatMulActivationFusion,ConvPadFusion",
            ["Activation", "PadFusion"],
        ),
        ("general", "fusion_blacklists=ConvScaleFusion", ["MulFusion"]),
        ("general", "disable_fusion=on", ["Activation", "Activation", "MulFusion", "PadFusion"]),
        ("none", "disable_fusion=off", ["Activation", "Activation", "MulFusion", "PadFusion"]),
    ],
)
def test_fusions_that_are_switched_off(flag, setting, kept):
    model = converted(LAYERS, f"--optimize={flag}", config=f"[registry]\n{setting}")
    found = sorted(name for name in computing(model) if name != "Flatten")
    assert found == sorted(["Conv2DFusion", "MatMulFusion", *kept])
    assert not check("out.ms")
    x = normal(1, 3, 6, 6)
    (expected,) = reference(LAYERS).run(None, {"x": x})
    np.testing.assert_allclose(model.predict(to_nhwc(x))[0], expected, rtol=1e-4, atol=1e-4)


def test_an_unknown_fusion_gets_a_warning(net):
    Path("net.cfg").write_text("[registry]\nfusion_blacklists=ConvActivationFusoin")
    assert "no fusion 'ConvActivationFusoin'" in ohai(*LITE, "--configFile=net.cfg").err


def test_a_shape_overrides_the_sources(net):
    ohai(*LITE, "--inputShape=image: 2,3,12,6;", "--infer=true")
    model, x = Model("out.ms"), normal(2, 3, 12, 6)
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((2, 12, 6, 3), (2, 5))
    (expected,) = reference(onnx.load("net.onnx")).run(None, {"image": x})
    np.testing.assert_allclose(model.predict(to_nhwc(x))[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("1,6,6,3", "does not fit the source's [1,3,6,6]"),
        ("1,3,7,7", "MatMul"),
        ("1,4,6,6", "Conv"),
    ],
)
def test_a_shape_that_the_source_cannot_take(shape, words):
    onnx.save(LAYERS, "net.onnx")
    assert words in ohai(*LITE, f"--inputShape=x:{shape}", status=255).err
    assert not Path("out.ms").exists()


def real_result(model, x):
    """Whatever the types of the model's ends."""
    (given,), (result,) = model.graph.inputs, model.graph.outputs
    if grid := given.quantization:
        bounds = np.iinfo(given.type.dtype)
        x = np.clip(np.rint(x / grid.scale) + grid.zero_point, bounds.min, bounds.max)
    (y,) = model.predict(x.astype(given.type.dtype))
    return result.quantization.dequantize(y) if result.quantization else y


def described(ends):
    return [(end.name, end.dtype.name) for end in ends]


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        (["--inputDataType=UINT8"], ("uint8", "float32")),
        (["--outputDataType=INT8"], ("float32", "int8")),
        (["--inputDataType=FLOAT32", "--outputDataType=UINT8"], ("float32", "uint8")),
        (["--inputDataType=INT8", "--outputDataType=UINT8"], ("int8", "uint8")),
    ],
)
def test_each_end_of_a_calibrated_model_takes_its_own_type(net, folder, flags, types):
    (folder / "samples").mkdir()
    for seed in range(4):
        normal(1, 8, 8, 3, seed=seed).tofile(f"samples/{seed}.bin")
    Path("q.cfg").write_text(
        "[common_quant_param]\nquant_type=FULL_QUANT\n"
        "[data_preprocess_param]\ncalibrate_path=image:samples\ninput_type=BIN"
    )
    assert "can become" not in ohai(*LITE, "--configFile=q.cfg", *flags).err
    model = Model("out.ms")
    assert described(model.inputs + model.outputs) == [("image", types[0]), ("scores", types[1])]
    np.testing.assert_allclose(real_result(model, np.load("x.npy")), net, atol=0.1 * abs(net).max())


@pytest.mark.parametrize("wanted", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("stored", ["int8", "uint8"])
def test_the_ends_of_a_quantised_source(stored, wanted):
    net, grid = Net(), (0.05, 100 if stored == "uint8" else -9)
    x = net.input((2, 4), stored, grid, "x")
    net.returning(net.add("ADD", [x, x], options("Add"), stored, grid))
    Path("net.tflite").write_bytes(net.to_bytes())
    flags = "convert", "--fmk=TFLITE", "--modelFile=net.tflite"
    ohai(*flags, "--outputFile=plain")
    ohai(*flags, "--outputFile=out", f"--inputDataType={wanted}", f"--outputDataType={wanted}")

    plain, model = Model("plain.ms"), Model("out.ms")
    names = [end.name for end in plain.inputs + plain.outputs]
    assert described(model.inputs + model.outputs) == [(name, wanted) for name in names]
    assert len(model.graph.nodes) == (1 if wanted == "int8" else 3)
    x = normal(2, 4) / 2
    np.testing.assert_allclose(real_result(model, x), 0.1 * np.rint(x / 0.05), atol=1e-6)


def test_a_float_model_keeps_its_types(net):
    assert not ohai(*LITE, "--inputDataType=FLOAT32").err
    assert "no output can become int8" in ohai(*LITE, "--outputDataType=INT8").err
    assert Model("out.ms").outputs[0].dtype == np.float32


def test_int64_ends_become_int32():
    hashing = source(
        "(int64[3] x) => (int64[3] y) { d = Sub(x, far) p = Mul(d, d) y = Div(p, scale) }",
        far=np.int64(2**31 + 5),
        scale=np.int64(2**40),
    )
    wide = converted(hashing)
    assert described(wide.inputs + wide.outputs) == [("x", "int64"), ("y", "int64")]
    model = converted(hashing, "--inputDataType=INT32", "--outputDataType=INT32")
    assert described(model.inputs + model.outputs) == [("x", "int32"), ("y", "int32")]
    x = np.int64([1, 2**30, -9])
    assert model.predict(x)[0].tolist() == ((x - 2**31 - 5) ** 2 // 2**40).tolist()


def test_mixed_bits_meet_the_error_that_is_asked_for():
    weights = {"smooth": np.sin(9 * normal(64, 96)), "spiky": normal(64, 96) ** 3}
    two = source(
        "(float[64,64] x) => (float[64,96] a, float[64,96] b) "
        "{ a = MatMul(x, smooth) b = MatMul(x, spiky) }",
        **weights,
    )
    widths = []
    for error in 0.1, 0.02:
        model = converted(
            two,
            config="[common_quant_param]\nquant_type=WEIGHT_QUANT\nbit_num=0\n"
            "min_quant_weight_size=5000\nmin_quant_weight_channel=5\n"
            f"[mixed_bit_weight_quant_param]\ninit_scale={error}\nauto_tune=false\nuse_cv_data=false",
        )
        for held, exact in zip(model.predict(np.eye(64)), weights.values(), strict=True):
            errors = np.linalg.norm(held - exact, axis=0) / np.linalg.norm(exact, axis=0)
            assert error / 2.5 < errors.mean() <= error
        widths.append([v.quantization.bits for v in model.graph.values() if v.quantization])
    assert widths[0][0] < widths[1][0] < widths[1][1]


@pytest.mark.parametrize("error", ["0", "1", "0.1,0.2"])
def test_an_impossible_error_is_refused(net, error):
    Path("q.cfg").write_text(
        "[common_quant_param]\nquant_type=WEIGHT_QUANT\nbit_num=0\n"
        f"[mixed_bit_weight_quant_param]\ninit_scale={error}"
    )
    assert "between 0 and 1" in refusal(*LITE, "--configFile=q.cfg", status=255)


def test_benchmark_hands_on_cores_and_performance_mode(net, monkeypatch):
    Path("sim.ini").write_text("[device]\nname = NPU_sim\n")
    monkeypatch.setenv("OHAI_SIM_DEVICE", "sim.ini")
    contexts, core = [], min(os.sched_getaffinity(0))

    def recording(path, context, **options):
        contexts.append(context)
        return Model(path, context=context, **options)

    monkeypatch.setattr("ohai.Model", recording)
    flags = f"--cpuCoreList={core}", "--provider=litert", "--nnrtPerformanceMode=3"
    ohai("benchmark", "--modelFile=net.ms", "--device=NNRT", *flags)
    assert [(c.cores, c.device.performance_mode) for c in contexts] == [((core,), 3)]


def test_auto_is_the_cpu_where_there_is_no_device(net, monkeypatch):
    monkeypatch.setattr("ohai.devices.find_device", lambda wanted: None)
    assert "Device = CPU" in ohai("benchmark", "net.ms", "--device=Auto").out
