"""Contexts."""

from __future__ import annotations

from ohai.capi import handles
from ohai.capi.boundary import export, required
from ohai.capi.native import CData, malloc_array, read_items
from ohai.capi.settings import Context, DeviceInfo


@export
def OH_AI_ContextCreate() -> int:
    return Context().handle


@export
def OH_AI_ContextDestroy(variable: CData) -> None:
    handles.destroy(variable, Context)


@export
def OH_AI_Inner_ContextNeedDestroy() -> int:
    return 1


@export
def OH_AI_ContextSetThreadNum(handle: int, threads: int) -> None:
    handles.get(handle, Context).threads = threads


@export
def OH_AI_ContextGetThreadNum(handle: int) -> int:
    return handles.get(handle, Context).threads


@export
def OH_AI_ContextSetThreadAffinityMode(handle: int, mode: int) -> None:
    handles.get(handle, Context).affinity_mode = mode if mode in (1, 2) else 0


@export
def OH_AI_ContextGetThreadAffinityMode(handle: int) -> int:
    return handles.get(handle, Context).affinity_mode


@export
def OH_AI_ContextSetThreadAffinityCoreList(handle: int, cores: CData, count: int) -> None:
    context = handles.get(handle, Context)
    context.cores = tuple(read_items(required(cores, "the list"), count, "the list"))


@export
def OH_AI_ContextGetThreadAffinityCoreList(handle: int, count: CData) -> CData:
    cores = handles.get(handle, Context).cores
    required(count, "the place for the count")[0] = len(cores)
    return malloc_array("int32_t", cores)


@export
def OH_AI_ContextSetEnableParallel(handle: int, is_parallel: bool) -> None:
    handles.get(handle, Context).is_parallel = is_parallel


@export
def OH_AI_ContextGetEnableParallel(handle: int) -> bool:
    return handles.get(handle, Context).is_parallel


@export
def OH_AI_ContextAddDeviceInfo(handle: int, device_handle: int) -> None:
    context = handles.get(handle, Context)
    if device := handles.find(device_handle, DeviceInfo):
        context.add(device)
