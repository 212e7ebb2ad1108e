"""Each report of OHAI_STRICT, from the C call that earns it."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers.c_programs import ROOT, compile_c, run

from ohai.capi.misuse import RULES
from ohai.cli import config

SOURCE = Path(__file__).parent / "misuse.c"
DIGITS = ROOT / "examples" / "digits"

# By case: the function that is named, and a part of its report.
REPORTS = {
    "int64_into_int32": ("ModelPredict", "'index' is int32[1,1], or 4 bytes, and at least 4 more"),
    "write_past_a_created_tensor": ("TensorDestroy", "'mine' is float32[100000], or 400000 bytes"),
    "input_never_written": ("ModelPredict", "tensor 'b' was never written"),
    "input_partly_written": ("ModelPredict", "12 bytes of tensor 'features' were never written"),
    "training_input_never_written": ("RunStep", "was never written"),
    "train_mode_set_within_a_virtual_batch": ("ModelSetTrainMode", "update may never come"),
    "request_never_written": ("ManagerRun", "tensor 'mine' was never written"),
    "buffer_outgrown": ("TensorSetShape", "tensor 'mine' outgrew its buffer"),
    "set_data_is_freed": ("TensorDestroy", "OH_AI_TensorSetData gave to tensor 'mine'"),
    "set_data_is_freed_with_the_model": ("ModelDestroy", "OH_AI_TensorSetData gave to tensor 'a'"),
    "own_buffer_put_back": ("TensorSetData", "tensor 'mine' is given back its own buffer"),
    "data_kept_through_a_resize": ("ModelPredict", "has freed the data of tensor 'b'"),
    "allocator_outlived": ("TensorSetAllocator", "get it again for tensor 'mine'"),
    "dead_handle": ("ModelPredict", "was destroyed, or never created"),
    "destroyed_twice": ("ContextDestroy", "was destroyed, or never created"),
    "destroyed_as_another_kind": ("ContextDestroy", "is that of a model"),
    "device_info_of_a_context_destroyed": ("DeviceInfoDestroy", "a context holds this device"),
    "device_info_added_twice": ("ContextAddDeviceInfo", "already holds this device info"),
    "device_info_in_two_contexts": ("ContextAddDeviceInfo", "another context holds"),
    "context_of_a_failed_build": ("ModelBuildFromFile", "the model whose build failed"),
    "models_tensor_destroyed": ("TensorDestroy", "tensor 'a' belongs to a model"),
    "tensor_stored_in_a_models_array": ("ModelDestroy", "stored in the place of tensor 'b'"),
    "array_entry_cleared": ("ModelGetInputs", "live tensor in the place of tensor 'a'"),
    "training_configuration_destroyed": ("TrainCfgDestroy", "on a phone would own it"),
    "training_configuration_used_twice": ("TrainModelBuildFromFile", "both would own it"),
    "callbacks_tensor_read": ("TensorGetName", "tensor 'a' was passed to a callback"),
    "destroyed_while_running": ("ModelDestroy", "a call on the model is under way"),
    "two_threads_on_one_model": ("ModelPredict", "another thread is using the model"),
    "outputs_uninitialised": ("ModelPredict", "*outputs is uninitialised"),
    "outputs_uninitialised_with_the_right_count": ("ModelPredict", "*outputs is neither empty"),
    "output_destroyed": ("ModelPredict", "output 0 is a tensor that was destroyed [dead-handle]"),
    "outputs_null": ("ModelPredict", "the place for the outputs is NULL"),
    "output_without_a_size": ("ModelPredict", "tensor 'mine' has no size"),
    "inputs_unreadable": ("ModelPredict", "the list of inputs is NULL or cannot be read"),
    "plain_run_after_a_configured_one": ("ModelPredict", "would still use the text"),
    "resize_to_no_dimensions": ("ModelResize", "a shape with no dimensions"),
    "resize_to_too_many_dimensions": ("ModelResize", "shape 0 has 33 dimensions"),
    "resize_of_null": ("ModelResize", "input 0 is NULL"),
    "nine_dimensions": ("TensorCreate", "over 8 dimensions"),
    "shape_without_a_rank": ("TensorGetShape", "the rank of tensor 'mine' is NULL"),
    "count_of_a_failed_getter": ("TensorGetShape", "leave the count uninitialised"),
    "padded_format": ("TensorSetFormat", "NC4HW4 would change the size of tensor 'mine'"),
    "models_format_changed": ("TensorSetFormat", "another format for tensor 'pixel'"),
    "past_the_device_list": ("GetElementOfNNRTDeviceDescs", "past the end of the device list"),
    "device_list_read_after_its_end": ("GetNameFromNNRTDeviceDesc", "a device list that is gone"),
    "device_list_destroyed_twice": ("DestroyAllNNRTDeviceDescs", "not the start of a live"),
    "cache_shared": ("ModelBuildFromFile", "the ModelName 'net' and the CacheVersion 2"),
    "rate_of_no_model": ("ModelGetLearningRate", "an error code as the rate"),
    "export_without_a_path": ("ExportModel", "the path is NULL"),
    "export_without_names": ("ExportModel", "the list of 2 names is NULL"),
    "export_without_a_place": ("ExportModelBuffer", "the place for the data"),
}


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    path = tmp_path_factory.mktemp("device") / "device.ini"
    path.write_text("[device]\nname = NPU_sim\n")
    return {"OHAI_SIM_DEVICE": str(path)}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_c(SOURCE, tmp_path_factory.mktemp("misuse"))


def strict_lines(program, models, environment):
    """By case. The log is a file, so that one case can wait for a report."""
    log = program.with_suffix(".log")
    with open(log, "wb") as stderr, tempfile.TemporaryDirectory(dir=program.parent) as cache:
        environment = environment | {"CACHE": cache}
        done = subprocess.run(
            [program, "all"], cwd=models, env=environment, stderr=stderr, timeout=240
        )
    text = log.read_text()
    assert done.returncode == 0 and "internal error" not in text, text
    parts = (part.splitlines() for part in re.split("^case ", text, flags=re.MULTILINE)[1:])
    return {name: [line for line in lines if "strict" in line] for name, *lines in parts}


@pytest.fixture(scope="module", params=["1", "error"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def reported(mode, program, models, device):
    return strict_lines(program, models, {"OHAI_STRICT": mode, **device})


def rules_in(reported):
    return {line.rpartition("[")[2].rstrip("]") for lines in reported.values() for line in lines}


@pytest.mark.parametrize("case", REPORTS)
def test_each_misuse_is_reported_once(reported, mode, case):
    function, text = REPORTS[case]
    if mode == "error" and case.startswith("outputs_uninitialised"):
        assert reported[case] == []
        return
    line, *others = reported[case]
    assert len(others) == (case == "output_destroyed" and mode == "1")  # It is overwritten, too.
    assert re.match(rf"ohai: (warning: )?OH_?AI_{function}: strict: ", line) and text in line


def test_each_rule_is_tried_and_documented(reported):
    assert rules_in(reported) | {"uninitialised-outputs"} == set(RULES)
    manual = (ROOT / "docs" / "debugging.md").read_text().partition("| Rule |")[2]
    assert tuple(re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE)) == RULES


def test_ignored_rules_neither_report_nor_fail(program, models, device):
    kept = {"threads", "format", "null-argument"}
    ignored = ", ".join(sorted(set(RULES) - kept))
    environment = {"OHAI_STRICT": "error", "OHAI_STRICT_IGNORE": f"{ignored},colour", **device}
    assert rules_in(strict_lines(program, models, environment)) == kept
    assert "has no rule 'colour'" in program.with_suffix(".log").read_text()


def test_correct_use_is_not_reported(reported):
    assert reported.keys() - REPORTS.keys() == {"correct_use"}
    assert reported["correct_use"] == []


@pytest.mark.parametrize(
    ("example", "arguments"),
    [
        ("classify", [DIGITS / "digits.ms", DIGITS / "test.bin"]),
        ("devices", [DIGITS / "digits.ms", DIGITS / "test.bin"]),
        ("serve", [DIGITS / "digits.ms", DIGITS / "test.bin"]),
        ("train", [DIGITS, "tuned.ms"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_examples_run_clean(example, arguments, device, tmp_path):
    program = compile_c(ROOT / "examples" / "c" / f"{example}.c", tmp_path)
    done = run(program, *arguments, cwd=tmp_path, env={"OHAI_STRICT": "error", **device})
    assert done.stderr == ""


def test_the_ctypes_example_runs_clean():
    script = ROOT / "examples" / "python" / "ctypes_classify.py"
    arguments = [config.LIBRARY, DIGITS / "digits.ms", DIGITS / "test.bin"]
    assert run(sys.executable, script, *arguments, env={"OHAI_STRICT": "error"}).stderr == ""
