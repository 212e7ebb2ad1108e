"""Compiled partitions kept on disk, under `CachePath`.

One model's cache is one uncompressed zip file, `<ModelName>cache.nncache`. Its member `manifest`
is the line `ohai-nncache <format> <CacheVersion> <digest>`, where the digest covers the graph, the
device and the options. Every other member is a saved executable, named by the digest of its
partition and shapes. The zip's checksums reveal damage, and the file is only ever replaced whole.

A model without a name that finds another in `cache.nncache` uses `+<digest>cache.nncache`.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

import numpy as np

from ohai.errors import ConfigError, FileError
from ohai.graph import Graph, Value
from ohai.support import log
from ohai.support.drafts import taking_turns
from ohai.support.files import read_bytes, write_atomically
from ohai.support.text import encode, quoted

_MAGIC = "ohai-nncache"
_FORMAT = 1
_MANIFEST = "manifest"
_LONGEST_MANIFEST = 1024
_LONGEST_PREFIX = 200
_SUFFIX = "cache.nncache"
# No name gives such a prefix. Each update of a model leaves one behind, so the oldest are removed.
_UNNAMED = re.compile(rf"\+[0-9a-f]+{re.escape(_SUFFIX)}")
_MOST_UNNAMED = 16


class Cache:
    def __init__(self, directory: str, model_name: str, version: int, digest: str) -> None:
        if not os.path.isdir(directory):
            raise ConfigError(f"the CachePath {quoted(directory)} is not a directory")
        self._directory = os.path.abspath(directory)
        self._home = os.path.join(self._directory, _prefix(model_name) + _SUFFIX)
        self._spare = None if model_name else os.path.join(self._directory, f"+{digest}{_SUFFIX}")
        self._version = version
        self._digest = digest

    def read(self) -> dict[str, bytes]:
        """The saved executables that are still good. Raises ConfigError if they are newer."""
        return self._read(self._path())

    def add(self, saved: Mapping[str, bytes]) -> None:
        """Store executables beside those that are there. A failure costs only the next build."""
        manifest = f"{_MAGIC} {_FORMAT} {self._version} {self._digest}\n".encode()
        try:
            # Read again under the lock: another process may have written a newer version since.
            with taking_turns(self._home):
                path = self._path()
                write_atomically(path, _zip({_MANIFEST: manifest, **self._read(path), **saved}))
                if path == self._spare:
                    self._remove_oldest()
        except (ConfigError, FileError, OSError) as error:
            log.warning(f"the compiled model was not cached: {error}")

    def _path(self) -> str:
        if self._spare is None:
            return self._home
        is_taken = os.path.exists(self._spare) or _owner(self._home) not in (None, self._digest)
        return self._spare if is_taken else self._home

    def _remove_oldest(self) -> None:
        names = filter(_UNNAMED.fullmatch, os.listdir(self._directory))
        paths = [os.path.join(self._directory, name) for name in names]
        for path in sorted(paths, key=os.path.getmtime)[:-_MOST_UNNAMED]:
            os.unlink(path)

    def _read(self, path: str) -> dict[str, bytes]:
        try:
            members = _unzip(read_bytes(path))
            magic, format_, stored_version, digest = members.pop(_MANIFEST).decode().split()
            version = int(stored_version)
        except Exception as error:  # Damage shows as a dozen kinds of exception.
            log.debug(f"no usable cache in {quoted(path)}: {error}")
            return {}
        if (magic, format_) != (_MAGIC, str(_FORMAT)):
            return {}
        if version > self._version:
            raise ConfigError(
                f"{quoted(path)} has the CacheVersion {version}, which is newer than "
                f"{self._version}; ask for that version or delete the file"
            )
        return members if (version, digest) == (self._version, self._digest) else {}


def digest_of(*parts: object) -> str:
    """A fingerprint of graphs, arrays, containers of them, and anything with a faithful repr."""
    state = hashlib.sha256()
    for chunk in _chunks(parts):
        state.update(chunk)
    return state.hexdigest()


def _chunks(part: object) -> Iterator[bytes | memoryview]:
    if isinstance(part, Graph):
        yield from _chunks(_structure(part))
    elif isinstance(part, np.ndarray):
        yield f"{part.dtype.str}{part.shape}".encode()
        yield np.ascontiguousarray(part).reshape(-1).view(np.uint8).data
    elif isinstance(part, Mapping):
        yield from _chunks(sorted(part.items()))
    elif isinstance(part, list | tuple):
        yield b"("
        for item in part:
            yield from _chunks(item)
        yield b")"
    else:
        yield f"{part!a},".encode()


def _structure(graph: Graph) -> list[object]:
    numbers = {value: number for number, value in enumerate(graph.values())}

    def numbered(values: Iterable[Value]) -> list[int]:
        return [numbers[value] for value in values]

    return [
        [(value.type, value.data) for value in numbers],
        [
            (n.name, n.op.primitive, n.op.attributes, numbered(n.inputs), numbered(n.outputs))
            for n in graph.nodes
        ],
        numbered(graph.inputs),
        numbered(graph.outputs),
    ]


def _prefix(model_name: str) -> str:
    """The name as part of a file name, which cannot lead out of the directory."""
    prefix = quote(encode(model_name), safe="")
    return prefix if len(prefix) <= _LONGEST_PREFIX else digest_of(model_name)


def _zip(members: Mapping[str, bytes]) -> memoryview:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getbuffer()


def _unzip(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > len(content):
            raise ValueError("its members are larger than the file")
        return {member.filename: archive.read(member) for member in members}


def _owner(path: str) -> str | None:
    """The digest in a file's manifest, without reading its executables."""
    with contextlib.suppress(Exception):
        if os.path.isfile(path):
            with zipfile.ZipFile(path) as archive, archive.open(_MANIFEST) as manifest:
                return manifest.read(_LONGEST_MANIFEST).decode().split()[3]
    return None
