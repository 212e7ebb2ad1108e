"""Where diagnostics go. Names come from a model, and must stay one harmless part of a path."""

from __future__ import annotations

import itertools
import os

from ohai.support.files import Path, file_error

# Leaves room for a shape and a type within the 255 bytes that a file's name may have.
_LONGEST_STEM_BYTES = 120


def file_stem(name: str) -> str:
    """`/` becomes `.`, as in MindSpore Lite's dumps. None comes first: it would hide the file."""
    plain = "".join(c if c.isprintable() else "_" for c in name.replace("/", "."))
    stem = plain.encode()[-_LONGEST_STEM_BYTES:].decode(errors="ignore")
    return stem.lstrip(".") or "unnamed"


def make_folder(path: Path) -> str:
    """Gives the absolute path, which outlasts a change of the working directory."""
    try:
        os.makedirs(path, exist_ok=True)
    except (OSError, ValueError) as error:
        raise file_error("create the folder", path, error) from None
    return os.path.abspath(path)


def make_numbered_folder(parent: str) -> str:
    """A new folder with the first unused number. Threads and processes never get the same one."""
    paths = (os.path.join(parent, str(number)) for number in itertools.count())
    make_folder(parent)
    while True:
        path = next(paths)
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        except OSError as error:
            raise file_error("create the folder", path, error) from None
        return path


def is_usable(folder: str | None, maker: int) -> bool:
    """Whether a numbered folder is still there, and was made by this process, not its parent."""
    return folder is not None and maker == os.getpid() and os.path.isdir(folder)
