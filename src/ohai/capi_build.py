"""Builds the C library and the cffi module behind it, from the headers alone.

Declaring a function in a header gives it an exported thunk and a place in the table of bodies;
`ohai.capi.boundary.export` then binds a Python function of the same name to that place. The
NDK's companion libraries and the Node.js addon are plain C, and are built here too.

This module imports nothing from ohai, so that setup.py can load it by path.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LIBRARY = "libmindspore_lite_ndk.so"

_ROOT = Path(__file__).resolve().parents[2]
_INCLUDE = _ROOT / "include"
_FRONT = _ROOT / "native" / "front"
_COMPANIONS = _ROOT / "native" / "companions"
_NODE = _ROOT / "native" / "node"
# Each template, and what it becomes under lib/.
_PACKAGING = {
    "ohai.pc": "pkgconfig/ohai.pc",
    "ohai-config.cmake": "cmake/ohai/ohai-config.cmake",
    "huawei.ld": "libmindspore-lite.huawei.so",
}
_C_FLAGS = ["-O2", "-std=gnu11", "-Wall", "-Wextra", "-fvisibility=hidden", "-pthread"]
_C_FLAGS += ["-D_GNU_SOURCE", f"-I{_INCLUDE}"]
# Never unloaded: Python cannot be, and the others hold what outlives a Worker that loaded them.
_LINK_FLAGS = ["-Wl,-z,nodelete", "-Wl,-z,defs"]

# Each after those that it includes.
_NDK_HEADERS = ("types", "status", "data_type", "format", "context", "tensor", "model")
_HEADERS = [
    *(_INCLUDE / "mindspore" / f"{name}.h" for name in _NDK_HEADERS),
    _INCLUDE / "c_api" / "model_c.h",
    _INCLUDE / "ohai.h",
    _FRONT / "unlisted.h",
    _FRONT / "shared.h",
]
_EXPORT = re.compile(r"OH_AI_API\s+([^;(]*?)(\w+)\(([^;]*)\);")
_DEFINED_IN_C = {"OHAI_LastError"}
# What a call gives when Python cannot be entered, where zero would be a real answer.
_FAILURES = {
    "OH_AI_Status": "OH_AI_STATUS_LITE_ERROR",
    "OH_AI_DeviceType": "OH_AI_DEVICETYPE_INVALID",
}


class _Function(NamedTuple):
    result: str
    name: str
    parameters: str

    @property
    def prototype(self) -> str:
        return f"{self.result} {self.name}({self.parameters})"


def build_capi(package_dir: Path, work_dir: Path, *, in_place: bool = False) -> Path:
    """Put the library, its headers and `_capi` in `package_dir`. Gives the library's path."""
    library, module = package_dir / "lib" / LIBRARY, package_dir / "_capi.abi3.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    work_dir.mkdir(parents=True, exist_ok=True)
    with open(work_dir / "capi.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        text = "\n".join(_declarations(header.read_text()) for header in _HEADERS)
        digest = "0x" + hashlib.sha256(text.encode()).hexdigest()[:16] + "u"
        if _is_stale(module, _HEADERS):
            _build_module(text, digest, module, work_dir)
        if _is_stale(library, [*_HEADERS, *_FRONT.iterdir()]):
            _build_library(text, digest, library, work_dir)
        _build_for_apps(library)
        _copy_development_files(package_dir)
    if in_place:
        (library.parent / "interpreter.txt").write_bytes(os.fsencode(sys.executable) + b"\n")
    return library


def _declarations(header: str) -> str:
    """A header without comments and directives, except those that name a number."""
    text = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    text = re.sub(r"^#(?!define \w+ \d+$).*$", "", text, flags=re.MULTILINE)
    return re.sub(r"\n\s+", "\n", text.replace("__extension__", ""))


def _functions(text: str) -> list[_Function]:
    found = (_Function(*(" ".join(part.split()) for part in m)) for m in _EXPORT.findall(text))
    return [function for function in found if function.name not in _DEFINED_IN_C]


def _build_module(text: str, digest: str, target: Path, work_dir: Path) -> None:
    import cffi

    functions = _functions(text)
    # Handles are numbers that are never dereferenced, so Python takes them as plain integers.
    types = re.sub(r"typedef void \*(\w+Handle);", r"typedef uintptr_t \1;", _EXPORT.sub("", text))
    ffi = cffi.FFI()
    ffi.cdef(
        types
        + "".join(f'extern "Python" {function.prototype};\n' for function in functions)
        + "extern void (*bodies[...])(void);\n"
        + "static const uint64_t ABI_DIGEST;\n"
        + "void *malloc(size_t size);\n"
    )
    ffi.set_source(
        "ohai._capi",
        "#include <stdbool.h>\n#include <stdint.h>\n#include <stdlib.h>\n"
        + f"#define ABI_DIGEST {digest}\n{types}\n"
        + "".join(f"static {function.prototype};\n" for function in functions)
        + "static void (*bodies[])(void) = {\n"
        + "".join(f"  (void (*)(void)){function.name},\n" for function in functions)
        + "};\n",
        compiler_verbose=False,
    )
    source = work_dir / "_capi.c"
    ffi.emit_c_code(str(source))
    python_headers = sysconfig.get_path("include")
    _link(target, [source], ["-O1", f"-I{python_headers}", "-DPy_LIMITED_API=0x030A0000"])


def _build_library(text: str, digest: str, target: Path, work_dir: Path) -> None:
    fast = set(re.findall(r"\bfast_(\w+)\(", _declarations((_FRONT / "fast.h").read_text())))
    headers = [*_HEADERS, _FRONT / "front.h", _FRONT / "fast.h"]
    thunks = work_dir / "thunks.c"
    thunks.write_text(
        "#include <errno.h>\n"
        + "".join(f'#include "{header}"\n' for header in headers)
        + "".join(_thunk(f, i, f.name in fast) for i, f in enumerate(_functions(text)))
    )
    flags = [*_C_FLAGS, f"-DABI_DIGEST={digest}"]
    flags += [f'-DMULTIARCH="{sysconfig.get_config_var("MULTIARCH") or ""}"']
    flags += [*_LINK_FLAGS, f"-Wl,-soname,{LIBRARY}", "-ldl"]
    _link(target, [thunks, *sorted(_FRONT.glob("*.c"))], flags)


def _build_for_apps(library: Path) -> None:
    """Node's headers are never read, so the result does not depend on what is installed."""
    flags = [*_C_FLAGS, "-DOHAI_WITHOUT_NODE", *_LINK_FLAGS]
    headers = [*_INCLUDE.rglob("*.h"), *_NODE.glob("*.h")]
    libraries = [library]
    for source in sorted(_COMPANIONS.glob("*.c")):
        companion = library.with_name(f"lib{source.stem}.z.so")
        libraries.append(companion)
        if _is_stale(companion, [source, *headers]):
            _link(companion, [source], [*flags, f"-Wl,-soname,{companion.name}"])
    addon, sources = library.with_name("ohai.node"), sorted(_NODE.glob("*.c"))
    if _is_stale(addon, [*sources, *headers]):
        _link(addon, [*sources, *libraries], [*flags, "-Wl,-rpath,$ORIGIN"])


def _thunk(function: _Function, index: int, has_fast_path: bool) -> str:
    result, name, parameters = function
    arguments = re.findall(r"[ *](\w+)(?:,|$)", parameters)
    has_result = result != "void"
    lines = ["int saved_errno = errno;"]
    if has_result:
        lines.append(f"{result} result = {_FAILURES.get(result, '{0}')};")
    if has_fast_path and not has_result:
        lines.append(f"if (fast_{name}({', '.join(arguments)})) return;")
    elif has_fast_path:
        lines.append(f"{result} fast_result;")
        lines.append(f"if (fast_{name}({', '.join(arguments)}, &fast_result)) {{")
        lines += ["  errno = saved_errno;", "  return fast_result;", "}"]
    call = f"(({result} (*)({parameters}))front.bodies[{index}])({', '.join(arguments)});"
    lines += ["if (enter(__func__)) {", f"  {'result = ' * has_result}{call}", "  leave();"]
    for count in re.findall(r"(?:^|, )size_t \*(\w+)", parameters):
        lines += [f"}} else if ({count}) {{", f"  *{count} = 0;"]
    lines += ["}", "errno = saved_errno;", "return result;" if has_result else "return;"]
    return f"\n{function.prototype} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _link(target: Path, sources: list[Path], flags: list[str]) -> None:
    """Replaces `target` by renaming, because a running process may have it mapped."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    wanted = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
    fresh = target.with_name(f".{target.name}")
    command = [*compiler, "-shared", "-fPIC", *map(str, sources), *flags, *wanted]
    subprocess.run([*command, "-o", str(fresh)], check=True)
    fresh.replace(target)


def _is_stale(target: Path, sources: Iterable[Path]) -> bool:
    newest = max(source.stat().st_mtime for source in [*sources, Path(__file__)])
    return not target.exists() or target.stat().st_mtime < newest


def _copy_development_files(package_dir: Path) -> None:
    shutil.copytree(_INCLUDE, package_dir / "include", dirs_exist_ok=True)
    package = (_ROOT / "src" / "ohai" / "__init__.py").read_text()
    (version,) = re.findall(r'^__version__ = "(.*)"', package, flags=re.MULTILINE)
    for name, place in _PACKAGING.items():
        template = (_ROOT / "native" / "packaging" / name).read_text()
        target = package_dir / "lib" / place
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(template.replace("@VERSION@", version))
