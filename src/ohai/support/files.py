"""Whole-file reads and writes that fail with a clear message and never half-way."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import stat
from collections.abc import Iterator

from ohai.errors import FileError
from ohai.support.text import quoted

Path = str | os.PathLike[str]
# A file's bytes. A mapping is read and sliced like `bytes`, but compares by identity.
Content = bytes | mmap.mmap

_HUGE_PAGES_FROM = 8 << 20
_COMPARED_AT_ONCE = 1 << 16


def read_bytes(path: Path) -> bytes:
    with _reading(path) as file:
        return file.read()


def read_content(path: Path) -> Content:
    """A large file is copied into huge pages, which fill about three times as fast."""
    with _reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size >= _HUGE_PAGES_FROM:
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


def read_text(path: Path) -> str:
    """A text file as editors save it: UTF-8 or UTF-16, with any BOM and line ending."""
    raw = read_bytes(path)
    if raw[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = raw.decode("utf-16", "replace")
    else:
        text = raw.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, data: bytes | bytearray | memoryview, mode: int = 0o666) -> None:
    """Replace `path` with `data`. After a failure the old file is whole."""
    temporary = None
    try:
        target = os.path.realpath(path)
        if not os.fspath(path) or (os.path.exists(target) and not os.path.isfile(target)):
            raise ValueError("not the path of a regular file")
        temporary = os.path.join(os.path.dirname(target), f".ohai-{os.urandom(8).hex()}.tmp")
        with open(temporary, "xb", opener=lambda p, flags: os.open(p, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
        temporary = None
    except (OSError, ValueError) as error:
        raise file_error("write", path, error) from None
    finally:
        if temporary is not None:
            with contextlib.suppress(OSError):
                os.unlink(temporary)


def file_error(action: str, path: Path, error: Exception) -> FileError:
    reason = getattr(error, "strerror", None) or error
    return FileError(f"cannot {action} {quoted(os.fspath(path))}: {reason}")
