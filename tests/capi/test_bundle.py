"""`ohai bundle`: programs built against the folder, run where there is nothing else."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.apps import needs
from helpers.c_programs import CC, ROOT, run
from helpers.command_line import ohai, refusal

pytestmark = needs("strip")

EXAMPLES = ROOT / "examples"
DIGITS = [EXAMPLES / "digits" / name for name in ("digits.ms", "test.bin")]
APP = "my app"
GLIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
# In namespaces of its own, so that it needs no privilege and the mount goes away with it.
UNSHARE = ["unshare", "--map-root-user", "--mount"]
ENTER = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec chroot "$0" "$@"'

PLUG_IN = """
def devices():
    import vendor_runtime
    raise RuntimeError(vendor_runtime.GREETING)
"""


def install(site, name, module, fields="", entry_points=""):
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (site / f"{name}.py").write_text(module)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{fields}")
    (info / "RECORD").write_text(f"{name}.py,,\n")
    (info / "entry_points.txt").write_text(entry_points)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A root that holds a bundle, which was written elsewhere; and what the command said."""
    root, site = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("site")
    requires = "Requires-Dist: vendor_runtime\nRequires-Dist: absent; extra == 'tools'\n"
    install(site, "vendor_npu", PLUG_IN, requires, "[ohai.devices]\nvendor = vendor_npu:devices\n")
    install(site, "vendor_runtime", "import colorsys\nGREETING = 'no board is attached'")
    command = [sys.executable, "-m", "ohai", "bundle", site / "first", "--backend", "vendor"]
    done = run(*command, env=os.environ | {"PYTHONPATH": str(site)})
    (root / APP).mkdir()
    (site / "first").rename(root / APP / "ohai")
    shutil.rmtree(site)
    shutil.copytree(EXAMPLES / "digits", root / "digits")
    return root, done


@pytest.fixture
def bundle(made):
    return made[0] / APP / "ohai"


def build(example, bundle):
    """As docs/shipping.md says."""
    program = bundle.parent / example
    flags = [f"-I{bundle}/include", f"-L{bundle}/lib", "-Wl,-rpath,$ORIGIN/ohai/lib"]
    run(*CC, EXAMPLES / "c" / f"{example}.c", "-o", program, *flags, "-lmindspore_lite_ndk", "-lm")
    return program


def check_accuracy(done):
    assert int(re.findall(r"(\d+) of 360", done.stdout)[-1]) >= 0.95 * 360
    assert done.stderr == ""


@needs("unshare", "chroot")
def test_classifying_in_a_read_only_root_that_holds_only_glibc(made, bundle):
    root, _ = made
    if subprocess.run([*UNSHARE, "mount", "--bind", root, root]).returncode:
        pytest.skip("this user may not make namespaces")
    program = build("classify", bundle)
    loaded = list(map(Path, re.findall(r"\s(/\S+) \(0x", run("ldd", "/bin/sh").stdout)))
    (libc,) = (path for path in loaded if path.name == GLIBC[0])
    loader = [path for path in loaded if path.name.startswith("ld-")]
    for library in [*loader, *map(libc.with_name, GLIBC)]:
        (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library.relative_to("/"))
    # Without /proc, the loader has to be told where the program lies.
    environment = os.environ | {"LD_ORIGIN_PATH": f"/{APP}"}
    command = [f"/{APP}/{program.name}", "/digits/digits.ms", "/digits/test.bin"]
    check_accuracy(run(*UNSHARE, "sh", "-c", ENTER, root, *command, env=environment))


def test_training_and_exporting(bundle, tmp_path):
    check_accuracy(run(build("train", bundle), EXAMPLES / "digits", tmp_path / "net.ms", env={}))


def test_a_plug_in_comes_with_its_requirements_and_no_other_back_end(bundle):
    done = run(build("devices", bundle), *DIGITS, env={})
    assert "plug-in 'vendor': RuntimeError: no board is attached" in done.stderr
    assert "onnxruntime" not in done.stdout + done.stderr


@needs("pkg-config")
def test_its_build_files_point_into_it(bundle, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(bundle / "lib" / "pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ohai", env=environment).stdout)
    run(*CC, EXAMPLES / "c" / "classify.c", "-o", tmp_path / "app", *flags)
    assert f"{bundle}/lib/" in run("ldd", tmp_path / "app").stdout
    assert (bundle / "lib" / "cmake" / "ohai" / "ohai-config.cmake").is_file()


def test_it_is_small_and_holds_its_licences(made, bundle):
    assert sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file()) <= 80e6
    licensed = {folder.name for folder in (bundle / "licenses").iterdir()}
    assert licensed >= {"python", "numpy", "cffi", "ohai-lite"}
    unlicensed = re.findall(r"found no licence for (.*);", made[1].stderr)[0].split(", ")
    assert "vendor-npu" in unlicensed
    assert {path.name for path in bundle.glob("lib/ohai/system/*")} <= {*licensed, *unlicensed}


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "it is not empty" in refusal("bundle", tmp_path)
    assert "cannot write a bundle" in refusal("bundle", tmp_path / "notes.txt")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failure_leaves_nothing_behind(tmp_path, monkeypatch):
    assert "no back end 'npu'" in refusal("bundle", tmp_path / "out", "--backend", "npu")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("ohai.bundling.modules.choose", lambda roots: ())
    assert "needs the program strip" in ohai("bundle", tmp_path / "out", status=1).err
    assert not any(tmp_path.iterdir())
