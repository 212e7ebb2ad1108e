"""Lays a bundle out. `native/front/bundle.c` is what reads this layout."""

from __future__ import annotations

import ast
import contextlib
import marshal
import os
import shutil
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Collection, Iterator
from importlib import metadata
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import NamedTuple

import ohai
from ohai.bundling import libraries, modules, packages
from ohai.errors import FileError
from ohai.support.files import file_error
from ohai.support.text import quoted

_PACKAGE = Path(ohai.__file__).resolve().parent
_RUNTIME = Path("lib", "ohai")
_SITE = _RUNTIME / "packages"
_STANDARD = _RUNTIME / sys.platlibdir / f"python{sysconfig.get_python_version()}"
_LICENCES = Path("licenses")
# After the magic number come flags, and a source's time and size. Without a source none is read.
_BYTECODE_HEADER = MAGIC_NUMBER + bytes(12)


class Bundle(NamedTuple):
    nbytes: int
    without_licence: list[str]  # What it holds whose licence was not found on this machine.


def write_bundle(
    folder: str | os.PathLike[str], back_ends: Collection[str] = (), extras: Collection[str] = ()
) -> Bundle:
    """Fills a new or empty folder. `back_ends` name entry points, and `extras` ohai's extras."""
    plug_ins = packages.device_plug_ins(["simulated", *back_ends])
    distributions = packages.distributions(extras, plug_ins)
    roots = {root for found in distributions.values() for root in packages.import_roots(found)}
    with _filling(Path(folder)) as draft:
        _write_development_files(draft)
        extensions = _write_modules(draft, roots)
        system = _write_libraries(draft, extensions, {root.parent for root in roots})
        _write_metadata(draft, distributions, plug_ins)
        without_licence = _write_licences(draft, distributions, system)
        nbytes = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
    return Bundle(nbytes, without_licence)


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """A place to write, whose contents go to `folder` once all is well."""
    try:
        with contextlib.ExitStack() as undo:
            if not folder.is_dir():
                folder.mkdir(parents=True)
                undo.callback(folder.rmdir)
            elif any(folder.iterdir()):
                raise FileError(
                    f"cannot write a bundle to {quoted(str(folder))}: it is not empty; "
                    "remove it, or name a new folder"
                )
            with tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as draft:
                yield Path(draft).resolve()
                for entry in list(Path(draft).iterdir()):
                    entry.rename(folder / entry.name)
            undo.pop_all()
    except OSError as error:
        raise file_error("write a bundle to", folder, error) from None


def _write_development_files(draft: Path) -> None:
    of_this_install = shutil.ignore_patterns("interpreter.txt", "ohai.node", ".*")
    for name in ("include", "lib"):
        shutil.copytree(_PACKAGE / name, draft / name, ignore=of_this_install)


def _write_modules(draft: Path, roots: Collection[Path]) -> list[Path]:
    """As bytecode, which a read-only folder could not cache. Gives the extensions' originals."""
    extensions, unstripped = [], []
    (draft / _STANDARD / "lib-dynload").mkdir(parents=True)  # Python looks for it, even if empty.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of other people's escape sequences and the like.
        for file, tree in modules.choose(roots):
            target = draft / _folder_of(file) / file.place
            if tree is None or file.name == "ohai._boot":  # The library reads that as text.
                _copy(file.source, target)
            else:
                _write(target.with_suffix(".pyc"), _bytecode(tree, file))
            if file.is_extension:
                extensions.append(file.source)
                # Wheels come stripped, and `strip` can damage what their tools have patched.
                if file.is_standard or file.package == "ohai":
                    unstripped.append(target)
    libraries.strip(unstripped)
    return extensions


def _folder_of(file: modules.File) -> Path:
    if not file.is_standard:
        return _SITE
    return _STANDARD / "lib-dynload" if file.is_extension else _STANDARD


def _bytecode(tree: ast.Module, file: modules.File) -> bytes:
    if file.is_standard or file.package in ("numpy", "ohai"):  # Others may act on their docstrings.
        _empty_docstrings(tree)
    code = compile(tree, str(file.place), "exec", dont_inherit=True, optimize=0)
    return _BYTECODE_HEADER + marshal.dumps(code)


def _empty_docstrings(scope: ast.Module | ast.ClassDef | ast.FunctionDef) -> None:
    """Not removed, because numpy edits its own and expects to find them."""
    match scope.body:
        case [ast.Expr(ast.Constant(str()) as docstring), *_]:
            docstring.value = ""
    for statement in scope.body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            _empty_docstrings(statement)


def _write_libraries(draft: Path, extensions: list[Path], sites: set[Path]) -> dict[str, Path]:
    """Gives those that came from the system."""
    python = libraries.libpython()
    system = {}
    for name, source in libraries.needed_by([python, *extensions]).items():
        source = Path(os.path.normpath(source))
        if site := next(filter(source.is_relative_to, sites), None):
            # A wheel's own, which it finds by a relative path.
            _copy(source, draft / _SITE / source.relative_to(site))
        elif name != python.name:
            system[name] = source
            _copy(source, draft / _RUNTIME / "system" / name)
    _copy(python, draft / _RUNTIME / "libpython.so")
    libraries.strip([draft / _RUNTIME / "libpython.so"])
    order = "".join(f"{name}\n" for name in libraries.in_loading_order(system))
    _write(draft / _RUNTIME / "system.txt", order.encode())
    return system


def _write_metadata(
    draft: Path,
    distributions: dict[str, metadata.Distribution],
    plug_ins: Collection[metadata.EntryPoint],
) -> None:
    """Each distribution's version, and of the entry points only those that were asked for."""
    for name, distribution in distributions.items():
        info = draft / _SITE / f"{name.replace('-', '_')}-{distribution.version}.dist-info"
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {distribution.version}\n"
        _write(info / "METADATA", fields.encode())
        if name == packages.OHAI:
            entries = "".join(f"{entry.name} = {entry.value}\n" for entry in plug_ins)
            _write(info / "entry_points.txt", f"[{packages.DEVICES}]\n{entries}".encode())


def _write_licences(
    draft: Path, distributions: dict[str, metadata.Distribution], system: dict[str, Path]
) -> list[str]:
    """Gives the names of the parts for which there is none."""
    listed = {name: libraries.licence_files(source) for name, source in system.items()}
    listed["python"] = list(Path(sysconfig.get_path("stdlib")).glob("LICENSE*"))
    licences = {name: {Path(f.name): f for f in files} for name, files in listed.items()}
    licences |= {name: packages.licence_files(found) for name, found in distributions.items()}
    for name, files in licences.items():
        for place, source in files.items():
            _copy(source, draft / _LICENCES / name / place)
    return sorted(name for name, files in licences.items() if not files)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _write(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
