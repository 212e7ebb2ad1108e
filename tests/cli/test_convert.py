from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pytest
from helpers.command_line import ohai, refusal, write_classifier
from helpers.single_node import normal
from PIL import Image

from ohai import Model
from ohai.converter.onnx import reading
from ohai.train import Trainer

LITE = ["convert", "--fmk=ONNX", "--modelFile=net.onnx", "--outputFile=out"]
FULL = """[common_quant_param]
quant_type=FULL_QUANT
[data_preprocess_param]
calibrate_path=image:samples
"""


def assert_close(path, expected, error):
    (scores,) = Model(path).predict(np.load("x.npy"))
    np.testing.assert_allclose(scores, expected, atol=error * np.abs(expected).max())


def encodings(path):
    return [entry["name"] for entry in ohai("inspect", path, "--json").json["encodings"]]


@pytest.fixture
def samples(folder):
    (folder / "samples").mkdir()
    for seed in range(8):
        normal(1, 8, 8, 3, seed=seed).tofile(f"samples/{seed}.bin")


@pytest.mark.parametrize(
    ("options", "encoding", "error"),
    [
        (["--verify"], "float32", 1e-5),
        (["--fp16"], "float16", 1e-2),
        (["--quantize", "weights", "--bits", 6], "6-bit, per channel", 0.1),
        (["--quantize", "weights", "--per-tensor"], "int8, per tensor", 0.05),
        (["--quantize", "dynamic"], "int8, per channel", 0.05),
        (["--calibration", "samples"], "int8, per channel", 0.1),
    ],
)
def test_each_form_computes_the_source(net, samples, options, encoding, error):
    ohai("convert", "net.onnx", "-o", "out.ms", *options)
    assert encoding in encodings("out.ms")
    assert_close("out.ms", net, error)


def test_shapes_layouts_and_samples():
    write_classifier("open.onnx", batch="N")
    np.savez("sample.npz", image=normal(2, 3, 8, 8))
    done = ohai(
        "convert",
        "open.onnx",
        "--shape",
        "2,3,8,8",
        "--input-format",
        "nchw",
        "--verify-on",
        "sample.npz",
    )
    assert Model("open.ms").inputs[0].shape == (2, 3, 8, 8)
    assert "output scores: within" in done.out


def test_back_to_onnx(net):
    ohai("convert", "net.ms", "-o", "back.onnx")
    (scores,) = onnxruntime.InferenceSession("back.onnx").run(None, {"image": np.load("x.npy")})
    np.testing.assert_allclose(scores, net, atol=1e-5)


def test_trainable(net):
    ohai(
        "convert",
        "net.onnx",
        "-o",
        "t.ms",
        "--trainable",
        "--batch-size",
        4,
        "--learning-rate",
        0.25,
    )
    trainer = Trainer("t.ms")
    assert (trainer.learning_rate, trainer.inputs[1].shape) == (0.25, (4,))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["net.onnx", "--bits", 4], 2, "--bits is only for --quantize weights"),
        (["net.onnx", "--loss", "mse"], 2, "--loss is only for --trainable"),
        (["net.onnx", "--quantize", "full"], 2, "needs --calibration"),
        (["net.ms", "--fp16"], 2, "--fp16 is only for a conversion to .ms"),
        (["net.onnx", "--calibration", "absent"], 1, "calibration folder 'absent'"),
        (["net.pb"], 1, "TensorFlow"),
        (["net.ms"], 1, "'net.onnx' exists"),
    ],
)
def test_a_refusal_leaves_the_old_files(net, arguments, status, words):
    before = [Path(name).read_bytes() for name in ("net.ms", "net.onnx")]
    assert words in refusal("convert", *arguments, status=status)
    assert before == [Path(name).read_bytes() for name in ("net.ms", "net.onnx")]


def test_upstream_flags(net):
    done = ohai(
        *LITE, "--fp16=on", "--encryption=false", "--configFile=", "--inputShape=image:1,3,8,8"
    )
    assert done.out == "CONVERT RESULT SUCCESS:0\n"
    assert "float16" in encodings("out.ms")


