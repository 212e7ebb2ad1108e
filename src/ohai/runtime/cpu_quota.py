"""How many CPUs' worth of time the process's control groups allow, as a container's limit does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ohai.support.integers import divide_up

PROCESS_FOLDER = "/proc/self"

# By the type of a hierarchy's file system: the files that hold its quota and then its period.
_QUOTA_FILES = {"cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cgroup2": ("cpu.max",)}


def cpu_quota() -> int | None:
    """The tightest quota, rounded up to whole CPUs; None if there is none."""
    quotas = []
    for kind, folder in _groups():
        words = " ".join(_read(folder, name) for name in _QUOTA_FILES[kind]).split()
        if len(words) == 2 and all(word.isdigit() for word in words):  # Not "max" or -1.
            quota, period = map(int, words)
            quotas.append(divide_up(quota, period))
    return min(quotas, default=None)


def _groups() -> Iterator[tuple[str, str]]:
    """The kind and folder of each group that the process is in, directly or through a child."""
    paths = _own_paths()
    for line in _read(PROCESS_FOLDER, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind = source.partition(" ")[0]
        if kind not in paths:
            continue
        options = source.rpartition(" ")[2].split(",")
        if kind == "cgroup" and "cpu" not in options:
            continue
        root, mount_point = map(_unescaped, mount.split(" ")[3:5])
        # A container's mount shows only the part of the hierarchy below `root`.
        steps = os.path.relpath(paths[kind], root).split(os.sep)
        if steps[0] != os.pardir:
            for depth in range(len(steps) + 1):
                yield kind, os.path.join(mount_point, *steps[:depth])


def _own_paths() -> dict[str, str]:
    paths = {}
    for line in _read(PROCESS_FOLDER, "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if path and not controllers:
            paths["cgroup2"] = path
        elif "cpu" in controllers.split(","):
            paths["cgroup"] = path
    return paths


def _unescaped(path: str) -> str:
    """The kernel writes a space in a mount's path as an octal escape."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)


def _read(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
