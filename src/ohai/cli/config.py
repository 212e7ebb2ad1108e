"""`ohai-config`: where the library and its headers are."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path

import ohai

_PACKAGE = Path(ohai.__file__).resolve().parent
_LIB = _PACKAGE / "lib"

LIBRARY = _LIB / "libmindspore_lite_ndk.so"
# The second folder serves the spelling "include/c_api/model_c.h".
CFLAGS = [f"-I{_PACKAGE / 'include'}", f"-I{_PACKAGE}"]
LIBS = [f"-L{_LIB}", f"-Wl,-rpath,{_LIB}", "-lmindspore_lite_ndk"]
NODE_HOOK = _PACKAGE / "node" / "hook.mjs"


def _for_shell(flags: list[str]) -> str:
    """Quoted only where it must be, because a plain `$(...)` passes quotes on. Accents are safe."""
    plain = {flag: flag.encode("ascii", "ignore").decode() for flag in flags}
    return " ".join(f if shlex.quote(plain[f]) == plain[f] else shlex.quote(f) for f in flags)


def _for_import(path: Path) -> str:
    """Node reads it as a URL, in which such characters as '#' and '%' mean something else."""
    return str(path) if path.as_uri() == f"file://{path}" else path.as_uri()


_ANSWERS = {
    "--cflags": (_for_shell(CFLAGS), "the compiler's flags"),
    "--libs": (_for_shell(LIBS), "the linker's flags, with a run-time path"),
    "--library": (LIBRARY, "the library's full path, for dlopen and ctypes"),
    "--cmake-dir": (_LIB / "cmake" / "ohai", "the value for CMake's ohai_DIR"),
    "--pkgconfig-dir": (_LIB / "pkgconfig", "the folder to add to PKG_CONFIG_PATH"),
    "--node-hook": (_for_import(NODE_HOOK), "the value for node's --import, to run an app"),
    "--version": (ohai.__version__, "ohai's version"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="ohai-config",
        description="Print what a C program needs to build with libmindspore_lite_ndk.so.",
        epilog="Example: cc app.c $(ohai-config --cflags --libs)",
    )
    for option, (answer, meaning) in _ANSWERS.items():
        parser.add_argument(
            option, dest="answers", action="append_const", const=str(answer), help=meaning
        )
    answers = parser.parse_args().answers
    if not answers:
        parser.error(f"give at least one of {', '.join(_ANSWERS)}")
    if not LIBRARY.exists():
        sys.exit(f"ohai-config: {LIBRARY} is missing; run `make build`, or install ohai again")
    _record_interpreter()
    sys.stdout.buffer.write(os.fsencode(" ".join(answers)) + b"\n")


def _record_interpreter() -> None:
    """An editable install may have noted an interpreter that existed only for the build."""
    note, wanted = _LIB / "interpreter.txt", os.fsencode(sys.executable) + b"\n"
    with contextlib.suppress(OSError):  # Other installs have no such file.
        if note.read_bytes() != wanted:
            note.write_bytes(wanted)
