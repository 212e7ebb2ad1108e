"""Weights that lie in a `.msw` file beside the model.

The two files of a pair carry one identity: the weights in their header, and the model in each
record's `checkSum`. MindSpore Lite reads neither. Pairs that it writes have no identity.

The rename of the `.ms` file replaces a pair. Until then the old weights wait as
`<name>.msw.<identity>`, where the old model still finds them.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import stat
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ohai.errors import FileError, ModelError
from ohai.format.schema import Record
from ohai.format.weights.budget import Budget
from ohai.support.drafts import taking_turns
from ohai.support.files import Path, drafting, file_error
from ohai.support.text import quoted

if TYPE_CHECKING:  # Reading a model needs no encoder.
    from ohai.format.encoder import Piece

MAGIC = b"\x78\x56\x34\x12"
_HEADER_SIZE = 4096
_IDENTITY_OFFSET, _IDENTITY_SIZE = 8, 37
_IDENTITY = re.compile(r"ohai-[0-9a-f]{32}")
_NO_IDENTITY = "ohai-unmarked"
# Shapes, axes and the like stay in the model, where they can be read without the weights.
_SMALLEST_EXTERNAL = 256


def weights_path(model: Path) -> str:
    return os.fspath(model).removesuffix(".ms") + ".msw"


def move_data_out(tensors: Sequence[Record], model: Path) -> list[Piece]:
    """Gives the content of the weights file, and makes the records point into it."""
    import hashlib

    large = [t for t in tensors if len(t.get("data") or b"") >= _SMALLEST_EXTERNAL]
    pieces: list[Piece] = [tensor.pop("data") for tensor in large]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    identity = f"ohai-{digest.hexdigest()}"[:_IDENTITY_SIZE]
    shared = {"checkSum": identity, "location": os.path.basename(weights_path(model))}
    offset = _HEADER_SIZE
    for tensor, piece in zip(large, pieces, strict=True):
        tensor["externalData"] = [shared | {"offset": offset, "length": len(piece)}]
        offset += len(piece)
    header = MAGIC.ljust(_IDENTITY_OFFSET, b"\0") + identity.encode()
    return [header.ljust(_HEADER_SIZE, b"\0"), *pieces]


def save_pair(model: Path, content: bytes, weights: Sequence[Piece], mode: int) -> None:
    """After a failure or a kill at any point, `model` opens as the old pair or as the new one."""
    folder, name = os.path.split(weights_path(model))
    with drafting(model, mode) as new_model:
        path = _confined(name, folder)
        # The turn comes first, since another save takes the weights' file away for a moment.
        with taking_turns(path), drafting(weights_path(model), mode) as new_weights:
            if not os.path.exists(path):
                new_weights.inherit_access(os.fspath(model))
            new_model.write(content)
            new_weights.write(*weights)
            aside = _set_aside(path)
            try:
                new_weights.commit()
                new_model.commit()
            except BaseException:
                if not new_model.is_committed:
                    _put_back(aside, path)
                raise
            _remove_set_aside(path)


def _set_aside(path: str) -> str | None:
    if not os.path.exists(path):
        return None
    with _open(path) as file:
        aside = f"{path}.{_stored_identity(file)}"
    os.replace(path, aside)
    return aside


def _put_back(aside: str | None, path: str) -> None:
    if aside:
        os.replace(aside, path)
    elif os.path.exists(path):
        os.unlink(path)


def _remove_set_aside(path: str) -> None:
    """Also those of earlier saves that were killed."""
    folder, name = os.path.split(path)
    pattern = re.compile(rf"{re.escape(name)}\.({_IDENTITY.pattern}|{_NO_IDENTITY})")
    with contextlib.suppress(OSError):
        for stale in filter(pattern.fullmatch, os.listdir(folder)):
            os.unlink(os.path.join(folder, stale))


class WeightsReader:
    """It keeps its file open, so that a save meanwhile does not disturb it."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: io.BufferedReader | None = None
        self._opened: tuple[str, str] | None = None
        self.paths: set[str] = set()

    def read(self, entry: Record, budget: Budget) -> memoryview:
        """The bytes that an `ExternalData` record names. They are copied: the file may change."""
        location, offset, length = entry["location"], entry["offset"], entry["length"]
        try:
            file = self._file_of(location, _as_identity(entry["checkSum"]))
            status = os.fstat(file.fileno())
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

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = self._opened = None

    def _file_of(self, location: str, identity: str) -> io.BufferedReader:
        if self._file is not None and self._opened == (location, identity):
            return self._file
        if self._folder is None:
            raise FileError(
                f"its weights are in {quoted(location)}, and a model in memory has no folder to "
                "look in; load the model from its file"
            )
        path = _confined(location, self._folder)
        for candidate in path, f"{path}.{identity}":
            self.close()
            with contextlib.suppress(FileNotFoundError):
                self._file = _open(candidate)
                if _stored_identity(self._file) == identity:
                    self._opened = location, identity
                    self.paths.add(candidate)
                    return self._file
        os.stat(path)  # Says so if it is missing.
        raise ModelError(
            f"{quoted(location)} holds the weights of another model or version; "
            "copy both files again"
        )


def _stored_identity(file: io.BufferedReader) -> str:
    stored = os.pread(file.fileno(), _IDENTITY_SIZE, _IDENTITY_OFFSET)
    return _as_identity(stored.decode("latin-1"))


def _as_identity(text: str) -> str:
    return text if _IDENTITY.fullmatch(text) else _NO_IDENTITY


def _confined(location: str, folder: Path) -> str:
    root = os.path.realpath(folder)
    target = os.path.realpath(os.path.join(root, location))
    if os.path.commonpath([root, target]) != root:
        raise ModelError(
            f"its weights file {quoted(location)} lies outside the model's folder; "
            "put the file itself beside the model"
        )
    return target


def _open(path: str) -> io.BufferedReader:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ValueError("not a regular file")
    return os.fdopen(descriptor, "rb")