@pytest.mark.parametrize(
    "flag",
    ["--weightFile=w", "--saveType=MINDIR", "--encryption=true", "--nonsense=1", "--fmk=ONNX"],
)
def test_a_flag_that_is_not_served_is_named(net, flag):
    done = ohai(*LITE, flag, status=255)
    assert done.out.startswith("Flags Init failed. Ret:") and flag.partition("=")[0] in done.err
    assert not Path("out.ms").exists()


def test_a_source_is_parsed_once_whatever_is_asked(net, samples, monkeypatch):
    parse = mock.Mock(wraps=reading.parse)
    monkeypatch.setattr(reading, "parse", parse)
    options = ["--shape", "image:1,3,8,8", "--verify", "--calibration", "samples"]
    ohai("convert", "net.onnx", "-o", "out.ms", *options)
    assert parse.call_count == 1


def test_a_framework_that_is_not_served_is_named():
    done = ohai("convert", "--fmk=CAFFE", "--modelFile=a", "--outputFile=b", status=255)
    assert "--fmk=CAFFE" in done.err and "Convert failed. Ret:" in done.err


def test_a_config_file_reads_the_same_however_it_was_saved(net, samples):
    clean = FULL + "input_type=BIN\ncalibrate_size=6\n"
    messy = "\ufeff" + clean.replace("=", " = ").replace("\n", " \r\n").replace(":", " : ").lower()
    files = []
    commented = clean.replace("BIN", '"BIN"  ; raw').replace("=6", "=6 # of 8")
    for text in clean, messy, commented:
        Path("q.cfg").write_bytes(text.encode())
        ohai(*LITE, "--configFile=q.cfg")
        files.append(Path("out.ms").read_bytes())
    assert files[0] == files[1] == files[2]
    assert_close("out.ms", net, 0.1)


def test_calibration_on_images_sets_the_input_range(net, folder):
    (folder / "samples").mkdir()
    Image.new("RGB", (20, 12), (200, 50, 0)).save("samples/a.png")
    Path("q.cfg").write_text(
        FULL
        + "input_type=IMAGE\nimage_to_format=RGB\nnormalize_mean=[0, 0, 55]\nnormalize_std=[10]\n"
        "resize_width=10\nresize_height=10\ncenter_crop_width=8\ncenter_crop_height=8\n"
    )
    ohai(*LITE, "--configFile=q.cfg", "--inputDataType=INT8", "--outputDataType=INT8")
    (image,) = ohai("inspect", "out.ms", "--json").json["inputs"]
    assert image["dtype"] == "int8"
    assert image["quantization"]["scale"] == pytest.approx((20 + 5.5) / 255, rel=0.01)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[registry]\ndisable_fusion=maybe", "disable_fusion must be one of on, off"),
        ("[common_quant_param]\nquant_type=WEIGHT_QUANT\nbitnum=4", "no key 'bitnum'"),
        ("[micro_param]\nenable_micro=true", "[micro_param]"),
        ("[registry]\nplugin_path=a.so", "plugin_path"),
        ("quant_type=WEIGHT_QUANT", "no [section]"),
    ],
)
def test_a_setting_that_is_not_served_is_named(net, text, words):
    Path("q.cfg").write_text(text)
    assert words in refusal(*LITE, "--configFile=q.cfg", status=255)


def test_a_third_party_model_runs_on_a_device(net):
    Path("t.cfg").write_text(
        "[third_party_model]\ninput_names=image\ninput_dtypes=float32\ninput_shapes=1,3,8,8\n"
        "input_formats=NCHW\noutput_names=scores\noutput_dtypes=float32\noutput_shapes=1,5\n"
    )
    ohai(
        "convert",
        "--fmk=THIRDPARTY",
        "--modelFile=net.onnx",
        "--configFile=t.cfg",
        "--outputFile=t",
    )
    ohai("run", "t.ms", "x.npy", "--layout", "NHWC", "--device", "onnxruntime-cpu", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), net, atol=1e-5)
    assert "third-party" in ohai("inspect", "t.ms").out
