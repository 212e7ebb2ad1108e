"""Install ohai as its users do, and run it.

The sdist is built, and the one wheel from that. The wheel goes into a new environment for each
CPython from 3.10 that PATH or pyenv has. Last, the newest commit is installed from its git URL.
With npm and CMake at hand, each install also builds and tests a copy of the example app.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIGITS = [ROOT / "examples" / "digits" / name for name in ("digits.ms", "test.bin")]
LEAST_ACCURACY = 0.97

# Prints its own path if it can use the wheel. Runs on any version.
DESCRIBE = """
import os, platform, sys, sysconfig
if platform.python_implementation() == "CPython" and sys.version_info >= (3, 10):
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        print(os.path.realpath(sys.executable))
"""
CLASSIFY = """
import sys
import numpy as np
import ohai
assert ohai.__file__.startswith(sys.prefix), ohai.__file__
records = np.fromfile(sys.argv[2], np.uint8).reshape(-1, 65)
model = ohai.Model(sys.argv[1], threads=2)
(scores,) = model.predict(records[:, 1:].reshape(-1, 8, 8, 1) / np.float32(16))
assert model.native_call, "the kernels are not in use"
print("accuracy:", (scores.argmax(1) == records[:, 0]).sum(), "of", len(records))
"""


class Failure(Exception):
    pass


def run(*command: str | Path, folder: Path, is_bare: bool = False) -> str:
    """A bare command has no environment, as under `env -i`."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = {} if is_bare else inherited
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failure(
            f"{shlex.join(map(str, command))}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return done.stdout


def interpreters() -> list[str]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = set()
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        for program in folder.glob("python3*"):
            if re.fullmatch(r"python3(\.\d\d)?", program.name) and os.access(program, os.X_OK):
                done = subprocess.run([program, "-c", DESCRIBE], capture_output=True, text=True)
                found.update(done.stdout.splitlines())
    return sorted(found)


def check_classifies(*command: str | Path, folder: Path) -> None:
    printed = run(*command, *DIGITS, folder=folder, is_bare=True)
    score = re.search(r"accuracy: (\d+) of (\d+)", printed)
    if not score or int(score[1]) < LEAST_ACCURACY * int(score[2]):
        raise Failure(f"{command[0]} printed:\n{printed}")


def check_app(scripts: Path, folder: Path) -> None:
    app = folder / "my app"
    made = shutil.ignore_patterns("build", "node_modules")
    shutil.copytree(ROOT / "examples" / "app", app, ignore=made)
    path = f"PATH={os.pathsep.join([str(scripts), *os.get_exec_path()])}"
    for step in (["install"], ["run", "build"], ["test"]):
        run("env", path, "npm", *step, folder=app)


def check_install(interpreter: str, requirement: str, folder: Path) -> None:
    """The environment's path has a space and an accent, as some users' do."""
    scripts = folder / "caf\N{LATIN SMALL LETTER E WITH ACUTE} env" / "bin"
    python, config = scripts / "python", scripts / "ohai-config"
    run(interpreter, "-m", "venv", scripts.parent, folder=folder)
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", requirement, folder=folder)

    compiler = shlex.split(os.environ.get("CC") or "cc")
    flags = shlex.split(run(config, "--cflags", "--libs", folder=folder))
    run(*compiler, ROOT / "examples/c/classify.c", "-o", "classify", *flags, folder=folder)
    check_classifies(folder / "classify", folder=folder)
    check_classifies(python, "-c", CLASSIFY, folder=folder)
    library = run(config, "--library", folder=folder).rstrip("\n")
    check_classifies(python, ROOT / "examples/python/ctypes_classify.py", library, folder=folder)
    run(scripts / "ohai", "inspect", DIGITS[0], folder=folder, is_bare=True)
    if shutil.which("npm") and shutil.which("cmake"):
        check_app(scripts, folder)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "build", "-q", "-o", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        installs = [(interpreter, str(wheel), wheel.name) for interpreter in interpreters()]
        if (ROOT / ".git").exists():
            installs.append((sys.executable, f"git+{ROOT.as_uri()}", "the git URL"))
        failures = 0
        for interpreter, requirement, label in installs:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    check_install(interpreter, requirement, Path(folder))
                print(f"passed: {label} on {interpreter}", flush=True)
            except Failure as failure:
                print(f"FAILED: {label} on {interpreter}: {failure}", flush=True)
                failures += 1
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
