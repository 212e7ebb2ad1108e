"""The ways that a program reaches the library: build tools, dlopen and ctypes."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from helpers.apps import needs
from helpers.c_programs import CC, ROOT, compile_c, run

from ohai.cli import config

CLASSIFY = ROOT / "examples" / "c" / "classify.c"
DIGITS = [ROOT / "examples" / "digits" / name for name in ("digits.ms", "test.bin")]


def ohai_config(*options, **checks):
    script = Path(sysconfig.get_path("scripts")) / "ohai-config"
    return run(script, *options, **checks).stdout.strip()


def check_classifies(*command):
    right, total = re.findall(r"accuracy: (\d+) of (\d+)", run(*command, *DIGITS, env={}).stdout)[0]
    assert int(total) == 360
    assert int(right) >= 0.97 * 360


def test_building_with_ohai_config(tmp_path):
    run(*CC, CLASSIFY, "-o", tmp_path / "app", *shlex.split(ohai_config("--cflags", "--libs")))
    check_classifies(tmp_path / "app")
    assert ohai_config(status=2) == ""


@needs("pkg-config")
def test_building_with_pkg_config(tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": ohai_config("--pkgconfig-dir")}
    found = run("pkg-config", "--cflags", "--libs", "ohai", env=environment).stdout
    run(*CC, CLASSIFY, "-o", tmp_path / "app", *shlex.split(found))
    check_classifies(tmp_path / "app")


@needs("cmake")
@pytest.mark.parametrize(
    ("finding", "name", "option"),
    [
        ("find_package(ohai REQUIRED)", "mindspore_lite_ndk", "-Dohai_DIR={}"),
        ("", "libmindspore_lite_ndk.so", "-DCMAKE_PROJECT_INCLUDE={}/ohai-config.cmake"),
    ],
    ids=["find_package", "an unchanged NDK project"],
)
def test_building_with_cmake(tmp_path, finding, name, option):
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.15)\nproject(app C)\n{finding}\n"
        f'add_executable(app "{CLASSIFY}")\ntarget_link_libraries(app {name})\n'
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path, option.format(ohai_config("--cmake-dir")))
    run("cmake", "--build", tmp_path)
    check_classifies(tmp_path / "app")


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    source = Path(__file__).parent / "programs" / "loader.c"
    return compile_c(source, tmp_path_factory.mktemp("loader"), libs=[])


def test_dlopen_through_a_relative_link_then_chdir_and_dlclose(loader, workdir):
    (workdir / "link.so").symlink_to(config.LIBRARY)
    assert run(loader, "./link.so", cwd=workdir, env={}).stdout == "0 "


def test_a_copy_of_the_library_fails_with_one_line(loader, workdir):
    done = run(loader, shutil.copy(config.LIBRARY, workdir), cwd=workdir, env={})
    assert done.stdout.startswith("-1 cannot start: ")
    assert done.stderr == f"ohai: {done.stdout.removeprefix('-1 ')}\n"
    assert "not a copy" in done.stderr


def test_an_environment_without_the_dependencies_fails_with_one_line(loader, workdir):
    environment = workdir / "caf\N{LATIN SMALL LETTER E WITH ACUTE} env"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    package = next(environment.glob("lib/*/site-packages")) / "ohai"
    shutil.copytree(config.LIBRARY.parents[1], package, ignore=shutil.ignore_patterns("*.txt"))
    done = run(loader, package / "lib" / config.LIBRARY.name, cwd=workdir, env={})
    assert done.stdout.startswith("-1 cannot start: No module named '_cffi_backend'")
    assert len(done.stderr.splitlines()) == 1
    assert str(environment) in done.stderr


def test_the_ctypes_example():
    script = ROOT / "examples" / "python" / "ctypes_classify.py"
    check_classifies(sys.executable, script, ohai_config("--library"))


def run_in_python_host(code, workdir):
    prelude = f"""
        import ctypes, os, sys
        sys.path.insert(0, {str(ROOT / "examples" / "python")!r})
        from ctypes_classify import load
        ndk = load({str(config.LIBRARY)!r})

        def build():
            context, model = ndk.OH_AI_ContextCreate(), ndk.OH_AI_ModelCreate()
            ndk.OH_AI_ContextAddDeviceInfo(context, ndk.OH_AI_DeviceInfoCreate(0))
            return ndk.OH_AI_ModelBuildFromFile(model, b"dense.ms", 0, context)
    """
    script = textwrap.dedent(prelude) + textwrap.dedent(code)
    return run(sys.executable, "-c", script, cwd=workdir)


def test_a_python_host_is_left_as_it_was(workdir):
    code = """
        import gc
        from concurrent.futures import ThreadPoolExecutor
        settings = gc.isenabled, gc.get_freeze_count, sys.getswitchinterval
        state = lambda: [*sys.path, *sys.meta_path, *(read() for read in settings)]
        before = state()
        with ThreadPoolExecutor(8) as pool:
            print(set(pool.map(lambda _: build(), range(8))), state() == before)
    """
    assert run_in_python_host(code, workdir).stdout == "{0} True\n"


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("os.kill(os.getpid(), 2)", "interrupted"),
        ("raise MemoryError", "-6"),
        ("raise SystemExit(0)", "-1"),
        ("1 / 0", "-1"),
    ],
)
def test_an_exception_in_a_call_never_reads_as_success(workdir, fault, outcome):
    code = f"""
        import signal
        from ohai.runtime import model
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def fail(*arguments, **options):
            {fault}
        real, model.Model = model.Model, fail
        try:
            print(ctypes.c_int32(build()).value)
        except KeyboardInterrupt:
            print("interrupted")
        model.Model = real
        print(build())
    """
    done = run_in_python_host(code, workdir)
    assert done.stdout.split() == [outcome, "0"]
    assert len(done.stderr.splitlines()) == 1


def test_a_call_after_the_hosts_python_has_ended_fails_cleanly(workdir):
    code = """
        build()
        ctypes.CDLL(None).__cxa_atexit(ndk.OH_AI_ModelDestroy, None, None)
    """
    assert "the host's Python has ended" in run_in_python_host(code, workdir).stderr
