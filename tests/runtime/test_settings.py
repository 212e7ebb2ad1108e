"""Contexts, the CPUs that a process may use, and the names that `import ohai` gives."""

import os
import sys

import pytest
from helpers import c_models
from helpers.c_programs import run

import ohai
from ohai.errors import DeviceError, InputError
from ohai.runtime import cpu_quota

UNIFIED = "30 1 0:26 / {}/my\\040groups rw - cgroup2 cgroup2 rw"
CONTAINER = "31 1 0:27 /docker/app {}/my\\040groups rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
V1_PERIOD = {"cpu.cfs_period_us": "100000"}
QUOTAS = {
    "none": (UNIFIED, "0::/a", {"a/cpu.max": "max 100000"}, 16),
    "rounded up": (UNIFIED, "0::/a", {"a/cpu.max": "250000 100000"}, 3),
    "a sliver": (UNIFIED, "0::/", {"cpu.max": "1000 100000"}, 1),
    "a parent's": (UNIFIED, "0::/a/b", {"a/cpu.max": "2000 1000", "a/b/cpu.max": "5000 1000"}, 2),
    "a sibling's": (UNIFIED, "0::/a", {"b/cpu.max": "1000 1000"}, 16),
    "more than the CPUs": (UNIFIED, "0::/", {"cpu.max": "64000 1000"}, 16),
    "v1": (CONTAINER, "3:cpu,cpuacct:/docker/app", V1_PERIOD | {"cpu.cfs_quota_us": "200000"}, 2),
    "v1, none": (CONTAINER, "3:cpu:/docker/app", V1_PERIOD | {"cpu.cfs_quota_us": "-1"}, 16),
    "nothing mounted": ("", "0::/", {}, 16),
}


@pytest.mark.parametrize(("mount", "group", "files", "cpus"), QUOTAS.values(), ids=list(QUOTAS))
def test_threads_keep_to_the_cpu_quota(tmp_path, monkeypatch, mount, group, files, cpus):
    (tmp_path / "mountinfo").write_text(mount.format(tmp_path) + "\n")
    (tmp_path / "cgroup").write_text(f"5:cpuset:/other\n{group}\n")
    for name, text in files.items():
        path = tmp_path / "my groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    monkeypatch.setattr(cpu_quota, "PROCESS_FOLDER", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert ohai.Model(c_models.pair()).threads == min(cpus, 4)
    assert ohai.Model(c_models.pair(), threads=99).threads == cpus


def test_a_context_takes_a_devices_name():
    def built(device):
        return ohai.Model(c_models.dense(), context=ohai.Context(device=device, cpu=False))

    assert built("onnxruntime-cpu").device.name == "onnxruntime-cpu"
    assert ohai.Model(c_models.dense(), context=ohai.Context(device="cpu")).device is None
    with pytest.raises(DeviceError, match="absent"):
        built("absent")
    with pytest.raises(InputError, match="a name or DeviceOptions, not list"):
        built(["onnxruntime-cpu"])


def test_importing_ohai_is_enough_to_reach_its_modules():
    code = """if True:
        import ohai
        ohai.limits.tensor_bytes.value = 8 << 30
        ohai.serving.QueueFull, ohai.diagnostics.replay, ohai.devices.DeviceOptions
        print(ohai.limits.tensor_bytes.value, hasattr(ohai, "absent"), hasattr(ohai, "a.b"))
    """
    assert run(sys.executable, "-c", code).stdout == f"{8 << 30} False False\n"
