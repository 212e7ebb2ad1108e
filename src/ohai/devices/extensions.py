"""Reads the byte strings of a device entry's extensions."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

from ohai.devices.device import Feature
from ohai.devices.options import (
    EXTENSION_NAMES,
    CompileOptions,
    DeviceOptions,
    PerformanceMode,
    Priority,
)
from ohai.errors import ConfigError
from ohai.graph import Shape
from ohai.support.text import decode, dims, encode, quoted

_Level = TypeVar("_Level", bound=IntEnum)

_MOST_EXTENSIONS = 200
_RESERVED_VERSION = 0xFFFF_FFFF
_BANDWIDTHS = {f"HIAI_BANDMODE_{level}": level for level in ("LOW", "NORMAL", "HIGH")}


class Extensions:
    """Each accessor raises ConfigError for a value that fails the compilation."""

    def __init__(self, options: DeviceOptions) -> None:
        self._options = options
        self._pairs = [
            (key, encode(value) if isinstance(value, str) else bytes(value))
            for key, value in options.extensions
        ]
        for key, _ in self._pairs:
            if key not in EXTENSION_NAMES:
                known = ", ".join(sorted(EXTENSION_NAMES))
                raise ConfigError(f"there is no extension {quoted(key)}; the keys are {known}")

    def text(self, key: str) -> str | None:
        value = self._first(key)
        return None if value is None else _as_text(value)

    def compile_options(self, features: Feature, threads: int) -> CompileOptions:
        if len(self._pairs) > _MOST_EXTENSIONS:
            raise ConfigError(f"{len(self._pairs)} extensions are more than {_MOST_EXTENSIONS}")
        quantization = self._first("QuantBuffer", "QuantConfigData")
        if quantization == b"":
            raise ConfigError("the extension QuantBuffer is empty")
        asked = self._options
        mode = asked.performance_mode if Feature.PERFORMANCE_MODE in features else 0
        priority = asked.priority if Feature.PRIORITY in features else 0
        return CompileOptions(
            threads=threads,
            performance_mode=_level(PerformanceMode, mode, "performance mode"),
            priority=_level(Priority, priority, "priority"),
            fp16=asked.fp16 and Feature.FP16 in features,
            bandwidth=_BANDWIDTHS.get(self.text("BandMode") or "", "UNSET"),
            quantization=quantization,
            profiling=self.text("isProfiling"),
            driver_cpu_nodes=tuple(_as_text(v) for key, v in self._pairs if key == "opLayout"),
            share_memory=self._first("NPU_FM_SHARED") is not None,
        )

    def cache_version(self) -> int:
        """Read as C's `atol` reads it, then cut to 32 bits."""
        number = re.match(r"\s*([+-]?)0*(\d{1,20})", self.text("CacheVersion") or "", re.ASCII)
        value = int(number[1] + number[2]) if number else 0
        version = max(-(1 << 63), min(value, (1 << 63) - 1)) & 0xFFFF_FFFF
        if version == _RESERVED_VERSION:
            raise ConfigError(f"the CacheVersion {version} is reserved")
        return version

    def allowed_shapes(self, ranks: Sequence[int]) -> list[list[Shape]]:
        """The inputs' shapes for each group of `DynamicDims`."""
        pattern = self._integers("InputDims")
        if pattern is None:
            return []
        if len(pattern) != sum(ranks):
            raise ConfigError(
                f"InputDims has {len(pattern)} numbers, and the inputs have {sum(ranks)} dimensions"
            )
        free = pattern.count(-1)
        if not free or min(pattern) < -1:
            raise ConfigError(f"InputDims {dims(pattern)} must hold sizes and at least one -1")
        sizes = self._integers("DynamicDims") or ()
        if len(sizes) % free or min(sizes, default=1) < 1:
            raise ConfigError(f"DynamicDims {dims(sizes)} must be groups of {free} sizes above 0")
        groups = [sizes[start : start + free] for start in range(0, len(sizes), free)]
        return [_fill(pattern, group, ranks) for group in groups]

    def _first(self, *keys: str) -> bytes | None:
        return next((value for key, value in self._pairs if key in keys), None)

    def _integers(self, key: str) -> Shape | None:
        value = self._first(key)
        if value is None:
            return None
        if len(value) % 4:
            raise ConfigError(f"{key} must be an array of int32, and has {len(value)} bytes")
        return struct.unpack(f"={len(value) // 4}i", value)


def _as_text(value: bytes) -> str:
    return decode(value.removesuffix(b"\0"))


def _level(kind: type[_Level], value: int, what: str) -> _Level:
    if not 0 <= value < len(kind):
        raise ConfigError(f"the {what} must be 0 to {len(kind) - 1}, not {value}")
    return kind(value)


def _fill(pattern: Shape, group: Shape, ranks: Sequence[int]) -> list[Shape]:
    free_sizes = iter(group)
    sizes = (next(free_sizes) if size == -1 else size for size in pattern)
    return [tuple(next(sizes) for _ in range(rank)) for rank in ranks]
