"""The installed distributions that a bundle draws on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ohai.errors import ConfigError
from ohai.support.text import quoted

OHAI = "ohai-lite"
DEVICES = "ohai.devices"

# Required for the commands and for building, and never imported by a C host.
_DESK_TOOLS = {"typer", "rich", "packaging"}
_LICENCE_WORDS = ("licen", "copying", "notice")


def device_plug_ins(names: Collection[str]) -> list[metadata.EntryPoint]:
    installed = {entry.name: entry for entry in metadata.entry_points(group=DEVICES)}
    for name in names:
        if name not in installed:
            raise ConfigError(
                f"there is no back end {quoted(name)}; choose from {', '.join(sorted(installed))}"
            )
    return [installed[name] for name in sorted(set(names))]


def distributions(
    extras: Collection[str], plug_ins: Collection[metadata.EntryPoint]
) -> dict[str, metadata.Distribution]:
    """ohai, the plug-ins, and all that they require. A back end of ohai's has an extra's name."""
    ohai = metadata.distribution(OHAI)
    if unknown := set(extras).difference(ohai.metadata.get_all("Provides-Extra") or ()):
        raise ConfigError(f"the installed ohai has no extra {min(unknown)}; install it again")
    found = {OHAI: ohai}
    wanted = _requirements(ohai, [*extras, *(entry.name for entry in plug_ins)])
    pending = [requirement for requirement in wanted if requirement.name not in _DESK_TOOLS]
    pending += [Requirement(entry.dist.name) for entry in plug_ins if entry.dist]
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if name not in found:
            found[name] = _installed(name)
            pending += _requirements(found[name], requirement.extras)
    return found


def _requirements(
    distribution: metadata.Distribution, extras: Collection[str]
) -> list[Requirement]:
    return [
        requirement
        for requirement in map(Requirement, distribution.requires or ())
        if requirement.marker is None
        or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    ]


def _installed(name: str) -> metadata.Distribution:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise ConfigError(f"the bundle needs the package {name}: pip install {name}") from None


def import_roots(distribution: metadata.Distribution) -> Iterator[Path]:
    """Its top-level packages and modules, wherever an editable install keeps them."""
    listed = (distribution.read_text("top_level.txt") or "").split()
    listed += [file.parts[0] for file in distribution.files or () if file.suffix in (".py", ".so")]
    listed += [entry.module for entry in distribution.entry_points.select(group=DEVICES)]
    for name in sorted({name.partition(".")[0] for name in listed}):
        if name.isidentifier() and not name.startswith("__") and (spec := find_spec(name)):
            yield from map(Path, spec.submodule_search_locations or [spec.origin or name])


def licence_files(distribution: metadata.Distribution) -> dict[Path, Path]:
    """Each by its path below the distribution's own folders."""
    return {
        Path(*(part for part in file.parts[1:] or file.parts if part != "licenses")): source
        for file in distribution.files or ()
        if file.suffix not in (".py", ".pyc")
        and any(word in file.name.lower() for word in _LICENCE_WORDS)
        and (source := Path(str(file.locate()))).is_file()
    }
