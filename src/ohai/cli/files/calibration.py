"""Calibration samples, from folders of .bin files, arrays or images."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ohai.cli.files import images, inputs
from ohai.cli.files.images import Preparation
from ohai.cli.options import Layout
from ohai.cli.output import Progress
from ohai.errors import InputError
from ohai.graph import Array, Value
from ohai.support.files import file_error
from ohai.support.text import quoted


class Folders(NamedTuple):
    """The files of each input's folder, in the order of their names, are read one at a time.

    A folder is `NAME:FOLDER` or, for the inputs in order, just `FOLDER`. A folder of .npz files
    serves all the inputs. `suffixes` are the files to take; with none, all are.
    """

    folders: Sequence[str]
    how: Preparation
    most: int | None = None
    suffixes: tuple[str, ...] = (".npy", ".npz", ".bin", ".raw", *images.SUFFIXES)
    layout: Layout | None = None

    def read(self, values: Sequence[Value], report: Progress) -> Iterator[list[Array]]:
        columns = [self._files(folder, values) for folder in self.folders]
        counts = sorted({len(column) for column in columns})
        if len(counts) > 1:
            raise InputError(f"the calibration folders hold {counts[0]} and {counts[-1]} files")
        for done, sources in enumerate(zip(*columns, strict=True)):
            report("calibrate", done, counts[0])
            yield inputs.read_inputs(values, sources, {}, self.layout, self.how)

    def paths(self) -> list[str]:
        """Those of all the files that may be samples."""
        texts = [*self.folders, *(entry.replace(":", "=") for entry in self.folders)]
        folders = filter(os.path.isdir, map(str.strip, inputs.files_of(texts)))
        patterns = (os.path.join(glob.escape(folder), "*") for folder in folders)
        found = (path for pattern in patterns for path in glob.glob(pattern))
        return [path for path in found if path.lower().endswith(self.suffixes or "")]

    def _files(self, entry: str, values: Sequence[Value]) -> list[str]:
        """As sources for `read_inputs`."""
        name, folder = _split(entry, values)
        try:
            names = sorted(e.name for e in os.scandir(folder) if e.is_file())
        except (OSError, ValueError) as error:
            raise file_error("read the calibration folder", folder, error) from None
        names = [
            n for n in names if not n.startswith(".") and n.lower().endswith(self.suffixes or "")
        ]
        if not names:
            kinds = f" of {', '.join(self.suffixes)}" if self.suffixes else ""
            raise InputError(f"the calibration folder {quoted(folder)} holds no files{kinds}")
        prefix = "" if name is None else f"{name}="
        return [prefix + os.path.join(folder, file) for file in names[: self.most]]


def _split(entry: str, values: Sequence[Value]) -> tuple[str | None, str]:
    for name in sorted((value.name for value in values), key=len, reverse=True):
        rest = entry.removeprefix(name).lstrip()
        if entry.startswith(name) and rest[:1] in (":", "="):
            return name, rest[1:].strip()
    if (":" in entry or "=" in entry) and not os.path.isdir(entry):
        listed = ", ".join(quoted(value.name) for value in values)
        raise InputError(
            f"{quoted(entry)} is no folder, and starts with none of the inputs {listed}"
        )
    return None, entry
