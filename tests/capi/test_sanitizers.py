"""Programs that are built with AddressSanitizer hear of their own leaks, and of no others."""

import re
import subprocess

import pytest
from helpers.c_programs import CC, ROOT, compile_c, run

from ohai.cli import config

DIGITS = [ROOT / "examples" / "digits" / name for name in ("digits.ms", "test.bin")]

LEAKY = """
#include "check.h"

static void *volatile lost;

static bool leak(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  (void)inputs, (void)outputs, (void)node;
  lost = malloc(1001);
  return true;
}

static void *work(void *unused) {
  Model model = build("dense.ms");
  OK(OH_AI_TensorSetUserData(input(model, 0), calloc(4, sizeof(float)), 4 * sizeof(float)));
  OK(OH_AI_ModelPredict(model, OH_AI_ModelGetInputs(model), &(Tensors){0, NULL}, leak, NULL));
  OH_AI_ModelDestroy(&model);

  Device device = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU);
  OH_AI_DeviceInfoSetProvider(device, "vendor");
  CHECK(same(OH_AI_DeviceInfoGetProvider(device), "vendor")); /* The caller's to free. */
  OH_AI_DeviceInfoDestroy(&device);
  return lost = unused;
}

/* On a thread, so that no pointer stays behind on a stack. */
CASE(leaks) { on_threads(1, 0, work, NULL); }
"""


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "probe"
    command = [*CC, "-fsanitize=address", "-xc", "-", "-o", program]
    built = subprocess.run(command, input=b"int main(void) { return 0; }", capture_output=True)
    if built.returncode or subprocess.run([program], capture_output=True).returncode:
        pytest.skip("AddressSanitizer does not work here")
    return ["-fsanitize=address", f"-I{ROOT}/tests/capi/programs", *config.LIBS]


@pytest.mark.parametrize("example", ["classify", "serve"])
def test_an_example_runs_clean(example, flags, tmp_path):
    program = compile_c(ROOT / "examples" / "c" / f"{example}.c", tmp_path, flags)
    assert run(program, *DIGITS, env={}).stderr == ""


def test_the_programs_own_leaks_are_reported(flags, workdir):
    (workdir / "leaky.c").write_text(LEAKY)
    program = compile_c(workdir / "leaky.c", workdir, flags)
    report = run(program, "leaks", cwd=workdir, env={}, status=1).stderr
    leaks = re.findall(r"leak of (\d+) byte\(s\) in (\d+) object", report)
    assert {int(size) // int(count) for size, count in leaks} == {len("vendor\0"), 16, 1001}
