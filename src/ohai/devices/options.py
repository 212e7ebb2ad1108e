"""What a caller asks of a device, and the checked form of it that the device is given."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ohai.devices.device import Device

EXTENSION_NAMES = frozenset(
    {
        "AIPP",
        "BandMode",
        "CachePath",
        "CacheVersion",
        "DynamicDims",
        "InputDims",
        "ModelName",
        "NPU_FM_SHARED",
        "QuantBuffer",
        "QuantConfigData",
        "isProfiling",
        "opLayout",
    }
)


class PerformanceMode(IntEnum):
    NONE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3
    EXTREME = 4


class Priority(IntEnum):
    NONE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3


class DeviceOptions(NamedTuple):
    """An NNRT entry of a context. Nothing is checked until a model is built.

    `device` is a name, an id or a `Device`; 0 is the first. `extensions` are (key, value) pairs.
    """

    device: int | str | Device = 0
    performance_mode: int = PerformanceMode.NONE
    priority: int = Priority.NONE
    fp16: bool = False
    extensions: Sequence[tuple[str, bytes | str]] = ()


class CompileOptions(NamedTuple):
    """Settings for a feature that the device does not declare keep their defaults."""

    threads: int = 1
    performance_mode: PerformanceMode = PerformanceMode.NONE
    priority: Priority = Priority.NONE
    fp16: bool = False
    # From `BandMode`: UNSET, LOW, NORMAL or HIGH.
    bandwidth: str = "UNSET"
    # From `QuantBuffer`: the vendor's own settings.
    quantization: bytes | None = None
    # From `isProfiling`, as it was given.
    profiling: str | None = None
    # From `opLayout`: names of nodes for the driver's own CPU path.
    driver_cpu_nodes: tuple[str, ...] = ()
    # From `NPU_FM_SHARED`: models may share their intermediate memory.
    share_memory: bool = False
