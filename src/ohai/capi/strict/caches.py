"""A phone's device cache trusts its name and version, so a second model gets the first's code."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import NamedTuple

from ohai.capi import handles, importing
from ohai.capi.arguments import read_content, read_path
from ohai.capi.boundary import forgive
from ohai.capi.model import Model
from ohai.capi.native import CData, lib
from ohai.capi.settings import Context
from ohai.capi.strict.registry import after, before
from ohai.errors import Error
from ohai.support.files import read_bytes, write_atomically
from ohai.support.text import encode, quoted

_BUILDS = "OH_AI_ModelBuild(FromFile)?"


class _Claim(NamedTuple):
    """A model's use of a cache. It is kept in a file, as two programs may share the cache."""

    directory: str
    name: str
    version: int
    digest: str

    @property
    def _path(self) -> str:
        name = hashlib.sha256(encode(self.name)).hexdigest()[:16]
        return os.path.join(self.directory, f"+strict-{name}.nncache")

    def holder(self) -> str | None:
        """The digest of the model that first used this name and version."""
        with contextlib.suppress(Error, ValueError):
            version, digest = read_bytes(self._path).decode().split()
            if int(version) == self.version:
                return digest
        return None

    def record(self) -> None:
        with contextlib.suppress(Error):  # The cache has the same trouble, and says so.
            write_atomically(self._path, f"{self.version} {self.digest}\n".encode())


@before(_BUILDS)
def cache_of_another_model(model: int, *given: CData) -> None:
    claim = _claim(*given)
    if claim and claim.holder() not in (None, claim.digest):
        forgive(
            "shared-cache",
            f"another model is cached in {quoted(claim.directory)} with the ModelName "
            f"{quoted(claim.name)} and the CacheVersion {claim.version}, and a phone would load "
            "that; change the name, or raise the version",
        )


@after(_BUILDS)
def cache_taken(model: int, *given: CData) -> None:
    claim = _claim(*given)
    if claim and handles.get(model, Model).engine.device and claim.holder() is None:
        claim.record()


def _claim(*given: CData) -> _Claim | None:
    """From a build's arguments. None without a cache, or where the build will report a fault."""
    *source, _, handle = given
    context = handles.peek(handle, Context)
    device = context.first(lib.OH_AI_DEVICETYPE_NNRT) if context else None
    if device is None:
        return None

    def claim() -> _Claim | None:
        from ohai.devices import DeviceOptions
        from ohai.devices.extensions import Extensions

        extensions = Extensions(DeviceOptions(extensions=device.extensions))
        if not (directory := extensions.text("CachePath")):
            return None
        content = read_content(*source) if len(source) == 2 else read_bytes(read_path(*source))
        name, digest = extensions.text("ModelName") or "", hashlib.sha256(content).hexdigest()
        return _Claim(directory, name, extensions.cache_version(), digest)

    with contextlib.suppress(Error):
        return importing.imported(claim)
    return None
