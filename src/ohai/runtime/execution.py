"""Chooses what runs a model. A context without a device imports nothing of `ohai.devices`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.cpu import Program
from ohai.errors import DeviceError, InputError
from ohai.runtime.context import Context

if TYPE_CHECKING:
    from ohai.devices import DeviceOptions
    from ohai.devices.delegate import Delegate


def with_device(context: Context, device: str | DeviceOptions | None) -> Context:
    """The context with its device, or else `device`, spelled out as options."""
    options = _device_options(context.device)
    return context._replace(device=options if device is None else _device_options(device, options))


def _device_options(
    device: str | int | DeviceOptions | None, settings: DeviceOptions | None = None
) -> DeviceOptions | None:
    """None for the CPU. A name or an id takes its other options from `settings`."""
    if device is None or (isinstance(device, str) and device.upper() == "CPU"):
        return None
    from ohai.devices import DeviceOptions

    if isinstance(device, str | int):
        return (settings or DeviceOptions())._replace(device=device)
    if not isinstance(device, DeviceOptions):
        raise InputError(f"a device is a name or DeviceOptions, not {type(device).__name__}")
    return device


def delegate_for(
    program: Program, context: Context, threads: int, cpus: Sequence[int]
) -> Delegate | None:
    """None if the context lists the CPU alone."""
    if os.environ.get("OHAI_SIM_DEVICE"):  # An app that finds no device goes on to the CPU.
        from ohai.devices.registry import require_requested

        require_requested()
    device = _device_options(context.device)
    if device is None:
        if not context.cpu:
            raise DeviceError("the context lists neither a device nor the CPU")
        return None
    from ohai.devices.delegate import Delegate
    from ohai.devices.split.route_choice import Router

    router = Router(program, device, threads, context.cpu, context.cpu_nodes)
    return Delegate(program, router, threads, cpus, context.fp16)
