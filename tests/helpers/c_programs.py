"""Compiling C programs against the library, and running them as a stranger's process would."""

import os
import shlex
import subprocess
from pathlib import Path

from ohai.cli import config

ROOT = Path(__file__).parents[2]
CC = shlex.split(os.environ.get("CC") or "cc")
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def run(*command, status=0, **options):
    """Run a command, which must end with `status`. Gives the finished process."""
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=240, **options
    )
    assert done.returncode == status, f"{command} gave {done.returncode}:\n{done.stderr[-4000:]}"
    return done


def compile_c(source, folder, libs=config.LIBS):
    program = folder / Path(source).stem
    run(*CC, *WARNINGS, *config.CFLAGS, source, "-o", program, *libs, "-pthread", "-ldl", "-lm")
    return program
