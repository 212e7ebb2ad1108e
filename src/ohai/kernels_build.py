"""Compiles native/kernels, once per instruction set, into the module `ohai._kernels`.

The headers in native/kernels/args are the one list of kernels: each `struct NAME_args` is one.
setup.py loads this file by its path, so it imports nothing from ohai.
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import subprocess
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cffi import FFI
from cffi.recompiler import make_c_source

SOURCES = Path(__file__).resolve().parents[2] / "native" / "kernels"


class Vectors(NamedTuple):
    """An instruction set, and the one that adds dot products of bytes to it, if there is one.

    That one shares all its kernels but those in `int8_*.c`.
    """

    name: str
    flags: Sequence[str] = ()
    extended: str = ""
    extended_flags: Sequence[str] = ()


_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
_AVX512 = [*_AVX2, "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mbmi2"]
# For each architecture, from the fastest down. x86's dot products are inline assembly.
INSTRUCTION_SETS = {
    "x86_64": [
        Vectors("avx512", _AVX512, "avx512vnni"),
        Vectors("avx2", _AVX2, "avxvnni"),
        Vectors("sse2"),
    ],
    "aarch64": [Vectors("neon", (), "neondot", ["-march=armv8.2-a+dotprod"])],
}
# Arguments reach a kernel as words, and so need -fno-strict-aliasing.
_FLAGS = [
    *("-std=gnu11", "-O3", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra"),
    *("-fno-math-errno", "-fno-strict-aliasing"),
]


def build_kernels(package_dir: Path, work_dir: Path) -> Path:
    """Bring `_kernels.abi3.so` in `package_dir` up to date. CC, CFLAGS and LDFLAGS are honoured."""
    machine = platform.machine()
    if machine not in INSTRUCTION_SETS:
        raise RuntimeError(f"ohai builds on x86_64 and aarch64, and this machine is {machine}")
    compiler = shlex.split(os.environ.get("CC") or "cc") + _words("CFLAGS")
    work_dir = work_dir / "kernels"
    objects = compile_kernels(compiler, INSTRUCTION_SETS[machine], work_dir)
    python_headers = sysconfig.get_paths()["include"]
    module = _write_module(INSTRUCTION_SETS[machine], work_dir)
    objects.append(_compile([*compiler, "-O1", "-fPIC", "-I", python_headers], module, work_dir))
    target = package_dir / "_kernels.abi3.so"
    if _is_stale(target, objects):
        linked = target.with_name(f".{os.getpid()}{target.name}")
        package_dir.mkdir(parents=True, exist_ok=True)
        options = ["-shared", "-pthread", "-lm", *_words("LDFLAGS"), "-o", str(linked)]
        subprocess.run([*compiler, *map(str, objects), *options], check=True)
        linked.replace(target)  # A process that has the old file mapped keeps it.
    return target


def compile_kernels(compiler: Sequence[str], sets: Sequence[Vectors], work_dir: Path) -> list[Path]:
    """The object files of the kernels, the pool and the plan loop."""
    work_dir.mkdir(parents=True, exist_ok=True)
    base = [compiler[0], *_FLAGS, *compiler[1:]]
    jobs = []
    for isa in sets:
        command = [*base, f"-DISA_{isa.name.upper()}", *isa.flags]
        jobs += [(command, source, work_dir / isa.name) for source in sorted(SOURCES.glob("*.c"))]
        if isa.extended:
            command = [*command, "-DMULTIPLIES_BYTES", *isa.extended_flags]
            jobs += [(command, source, work_dir / isa.extended) for source in _int8_sources()]
    shared = [*sorted(SOURCES.glob("run/*.c")), _write_tables(sets, work_dir)]
    jobs += [(base, source, work_dir) for source in shared]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(_compile, *zip(*jobs, strict=True)))


def set_names(sets: Sequence[Vectors]) -> list[str]:
    """In the order of their tables of kernels."""
    return [name for isa in sets for name in (isa.extended, isa.name) if name]


def _int8_sources() -> list[Path]:
    return sorted(SOURCES.glob("int8_*.c"))


def _argument_headers() -> list[Path]:
    return sorted(SOURCES.glob("args/*.h"), key=lambda path: (path.stem != "common", path.stem))


def _kernel_names() -> list[str]:
    text = "".join(header.read_text() for header in _argument_headers())
    return re.findall(r"^struct (\w+)_args \{", text, re.MULTILINE)


def _write_tables(sets: Sequence[Vectors], work_dir: Path) -> Path:
    int8_text = "".join(source.read_text() for source in _int8_sources())
    int8_kernels = re.findall(r"\bKERNEL\((\w+)\)", int8_text)
    lines = ["#include <stdint.h>", "typedef int kernel(const void *, int64_t);"]
    for isa in sets:
        for table in set_names([isa]):
            own = int8_kernels if table == isa.extended else []
            functions = ", ".join(
                f"{name}_kernel_dot_{isa.name}" if name in own else f"{name}_kernel_{isa.name}"
                for name in _kernel_names()
            )
            lines += [f"kernel {functions};", f"static kernel *const {table}[] = {{{functions}}};"]
    tables = ", ".join(set_names(sets))
    lines.append(f"kernel *const *const kernel_tables[] = {{{tables}}};\n")
    return _write_if_changed(work_dir / "tables.c", "\n".join(lines))


def _write_module(sets: Sequence[Vectors], work_dir: Path) -> Path:
    headers = [*_argument_headers(), *sorted(SOURCES.glob("run/*.h"))]
    names = {"kernel_names": _kernel_names(), "isa_names": set_names(sets)}
    ffi = FFI()
    ffi.cdef("".join(re.sub(r"(?m)^#.*", "", header.read_text()) for header in headers))
    ffi.cdef("".join(f"extern const char *const {variable};" for variable in names))
    source = [f'#include "{header}"' for header in headers]
    source += [f'static const char *const {k} = "{" ".join(v)}";' for k, v in names.items()]
    path = work_dir / "module.c"
    make_c_source(ffi, "ohai._kernels", "\n".join(source), str(path))
    return path


def _compile(command: Sequence[str], source: Path, folder: Path) -> Path:
    """Compile `source`, unless it, its headers and the command are as they were."""
    folder.mkdir(exist_ok=True)
    target = folder / f"{source.stem}.o"
    record = _write_if_changed(target.with_suffix(".command"), shlex.join(command))
    if _is_stale(target, [source, record, *_dependencies(target.with_suffix(".d"))]):
        subprocess.run([*command, "-MMD", "-c", str(source), "-o", str(target)], check=True)
    return target


def _dependencies(rule: Path) -> list[Path]:
    text = rule.read_text().replace("\\\n", " ") if rule.exists() else ""
    return [Path(word.replace("\\ ", " ")) for word in re.findall(r"(?:\\ |\S)+", text)[1:]]


def _is_stale(target: Path, sources: Sequence[Path]) -> bool:
    if not all(path.exists() for path in [target, *sources]):
        return True
    return any(source.stat().st_mtime > target.stat().st_mtime for source in sources)


def _write_if_changed(path: Path, text: str) -> Path:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))
