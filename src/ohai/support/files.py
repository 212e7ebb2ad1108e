"""Whole-file reads and writes that fail with a clear message and never half-way."""

from __future__ import annotations

import contextlib
import os
import stat

from ohai.errors import FileError
from ohai.support.text import quoted

Path = str | os.PathLike[str]


def read_bytes(path: Path) -> bytes:
    try:
        # Non-blocking, so that a pipe with no writer is refused instead of waited for.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise ValueError("not a regular file")
            return file.read()
    except (OSError, ValueError) as error:
        raise _failure("read", path, error) from None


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
        raise _failure("write", path, error) from None
    finally:
        if temporary is not None:
            with contextlib.suppress(OSError):
                os.unlink(temporary)


def _failure(verb: str, path: Path, error: Exception) -> FileError:
    reason = getattr(error, "strerror", None) or error
    return FileError(f"cannot {verb} {quoted(os.fspath(path))}: {reason}")
