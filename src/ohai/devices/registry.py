"""Finds devices through the entry-point group `ohai.devices`.

An entry point names a function that returns the devices present now. It is called at each
listing, so it must be quick.
"""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from ohai.devices.device import Device, DeviceType
from ohai.devices.errors import one_line
from ohai.errors import DeviceError
from ohai.support import log
from ohai.support.locks import Lock
from ohai.support.text import encode, quoted

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_LONGEST_NAME = 127
# These come with a library that may be installed for other reasons, so others go before them.
_GENERAL_PURPOSE = ("onnxruntime", "openvino")

_lock = Lock()
_reported: set[str] = set()


def list_devices() -> tuple[Device, ...]:
    """Every device, NPUs first. A plug-in that fails is reported on stderr, once, and skipped."""
    is_only_simulated = require_requested()
    found: dict[str, Device] = {}
    with _lock:
        for entry in _entry_points():
            if is_only_simulated and entry.name != "simulated":
                continue
            try:
                devices = [_checked(device) for device in entry.load()()]
            except (Exception, SystemExit) as error:
                _report(f"skipping the device plug-in {quoted(entry.name)}: {one_line(error)}")
                continue
            for device in devices:
                if found.setdefault(device.name, device) is not device:
                    _report(f"skipping a second device named {quoted(device.name)}")
    return tuple(sorted(found.values(), key=lambda device: not device.name.startswith("NPU_")))


def require_requested() -> bool:
    """Raises ConfigError if OHAI_SIM_DEVICE is faulty. Gives whether it hides other back ends."""
    if not os.environ.get("OHAI_SIM_DEVICE"):
        return False
    from ohai.devices.backends import simulated

    return simulated.requested().hides_installed


def find_device(wanted: int | str) -> Device | None:
    """The device of this name or id. The id 0 is the first device."""
    return next((d for d in list_devices() if wanted in (0, d.name, d.id)), None)


def choose_device(wanted: int | str | Device) -> Device | None:
    """As `find_device`, except that an unknown name is an error: it is likely to be a typo."""
    if isinstance(wanted, Device):
        return wanted
    device = find_device(wanted)
    if device is None and isinstance(wanted, str):
        names = ", ".join(quoted(device.name) for device in list_devices())
        advice = f"the devices are {names}" if names else "for one: pip install onnx onnxruntime"
        raise DeviceError(f"there is no device {quoted(wanted)}; {advice}")
    return device


@functools.cache
def _entry_points() -> list[EntryPoint]:
    from importlib.metadata import entry_points

    try:
        entries = {(e.name, e.value): e for e in entry_points(group="ohai.devices")}
    except Exception as error:  # Any installed package's damaged metadata ends up here.
        _report(f"cannot look for device plug-ins: {one_line(error)}")
        return []
    return sorted(entries.values(), key=lambda entry: (entry.name in _GENERAL_PURPOSE, entry.name))


def _checked(device: object) -> Device:
    if not isinstance(device, Device):
        raise DeviceError(f"it returned a {type(device).__name__}, which is not a Device")
    if not 0 < len(encode(device.name)) <= _LONGEST_NAME or "\0" in device.name:
        raise DeviceError(f"the name {quoted(device.name)} must be 1 to {_LONGEST_NAME} bytes")
    if not isinstance(device.type, DeviceType):
        raise DeviceError(f"the type of {quoted(device.name)} is not a DeviceType")
    return device


def _report(message: str) -> None:
    if message not in _reported:
        _reported.add(message)
        log.warning(message)
