"""Connects the C library to the package that lies beside it.

The library runs this file by path, because `ohai` may not be importable yet.
"""

import os
import sys

# The library never releases this file's globals. What they hold outlasts even a host's
# interpreter, so the calls that C serves alone stay safe to the end.
immortal: "list[object]" = []

_DEPENDENCIES = ("_cffi_backend", "numpy", "flatbuffers")


def start(package: bytes, front: int, is_embedded: bool) -> bytes:
    """On a failure, gives the reason; an empty one for Ctrl-C, after which it is tried again."""
    if sys.version_info < (3, 10):  # noqa: UP036 - any Python can load the library with ctypes.
        return b"this program is Python %d.%d, and ohai needs 3.10 or later" % sys.version_info[:2]
    try:
        _import_package(os.fsdecode(package), is_embedded)
        from ohai.capi import handles
        from ohai.capi.startup import connect

        immortal.append(handles.live)
        connect(front, is_embedded)
    except KeyboardInterrupt:
        pass
    except Exception as error:
        reason = " ".join(f"{error} (in {sys.executable})".split())
        return reason.encode(errors="backslashreplace")
    return b""


def _import_package(package: str, is_embedded: bool) -> None:
    from importlib.machinery import ModuleSpec, PathFinder

    site = os.path.dirname(package)
    # Isolated mode leaves out a user's site. A host's path changes only if it lacks a dependency
    # and ours suit it, which the version tag of cffi's compiled module shows.
    is_needed = is_embedded or not all(map(PathFinder.find_spec, _DEPENDENCIES))
    if is_needed:
        for folder in (site, *_editable_site(package)):
            if folder not in sys.path and PathFinder.find_spec("_cffi_backend", [folder]):
                sys.path.append(folder)

    # For one import, this finder puts the package that is beside the library ahead of any other.
    class Finder:
        @staticmethod
        def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
            return PathFinder.find_spec(name, [site]) if name == "ohai" else None

    finder = Finder()
    sys.meta_path.insert(0, finder)
    try:
        __import__("ohai")
    finally:
        sys.meta_path.remove(finder)


def _editable_site(package: str) -> "list[str]":
    """Where the dependencies are, if the package lies outside its environment."""
    try:
        with open(os.path.join(package, "lib", "interpreter.txt"), "rb") as file:
            interpreter = os.fsdecode(file.read().rstrip(b"\r\n"))
    except OSError:
        return []
    environment = os.path.dirname(os.path.dirname(interpreter))
    return [os.path.join(environment, "lib", f"python3.{sys.version_info.minor}", "site-packages")]
