"""The releases of MindSpore Lite that a file is judged for, oldest first."""

from __future__ import annotations

from enum import Enum

from ohai.errors import InputError


class Release(str, Enum):
    # The wheel for x86-64. No phone has it, but it is the only one that can be run beside ohai.
    V2_0 = "2.0.0"
    # The others are for ARM64, with OpenHarmony's patches and build options.
    V2_1_EARLY = "2.1-oh4.1"
    V2_1 = "2.1"
    V2_7 = "2.7"

    @classmethod
    def named(cls, name: str) -> Release:
        for release in cls:
            if release.value in (name, f"{name}.0", name.removesuffix(".0")):
                return release
        listed = ", ".join(f"{release.value} ({release.home})" for release in cls)
        raise InputError(f"there are no rules for release {name!r}; choose from {listed}")

    @property
    def home(self) -> str:
        return _HOMES[self]


_HOMES = {
    Release.V2_0: "the x86-64 wheel",
    Release.V2_1_EARLY: "OpenHarmony 4.1",
    Release.V2_1: "OpenHarmony 5.0",
    Release.V2_7: "the newest OpenHarmony",
}

Releases = tuple[Release, ...]

EVERY: Releases = tuple(Release)
WHEEL, PHONES = EVERY[:1], EVERY[1:]


def before(release: Release) -> Releases:
    return EVERY[: EVERY.index(release)]


def since(release: Release) -> Releases:
    return EVERY[EVERY.index(release) :]
