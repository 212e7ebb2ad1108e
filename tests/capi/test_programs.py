"""Each CASE of the programs in programs/, in a process of its own with an empty environment."""

import functools
import re
from pathlib import Path

import pytest
from helpers.c_programs import compile_c, run

PROGRAMS = Path(__file__).parent / "programs"
CASES = [
    (source.stem, name)
    for source in sorted(PROGRAMS.glob("*.c"))
    for name in re.findall(r"^CASE\((\w+)\)", source.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(lambda program: compile_c(PROGRAMS / f"{program}.c", folder))


@pytest.mark.parametrize(("program", "case"), CASES)
def test_case(compiled, workdir, program, case):
    done = run(compiled(program), case, cwd=workdir, env={})
    assert done.stdout == ""
    assert "internal error" not in done.stderr
    assert all(line.startswith("ohai: ") for line in done.stderr.splitlines()), done.stderr


def test_a_failure_is_one_line_and_a_success_is_silent(compiled, workdir):
    failing = run(compiled("predict"), "a_failed_operator_leaves_the_model_usable", cwd=workdir)
    prefix = "ohai: OH_AI_ModelPredict: node 'raised'"
    assert [line[: len(prefix)] for line in failing.stderr.splitlines()] == [prefix] * 2
    assert run(compiled("predict"), "uninitialised_outputs_are_set", cwd=workdir).stderr == ""


def test_forgiven_misuse_shows_in_the_debug_log(compiled, workdir):
    case = "contexts_share_a_device_info"
    done = run(compiled("context"), case, cwd=workdir, env={"OHAI_LOG": "debug"})
    assert "debug: OH_AI_DeviceInfoDestroy: a context holds this device info" in done.stderr
