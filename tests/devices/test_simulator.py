"""A simulated phone: several devices, the preset, and failures on wrapped models."""

import numpy as np
import pytest
from helpers.simulation import X, assert_computes_chain, build, chain

from ohai.converter.third_party import convert_third_party
from ohai.devices import DeviceLostError, list_devices
from ohai.errors import ConfigError, DeviceError
from ohai.format.writer import write_model

NPU = "NPU_ohos.boot.hardware.kirin9020_v2_0"
KIRIN = "[simulator]\npreset = kirin\n"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "phone.ini").write_text(text)
        monkeypatch.setenv("OHAI_SIM_DEVICE", str(tmp_path / "phone.ini"))

    return write


@pytest.fixture
def wrap(tmp_path):
    def convert(blob):
        (tmp_path / "net.om").write_bytes(blob)
        (tmp_path / "net.cfg").write_text(
            "[third_party_model]\ninput_dtypes=float32\ninput_shapes=2,4\n"
            "output_dtypes=float32\noutput_shapes=2,3"
        )
        convert_third_party(tmp_path / "net.om", tmp_path / "net.cfg", tmp_path / "net.ms")
        return tmp_path / "net.ms"

    return convert


def names():
    return [device.name for device in list_devices()]


def test_one_file_gives_several_devices(configure):
    configure("[device]\nname = dsp\n[Device b]\nname = NPU_b\nfail = compile")
    assert names()[:2] == ["NPU_b", "dsp"] and "onnxruntime-cpu" in names()
    assert build(device="dsp").device.name == "dsp"
    assert build(device="NPU_b").device is None


def test_a_phone_without_an_npu(configure):
    configure("[simulator]\nhide_installed = true")
    assert names() == []
    assert_computes_chain(build(device=0))


def test_the_kirin_preset(monkeypatch, wrap):
    monkeypatch.setenv("OHAI_SIM_DEVICE", "kirin")
    assert names() == [NPU, "HIAI_F"]
    assert_computes_chain(build(device=0, cpu=False))
    assert_computes_chain(build(wrap(write_model(chain())), device="HIAI_F"))
    with pytest.raises(DeviceError, match="only third-party models"):
        build(device="HIAI_F")


def test_a_file_adds_to_the_preset(configure):
    configure(KIRIN + "hide_installed = false\n[device npu]\nexcept_operators = Neg")
    assert names()[:2] == [NPU, "HIAI_F"] and "onnxruntime-cpu" in names()
    with pytest.raises(DeviceError, match="takes only whole models, and node 'neg'"):
        build(device=NPU)


@pytest.mark.parametrize("step", ["query", "compile", "quantize", "run", "lost"])
@pytest.mark.parametrize("is_vendors", [False, True], ids=["ms", "om"])
def test_each_failure_reaches_a_wrapped_model(configure, wrap, step, is_vendors):
    configure(KIRIN + f"[device hiai]\nvendor_models = zeros\nfail = {step}\nfail_after = 1")
    path = wrap(b"IMOD...." if is_vendors else write_model(chain()))

    def use():
        return build(path, device="HIAI_F", QuantBuffer=b"settings").predict(X)[0]

    np.testing.assert_allclose(use().sum(-1), [0, 0] if is_vendors else [1, 1], rtol=1e-6)
    with pytest.raises(DeviceLostError if step == "lost" else DeviceError, match="configuration"):
        use()


def test_a_vendors_model_gives_no_made_up_result_unasked(configure, wrap):
    configure(KIRIN)
    with pytest.raises(DeviceError, match="vendor_models = zeros"):
        build(wrap(b"IMOD...."), device="HIAI_F")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[simulator]\npreset = pixel", "preset must be one of kirin"),
        ("[simulator]\nhide = true", "has no key 'hide'"),
        ("[simulator]\nhide_installed = maybe", "hide_installed must be one of false, true"),
        ("[device a]\n[device b]", "two devices have the name 'simulated'"),
    ],
)
def test_a_faulty_file_is_refused(configure, text, message):
    configure(text)
    with pytest.raises(ConfigError, match=message):
        list_devices()
