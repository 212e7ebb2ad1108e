"""Where and on how many threads a model runs."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ohai.devices import DeviceOptions


class Affinity(IntEnum):
    NONE = 0
    BIG_CORES = 1
    LITTLE_CORES = 2


class Context(NamedTuple):
    """`threads` 0 lets ohai choose. `cores` outranks `affinity`; both steer only ohai's workers.

    `device`, a name or `DeviceOptions`, gets the first pick of nodes, except those named in
    `cpu_nodes`. Without `cpu`, a node that it leaves fails the build.

    With `fp16`, the CPU holds large float32 weights as float16. It still computes in float32.
    """

    threads: int = 0
    affinity: Affinity = Affinity.NONE
    cores: tuple[int, ...] = ()
    device: str | DeviceOptions | None = None
    cpu: bool = True
    cpu_nodes: tuple[str, ...] = ()
    fp16: bool = False
