"""The shared libraries that Python and its compiled modules load."""

from __future__ import annotations

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from ohai.errors import ConfigError
from ohai.support.text import quoted

_GLIBC = re.compile(r"(ld-linux.*|lib(anl|c|dl|m|mvec|pthread|resolv|rt|util))\.so")
_RESOLVED = re.compile(r"^\t(\S+) => (/.*) \(0x\w+\)$", re.MULTILINE)


def libpython() -> Path:
    name = f"libpython{sysconfig.get_python_version()}.so.1.0"
    path = Path(sysconfig.get_config_var("LIBDIR"), name)
    if not path.exists():
        raise ConfigError(
            f"{quoted(str(path))} is missing; install Python's shared library, "
            "or use a Python built with --enable-shared"
        )
    return path


def needed_by(binaries: Iterable[Path]) -> dict[str, Path]:
    """All that they load besides glibc, by the name that they ask for."""
    listing = _run("ldd", *binaries)
    return {name: Path(path) for name, path in _RESOLVED.findall(listing) if not _GLIBC.match(name)}


def in_loading_order(libraries: dict[str, Path]) -> list[str]:
    """A library needs all that its dependencies need, and them, so it sorts after them."""
    return sorted(libraries, key=lambda name: (len(needed_by([libraries[name]])), name))


def strip(binaries: Iterable[Path]) -> None:
    _run("strip", "--strip-unneeded", *binaries)


def licence_files(library: Path) -> list[Path]:
    """As the system's package manager lists them; none where it does not know the library."""
    real = library.resolve()
    if shutil.which("dpkg-query"):
        owners = _ask("dpkg-query", "--search", f"*/{real.parent.name}/{real.name}")
        files = [Path("/usr/share/doc", line.partition(":")[0], "copyright") for line in owners]
    elif shutil.which("rpm"):
        files = list(map(Path, _ask("rpm", "--query", "--licensefiles", "--file", str(real))))
    else:
        return []
    files = [file for file in files if file.is_file()]
    # Debian's notices point to these for the full texts.
    pointers = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")
    texts = {Path(name) for f in files for name in pointers.findall(f.read_text(errors="replace"))}
    return files + [text for text in sorted(texts) if text.is_file()]


def _ask(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


def _run(tool: str, *arguments: str | Path) -> str:
    if not shutil.which(tool):
        raise ConfigError(f"making a bundle needs the program {tool}, which is not on PATH")
    done = subprocess.run(
        [tool, *arguments], capture_output=True, text=True, errors="surrogateescape"
    )
    if done.returncode:
        raise ConfigError(f"{tool} failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout
