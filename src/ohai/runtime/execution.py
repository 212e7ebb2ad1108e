"""Chooses what runs a model. A context without a device imports nothing of `ohai.devices`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.cpu import Executor, Program
from ohai.errors import DeviceError
from ohai.graph import Array, Value
from ohai.runtime import cores
from ohai.runtime.context import Context

if TYPE_CHECKING:
    from ohai.devices import DeviceOptions
    from ohai.devices.allocator import Allocator
    from ohai.devices.delegate import Delegate
    from ohai.devices.placement import Placement


class CpuOnly(Executor):
    """The CPU's executor, with the answers that a delegate gives about its device."""

    device = None

    def __init__(self, program: Program, threads: int, cpus: Sequence[int]) -> None:
        super().__init__(program, threads, cpus)
        self._file_graph = program.source

    @property
    def placement(self) -> list[Placement]:
        from ohai.devices.placement import all_on_cpu

        return all_on_cpu(self._file_graph)

    def allocators(self, values: Sequence[Value]) -> list[Allocator | None]:
        return [None] * len(values)

    def preprocess(self, settings: str, images: Sequence[Array]) -> list[Array]:
        from ohai.devices import NoPreprocessingError

        raise NoPreprocessingError("the CPU has no image preprocessing")


def with_device(context: Context, device: str | DeviceOptions | None) -> Context:
    if isinstance(device, str):
        from ohai.devices import DeviceOptions

        named = (context.device or DeviceOptions())._replace(device=device)
        return context._replace(device=None if device.upper() == "CPU" else named)
    return context if device is None else context._replace(device=device)


def executor_for(program: Program, context: Context, threads: int) -> CpuOnly | Delegate:
    cpus = cores.worker_cpus(context)
    if context.device is None:
        if not context.cpu:
            raise DeviceError("the context lists neither a device nor the CPU")
        return CpuOnly(program, threads, cpus)
    from ohai.devices.delegate import Delegate
    from ohai.devices.routing import Router

    router = Router(program, context.device, threads, context.cpu, context.cpu_nodes)
    return Delegate(program, router, threads, cpus)
