"""Which Python modules a bundle holds.

A package goes in whole, less what is known to be of no use at run time, so a new module needs no
mention here. Of the standard library, and of those useless parts, only what is imported goes in.
"""

from __future__ import annotations

import ast
import fnmatch
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple


def _any_of(patterns: str) -> re.Pattern[str]:
    """Matches these dotted names, and all below them."""
    names = [name for pattern in patterns.split() for name in (pattern, f"{pattern}.*")]
    return re.compile("|".join(map(fnmatch.translate, names)))


# Left out unless a module imports them as it loads, or ohai does so at any time.
_UNUSED = _any_of(
    """
    ohai.analysis ohai.bundling ohai.cli ohai.conversion ohai.converter ohai.*_build
    ohai.include ohai.lib ohai.node
    *.__main__ *.conftest *.test *.tests *.testing *.include
    cffi pycparser
    numpy._configtool numpy._pyinstaller numpy.distutils numpy.doc numpy.f2py numpy.matlib
    numpy.typing.mypy_plugin numpy.*._examples numpy.*_tests numpy.ma.testutils numpy._core._simd
    numpy._core.lib
    onnx.backend onnxruntime.capi.libonnxruntime onnxruntime.datasets onnxruntime.quantization
    onnxruntime.tools onnxruntime.transformers openvino.tools openvino_telemetry
    _pyrepl argparse asyncio concurrent.futures.process distutils doctest email.generator ftplib
    getopt gzip html http multiprocessing optparse pdb plistlib py_compile pydoc ssl statistics
    tarfile tkinter tracemalloc unittest urllib.request webbrowser xml
    """
)
# Python does without them. Most would bring a system library along.
_DISPENSABLE = _any_of("_bz2 _lzma _uuid readline sitecustomize")
# Imported by name or from C, where no statement shows it.
_UNSEEN = _any_of(
    "encodings.ascii encodings.cp437 encodings.latin_1 encodings.*unicode_escape encodings.utf_*"
    " secrets site unicodedata"
)
_FOR_DEVELOPERS = re.compile(r"\..*|.*\.(a|c|cc|h|in|md|proto|pxd|pyc|pyi|rst|typed)")


class File(NamedTuple):
    source: Path
    place: Path  # Below its folder on `sys.path`.
    is_standard: bool

    @property
    def name(self) -> str:
        """Dotted, as a module's."""
        stem = self.place.name.partition(".")[0]
        return ".".join([*self.place.parent.parts, stem]).removesuffix(".__init__")

    @property
    def package(self) -> str:
        return self.place.parts[0]

    @property
    def is_source(self) -> bool:
        return self.place.suffix == ".py"

    @property
    def is_extension(self) -> bool:
        suffix = "." + self.place.name.partition(".")[2]
        is_plain_library = suffix == ".so" and self.place.name.startswith("lib")
        return suffix in EXTENSION_SUFFIXES and not is_plain_library


def choose(roots: Iterable[Path]) -> Iterator[tuple[File, ast.Module | None]]:
    """The files to ship of these packages and of the standard library, the sources parsed."""
    files = [*_standard_files(), *(f for root in roots for f in _files(root, root.parent, False))]
    modules = {file.name: file for file in files if file.is_source or file.is_extension}
    pending = [
        file
        for file in files
        if (_UNSEEN.match(file.name) if file.is_standard else not _UNUSED.match(file.name))
    ]
    chosen = set(pending)
    while pending:
        file = pending.pop()
        tree = _parse(file)
        yield file, tree
        for name in _with_parents([file.name, *(_needs(file, tree) if tree else ())]):
            if name in modules and modules[name] not in chosen and not _DISPENSABLE.match(name):
                chosen.add(modules[name])
                pending.append(modules[name])


def _standard_files() -> Iterator[File]:
    standard = Path(sysconfig.get_path("stdlib"))
    for folder in (standard, standard / "lib-dynload"):
        for entry in folder.glob("*"):
            if entry.name.partition(".")[0].isidentifier() and entry.name != "test":
                yield from _files(entry, folder, True)


def _files(root: Path, base: Path, is_standard: bool) -> Iterator[File]:
    below = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    for path in below if root.is_dir() else [root]:
        if not _FOR_DEVELOPERS.fullmatch(path.name):
            yield File(path, path.relative_to(base), is_standard)


def _parse(file: File) -> ast.Module | None:
    return ast.parse(file.source.read_bytes(), str(file.source)) if file.is_source else None


def _with_parents(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        while name:
            yield name
            name = name.rpartition(".")[0]


def _needs(file: File, tree: ast.Module) -> Iterator[str]:
    is_ours = file.package == "ohai"
    for statement, is_deferred in _imports(tree, False):
        for name in _names(statement, file.place.parent.parts):
            if is_ours or not is_deferred or not _UNUSED.match(name):
                yield name


def _imports(
    node: ast.AST, is_deferred: bool
) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool]]:
    """Each import that can run, and whether it waits for a function's call."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node, is_deferred
        return
    is_deferred |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    is_skipped = isinstance(node, ast.If) and _is_never_true(node.test)
    for field in ("body", "orelse", "handlers", "finalbody", "cases")[is_skipped:]:
        for child in getattr(node, field, ()):
            yield from _imports(child, is_deferred)


def _is_never_true(test: ast.expr) -> bool:
    return ast.unparse(test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")


def _names(statement: ast.Import | ast.ImportFrom, package: tuple[str, ...]) -> list[str]:
    """What it may import. After `from`, a name may as well be an attribute."""
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    start = package[: len(package) + 1 - statement.level] if statement.level else ()
    module = ".".join([*start, *filter(None, [statement.module])])
    return [f"{module}.{alias.name}" for alias in statement.names]
