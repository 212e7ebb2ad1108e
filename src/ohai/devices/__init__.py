"""NNRT devices: the interface that they implement, their list, and running models on them.

Importing this package is quick: it loads neither numpy nor any back end.
"""

from ohai.devices.device import Device, DeviceType, Executable, Feature, Preprocessor, Route
from ohai.devices.errors import DeviceLostError, NoPreprocessingError, PreprocessingError
from ohai.devices.options import (
    EXTENSION_NAMES,
    CompileOptions,
    DeviceOptions,
    PerformanceMode,
    Priority,
)
from ohai.devices.registry import find_device, list_devices

__all__ = [
    "EXTENSION_NAMES",
    "CompileOptions",
    "Device",
    "DeviceLostError",
    "DeviceOptions",
    "DeviceType",
    "Executable",
    "Feature",
    "NoPreprocessingError",
    "PerformanceMode",
    "PreprocessingError",
    "Preprocessor",
    "Priority",
    "Route",
    "find_device",
    "list_devices",
]
