"""Turns a context's wishes into a thread count and a set of CPUs."""

from __future__ import annotations

import os

from ohai.errors import InputError
from ohai.runtime.context import Affinity, Context
from ohai.runtime.cpu_quota import cpu_quota

# Small models stop gaining at about this many threads, and the host has work of its own.
_MOST_THREADS_BY_DEFAULT = 4


def thread_count(context: Context) -> int:
    if context.threads < 0:
        raise InputError(f"the thread count must not be negative, and is {context.threads}")
    wanted = context.threads or _MOST_THREADS_BY_DEFAULT
    return 1 if wanted == 1 else min(wanted, cpu_count())


def cpu_count() -> int:
    """How many threads can be busy at once. More would spend a quota early, and then all wait."""
    allowed = len(_allowed())
    return min(allowed, cpu_quota() or allowed)


def worker_cpus(context: Context) -> tuple[int, ...]:
    """The CPUs that workers may use; empty to leave it to the system."""
    allowed = _allowed()
    listed = tuple(cpu for cpu in dict.fromkeys(context.cores) if cpu in allowed)
    if listed or context.affinity == Affinity.NONE:
        return listed
    speeds = {cpu: _speed(cpu) for cpu in sorted(allowed)}
    ranked = sorted(speeds, key=speeds.__getitem__, reverse=context.affinity == Affinity.BIG_CORES)
    # Every core as fast as one that is needed, so that equal cores are never told apart.
    needed = {speeds[cpu] for cpu in ranked[: thread_count(context)]}
    return tuple(cpu for cpu in ranked if speeds[cpu] in needed)


def _allowed() -> set[int]:
    """The process's CPUs too, because the calling thread may be pinned to one."""
    return os.sched_getaffinity(0) | os.sched_getaffinity(os.getpid())


def _speed(cpu: int) -> int:
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        try:
            with open(f"/sys/devices/system/cpu/cpu{cpu}/{name}", "rb") as file:
                return int(file.read())
        except (OSError, ValueError):
            continue
    return 0
