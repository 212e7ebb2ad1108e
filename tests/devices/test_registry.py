"""Listing devices, and plug-ins in packages of their own."""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.simulation import NAME, chain
from helpers.single_node import table

import ohai
from ohai.devices import DeviceType, find_device, list_devices
from ohai.errors import ConfigError
from ohai.format.writer import save_model

MANUAL = Path(__file__).parents[2] / "docs" / "devices.md"
LIST = "from ohai.devices import list_devices; print(*(d.name for d in list_devices()))"
BUILT_IN = "onnxruntime-cpu openvino-cpu"


def install(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    metadata = folder / f"{name}-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[ohai.devices]\n{name} = {name}:devices\n")


def python(folder, script):
    """Runs a script in a process that finds the packages in `folder`."""
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "OHAI_SIM_DEVICE": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def manual_plugin():
    return re.search(r"```python\n(# acme_device.py.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def test_the_manuals_plugin_computes_and_broken_ones_are_skipped(tmp_path):
    install(tmp_path, "acme_device", manual_plugin())
    broken = {
        "a_crash": "raise OSError('libnpu.so is missing\\nreinstall')",
        "b_exit": "import sys\ndef devices(): sys.exit(3)",
        "c_junk": "def devices(): return ['npu']",
        "d_long": "from acme_device import *\nclass L(Acme): name = 'x' * 128\n"
        "def devices(): return [L()]",
        "e_twin": "from acme_device import devices",
    }
    for name, source in broken.items():
        install(tmp_path, name, source)
    save_model(chain(), tmp_path / "chain.ms")
    script = f"""if True:
        {LIST}
        import numpy as np, ohai
        model, x = ohai.Model("chain.ms", device="acme"), np.ones((2, 4))
        print(*(place.device for place in model.placement))
        print(np.allclose(model.predict(x), ohai.Model("chain.ms").predict(x)))
    """
    done = python(tmp_path, script)
    listed, placed, is_right = done.stdout.splitlines()
    assert (listed.split()[0], placed, is_right) == ("acme", "CPU acme CPU acme CPU", "True")
    reasons = ["libnpu.so is missing reinstall", "SystemExit", "not a Device", "127", "second"]
    for reason, line in zip(reasons, done.stderr.splitlines(), strict=True):
        assert reason in line


def test_listing_loads_no_numpy_and_a_cpu_build_no_devices(tmp_path):
    save_model(chain(), tmp_path / "chain.ms")
    loaded = "import sys; print([name for name in {} if name in sys.modules])"
    # Only a machine with such hardware needs to ask OpenVINO about it.
    hide_hardware = "import ohai.devices.backends.openvino as o; o._HARDWARE = ()"
    slow = loaded.format(("numpy", "onnx", "onnxruntime", "openvino"))
    assert python(tmp_path, f"{hide_hardware}; {LIST}; {slow}").stdout == f"{BUILT_IN}\n[]\n"
    devices = loaded.format(("ohai.devices", "importlib.metadata"))
    assert python(tmp_path, f"import ohai; ohai.Model('chain.ms'); {devices}").stdout == "[]\n"


def test_without_its_library_a_back_end_is_absent(tmp_path):
    hidden = "import sys; sys.modules.update(onnxruntime=None, openvino=None)"
    done = python(tmp_path, f"{hidden}; {LIST}")
    assert (done.stdout, done.stderr) == ("\n", "")


def test_openvinos_reporting_tool_is_never_imported(tmp_path):
    save_model(chain(), tmp_path / "chain.ms")
    script = """if True:
        import sys, ohai
        assert ohai.Model("chain.ms", device="openvino-cpu").device
        print([name for name in sys.modules if "telemetry" in name or ".ovc" in name])
    """
    assert python(tmp_path, script).stdout == "[]\n"


def test_ids_are_hashes_of_names_and_npus_come_first(simulate):
    device = simulate(type="GPU")
    assert list_devices()[0] is find_device(0) is find_device(device.id) is device
    assert device.id == int.from_bytes(hashlib.sha256(NAME.encode()).digest()[:8], "little")
    assert (device.type, device.description[:9]) == (DeviceType.GPU, "Simulated")
    assert find_device("onnxruntime-cpu").type == find_device("openvino-cpu").type == 0
    assert find_device("NPU_") is None


def test_the_simulated_device_is_listed_only_on_request(monkeypatch, tmp_path):
    monkeypatch.delenv("OHAI_SIM_DEVICE", raising=False)
    assert find_device("simulated") is None
    (tmp_path / "é.ini").write_bytes(b"\xef\xbb\xbf[Device]\r\n Type = Gpu \r\n")
    monkeypatch.setenv("OHAI_SIM_DEVICE", str(tmp_path / "é.ini"))
    assert find_device("simulated").type == DeviceType.GPU


BAD_SETTINGS = {
    "key": ({"opertors": "Abs"}, "has no key 'opertors'"),
    "operator": ({"operators": "Conv2D"}, "no operator 'Conv2D'"),
    "type": ({"type": "npu"}, "type must be one of others, cpu, gpu, accelerator, not 'npu'"),
    "count": ({"fail_after": "-1"}, "whole number"),
}


@table(("settings", "message"), BAD_SETTINGS)
def test_a_bad_configuration_is_reported(simulate, settings, message):
    with pytest.raises(ConfigError, match=f"OHAI_SIM_DEVICE.*{message}"):
        simulate(**settings)


def test_without_the_requested_device_nothing_is_built(monkeypatch, tmp_path):
    monkeypatch.setenv("OHAI_SIM_DEVICE", str(tmp_path / "mistyped.ini"))
    with pytest.raises(ConfigError, match=r"OHAI_SIM_DEVICE: cannot read .*mistyped"):
        ohai.Model(chain())
