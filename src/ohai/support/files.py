"""Whole-file reads and writes that fail with a clear message and never half-way."""

from __future__ import annotations

import contextlib
import io
import itertools
import mmap
import os
import stat
from collections.abc import Iterable, Iterator

from ohai.errors import FileError
from ohai.support.drafts import Draft
from ohai.support.text import quoted

Path = str | os.PathLike[str]
# A file's bytes. A mapping is read and sliced like `bytes`, but compares by identity.
Content = bytes | mmap.mmap

_MAPPED_FROM = 128 << 10
_COMPARED_AT_ONCE = 1 << 16


def read_bytes(path: Path) -> bytes:
    with _reading(path) as file:
        return file.read()


def read_content(path: Path) -> Content:
    """A large file gets pages of its own. They leave no hole in the heap, and fill faster."""
    with _reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size >= _MAPPED_FROM:
            with contextlib.suppress(OSError):
                pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
                pages.madvise(mmap.MADV_HUGEPAGE)
                if file.readinto(pages) == size:
                    return pages
            file.seek(0)
        return file.read()


def is_same_content(a: Content, b: Content) -> bool:
    pieces = (slice(at, at + _COMPARED_AT_ONCE) for at in range(0, len(a), _COMPARED_AT_ONCE))
    return len(a) == len(b) and all(a[piece] == b[piece] for piece in pieces)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[io.BufferedReader]:
    try:
        # Non-blocking, so that a pipe with no writer is refused instead of waited for.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise ValueError("not a regular file")
            yield file
    except (OSError, ValueError) as error:
        raise file_error("read", path, error) from None


def read_text(path: Path, errors: str = "strict") -> str:
    """A file in UTF-8, UTF-16 or UTF-32, with any BOM and line ending."""
    import json

    raw = read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw), errors).read()
    except UnicodeError as error:
        raise FileError(
            f"cannot read {quoted(os.fspath(path))}: it is not Unicode text ({error}); "
            "save it as UTF-8"
        ) from None


def write_atomically(path: Path, data: bytes | bytearray | memoryview, mode: int = 0o666) -> None:
    """Replace `path` with `data`. After a failure or a kill the old file is whole.

    A new file gets `mode`, less the umask. One that is replaced keeps its owner and permissions.
    """
    with drafting(path, mode) as draft:
        draft.write(data)
        draft.commit()


@contextlib.contextmanager
def drafting(path: Path, mode: int = 0o666) -> Iterator[Draft]:
    """`write_atomically` in steps. An `OSError` in the body is reported as one of this file."""
    try:
        target = os.path.realpath(path)
        is_there = os.path.exists(target)
        if not os.path.basename(path) or (is_there and not os.path.isfile(target)):
            raise ValueError("not the path of a regular file")
        with contextlib.closing(Draft(target, 0o600 if is_there else mode)) as draft:
            if is_there:
                draft.inherit_access(target)
            yield draft
    except (OSError, ValueError) as error:
        raise file_error("write", path, error) from None


def spare_inputs(destinations: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses to write a file that the same job reads, under whatever name."""
    for destination, source in itertools.product(filter(None, destinations), filter(None, inputs)):
        with contextlib.suppress(OSError, ValueError):
            if os.path.samefile(destination, source):
                raise FileError(
                    f"cannot write {quoted(os.fspath(destination))}: "
                    f"it is the input {quoted(os.fspath(source))}; choose another name"
                )


def file_error(action: str, path: Path, error: Exception) -> FileError:
    reason = getattr(error, "strerror", None) or error
    return FileError(f"cannot {action} {quoted(os.fspath(path))}: {reason}")
