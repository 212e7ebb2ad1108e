"""examples/c/devices.c, as its header says to run it."""

import re

from helpers.c_programs import ROOT, compile_c, run

FILES = [ROOT / "examples" / "digits" / name for name in ("digits.ms", "test.bin")]


def test_it_lists_the_devices_and_reads_a_digit_on_each(tmp_path):
    program = compile_c(ROOT / "examples" / "c" / "devices.c", tmp_path)
    (tmp_path / "npu.ini").write_text("[device]\nname = NPU_test\n")
    env = {"OHAI_SIM_DEVICE": str(tmp_path / "npu.ini"), "OHAI_LOG": "info"}
    for device, arguments in (("NPU_test", []), ("onnxruntime-cpu", ["onnxruntime-cpu"])):
        done = run(program, *FILES, *arguments, env=env)
        assert re.search(r"NPU_test +accelerator +id \d+", done.stdout)
        assert re.search(r"read a (\d); the label says \1\n", done.stdout)
        assert f"{device}: compiled" in done.stderr
    assert "no such device" in run(program, *FILES, "missing", env=env, status=1).stderr
