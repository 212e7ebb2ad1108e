"""Named arrays in .npz files, and single ones in .npy files."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from ohai.errors import FileError, InputError
from ohai.graph import Array
from ohai.support.files import read_bytes, write_atomically
from ohai.support.text import printable, quoted

ARRAY_SUFFIXES = (".npy", ".npz")
_DAMAGE = (ValueError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def load_arrays(path: str, names: Iterable[str] = ()) -> dict[str, Array]:
    """The array of a .npy file has the empty name. `names` come back as `save_arrays` took them."""
    content = io.BytesIO(read_bytes(path))
    try:
        if not content.getvalue().startswith((b"PK", np.lib.format.MAGIC_PREFIX)):
            raise ValueError("numpy did not write it")
        loaded = np.load(content, allow_pickle=False)
        stored = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        if not all(isinstance(array, np.ndarray) for array in stored.values()):
            raise ValueError("it holds other files too")
    except _DAMAGE as error:
        raise FileError(f"cannot read arrays from {quoted(path)}: {error}") from None
    own = {key: name for name, key in _keys(names).items() if name not in stored}
    return {own.get(key, key): array for key, array in stored.items()}


def save_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    content = io.BytesIO()
    if path.lower().endswith(".npz"):
        # Not `np.savez`, which takes the names as keywords, beside its own.
        with zipfile.ZipFile(content, "w") as archive:
            for name, key in _keys(arrays).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, arrays[name])
    elif path.lower().endswith(".npy") and len(arrays) == 1:
        np.save(content, next(iter(arrays.values())))
    else:
        raise InputError(f"{quoted(path)} must end in .npz; .npy will do for one output")
    write_atomically(path, content.getbuffer())


def _keys(names: Iterable[str]) -> dict[str, str]:
    """Arrays keep their names, except where unzipping would climb out of its folder."""
    taken: dict[str, str] = {}
    for name in dict.fromkeys(names):
        parts = printable(name).replace("\\", "_").split("/")
        key = "/".join("__" if part == ".." else part for part in parts)
        while key in taken:
            key += "_"
        taken[key] = name
    return {name: key for key, name in taken.items()}
