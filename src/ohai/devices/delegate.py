"""Runs a model on a device, in the place of the CPU's executor.

For each set of input shapes the graph is rewritten so that every partition is one node, and the
result runs through the ordinary executor, which computes whatever is left.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai.cpu import CpuExecutor, Executor, Memory, NativeCall, Observer, Program
from ohai.devices.allocator import Allocator
from ohai.devices.arena import DeviceArena
from ohai.devices.device import Device, Feature
from ohai.devices.errors import NoPreprocessingError, blaming
from ohai.devices.split.node_choice import Placement
from ohai.devices.split.route_choice import Router, Routing
from ohai.graph import Array, TensorType, Value
from ohai.support.recent import Recent
from ohai.support.text import quoted

_SHAPES_KEPT = 4

# The input types that the device compiles for. None if no types can be found for it.
_Types = tuple[TensorType, ...] | None


class _Deployment(NamedTuple):
    types: _Types
    routing: Routing
    executor: CpuExecutor


class Delegate(Executor):
    def __init__(
        self, program: Program, router: Router, threads: int, cpus: Sequence[int], fp16: bool
    ) -> None:
        self._router, self._cpu_settings = router, (threads, cpus, fp16)
        self._cpu = CpuExecutor(program, *self._cpu_settings)
        self._current = _Deployment(None, Routing((), postponed=True), self._cpu)
        self._recent: Recent[_Deployment] = Recent(_SHAPES_KEPT)
        self._pinned: dict[_Types, _Deployment] = {}
        self._stays_on_cpu = self._has_used_device = False
        self._workspace: Array | None = None
        self._arena = DeviceArena(router.device.allocator) if router.device else None
        self._arena_is_lent = False

    @property
    def device(self) -> Device | None:
        """None unless it has some of the nodes."""
        return self._router.device if self._current.routing.program is not None else None

    @property
    def placement(self) -> list[Placement]:
        return list(self._current.routing.placement)

    def allocators(self, values: Sequence[Value]) -> list[Allocator | None]:
        device, boundary = self.device, self._current.routing.boundary
        return [device.allocator if device and value in boundary else None for value in values]

    def prepare(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if self._stays_on_cpu:
            return self._cpu.prepare(types)
        if self._has_used_device:
            self._router.check_resize(types)
        known = all(given.is_known for given in types)
        shapes = tuple(types) if known else self._router.stand_in(types)
        chosen = self._recent.get(shapes) or self._pinned.get(shapes) or self._deploy(shapes)
        self._arena_is_lent = False
        chosen.executor.set_workspace(self._workspace if self._fits(chosen) else None)
        results = (chosen.executor if known else self._cpu).prepare(types)
        if not self._fits(chosen):
            self._workspace = None  # For good: its owner may free it now.
        self._adopt(chosen)
        return results

    def keep_plan(self) -> None:
        self._current.executor.keep_plan()
        self._pinned[self._current.types] = self._current

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        device, executor = self.device, self._current.executor
        needs_arena = device is not None and Feature.HOST_MEMORY not in device.features
        if needs_arena and self._arena and self._workspace is None and not self._arena_is_lent:
            self._arena.lend_to(executor)
            self._arena_is_lent = True
        return executor.run(inputs, outputs, observer)

    def preprocess(self, settings: str, images: Sequence[Array]) -> list[Array]:
        device, preprocessor = self.device, self._current.routing.preprocessor
        if device is None or preprocessor is None:
            name = f"device {quoted(device.name)}" if device else "the CPU"
            raise NoPreprocessingError(f"{name} has no image preprocessing")
        with blaming(device.name, "preprocess"):
            return preprocessor(settings, images)

    @property
    def native_call(self) -> NativeCall | None:
        return None if self.device else self._cpu.native_call

    @property
    def workspace_size(self) -> int:
        return self._current.executor.workspace_size

    @property
    def memory(self) -> Memory:
        return self._current.executor.memory._replace(constants=self._cpu.memory.constants)

    def set_workspace(self, memory: Array | None) -> None:
        self._current.executor.set_workspace(memory)
        self._workspace, self._arena_is_lent = memory, False

    def _adopt(self, chosen: _Deployment) -> None:
        if not self._recent:  # The build decides whether the device is ever asked again.
            self._stays_on_cpu = chosen.routing.program is None and not chosen.routing.postponed
        self._current = chosen
        self._has_used_device |= self.device is not None
        if family := chosen.routing.family:  # Any other holds another copy of the weights.
            self._recent.keep_only(lambda old: old.routing.family is family)
        self._recent.put(chosen.types, chosen)

    def _fits(self, deployment: _Deployment) -> bool:
        needed = deployment.executor.workspace_size
        return self._workspace is None or self._workspace.nbytes >= needed

    def _deploy(self, types: _Types) -> _Deployment:
        routing = self._router.route(types)
        if routing.program is None:
            return _Deployment(types, routing, self._cpu)
        return _Deployment(types, routing, CpuExecutor(routing.program, *self._cpu_settings))
