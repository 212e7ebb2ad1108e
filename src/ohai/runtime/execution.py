"""Chooses what runs a model. A context without a device imports nothing of `ohai.devices`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.cpu import Executor, Program
from ohai.errors import DeviceError, InputError
from ohai.graph import Array, Value
from ohai.runtime import cores
from ohai.runtime.context import Context

if TYPE_CHECKING:
    from ohai.devices import DeviceOptions
    from ohai.devices.allocator import Allocator
    from ohai.devices.delegate import Delegate
    from ohai.devices.split.node_choice import Placement


class CpuOnly(Executor):
    """The CPU's executor, with the answers that a delegate gives about its device."""

    device = None

    def __init__(self, program: Program, threads: int, cpus: Sequence[int]) -> None:
        super().__init__(program, threads, cpus)
        self._file_graph = program.source

    @property
    def placement(self) -> list[Placement]:
        from ohai.devices.split.node_choice import all_on_cpu

        return all_on_cpu(self._file_graph)

    def allocators(self, values: Sequence[Value]) -> list[Allocator | None]:
        return [None] * len(values)

    def preprocess(self, settings: str, images: Sequence[Array]) -> list[Array]:
        from ohai.devices import NoPreprocessingError

        raise NoPreprocessingError("the CPU has no image preprocessing")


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


def executor_for(program: Program, context: Context, threads: int) -> CpuOnly | Delegate:
    if os.environ.get("OHAI_SIM_DEVICE"):  # An app that finds no device goes on to the CPU.
        from ohai.devices.registry import require_requested

        require_requested()
    cpus = cores.worker_cpus(context)
    device = _device_options(context.device)
    if device is None:
        if not context.cpu:
            raise DeviceError("the context lists neither a device nor the CPU")
        return CpuOnly(program, threads, cpus)
    from ohai.devices.delegate import Delegate
    from ohai.devices.split.route_choice import Router

    router = Router(program, device, threads, context.cpu, context.cpu_nodes)
    return Delegate(program, router, threads, cpus)
