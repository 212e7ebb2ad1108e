"""Weights that lie in a `.msw` file beside the model."""

from __future__ import annotations

import os
import stat

import numpy as np

from ohai.errors import FileError, ModelError
from ohai.format.budget import Budget
from ohai.format.schema import Record
from ohai.support.files import Path, file_error
from ohai.support.text import quoted

MAGIC = b"\x78\x56\x34\x12"
HEADER = MAGIC.ljust(4096, b"\0")


def read_external(entry: Record, folder: Path | None, budget: Budget) -> memoryview:
    """The bytes that an `ExternalData` record names. They are copied: the file may change."""
    location, offset, length = entry["location"], entry["offset"], entry["length"]
    if folder is None:
        raise FileError(
            f"its weights are in {quoted(location)}, and a model in memory has no folder to "
            "look in; load the model from its file"
        )
    try:
        with open(_confined(location, folder), "rb", opener=_open_without_waiting) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("not a regular file")
            if offset < 0 or length < 0 or offset + length > status.st_size:
                raise ModelError(
                    f"its weights are {length} bytes at offset {offset} of {quoted(location)}, "
                    f"which has {status.st_size}; copy both files again"
                )
            budget.credit_file((status.st_dev, status.st_ino), status.st_size)
            budget.spend(length)
            data = np.empty(length, np.uint8).data
            file.seek(offset)
            if file.readinto(data) != length:
                raise ValueError("it shrank while it was being read")
            return data.toreadonly()
    except (OSError, ValueError) as error:
        raise file_error("read its weights from", location, error) from None


def _confined(location: str, folder: Path) -> str:
    root = os.path.realpath(folder)
    target = os.path.realpath(os.path.join(root, location))
    if os.path.commonpath([root, target]) != root:
        raise ModelError(
            f"its weights file {quoted(location)} lies outside the model's folder; "
            "put the file itself beside the model"
        )
    return target


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
