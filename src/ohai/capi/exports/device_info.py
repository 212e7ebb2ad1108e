"""Device infos."""

from __future__ import annotations

from ohai.capi import handles, importing
from ohai.capi.boundary import export, export_failing_with, read_string, required
from ohai.capi.native import CData, lib, malloc_string, read_items
from ohai.capi.settings import DeviceInfo
from ohai.errors import InputError
from ohai.support.text import decode, quoted

_TYPE_NAMES: dict[int, str] = {
    getattr(lib, f"OH_AI_DEVICETYPE_{name}"): name for name in ("CPU", "GPU", "KIRIN_NPU", "NNRT")
}


def _of_type(handle: int, *type_names: str) -> DeviceInfo:
    info = handles.get(handle, DeviceInfo)
    name = _TYPE_NAMES[info.device_type]
    if name not in type_names:
        raise InputError(f"this applies to {', '.join(type_names)}, and the device is {name}")
    return info


@export
def OH_AI_DeviceInfoCreate(device_type: int) -> int:
    if device_type not in _TYPE_NAMES:
        raise InputError(f"{device_type} is not a device type")
    return DeviceInfo(device_type).handle


@export
def OH_AI_DeviceInfoDestroy(variable: CData) -> None:
    handles.destroy(variable, DeviceInfo)


@export_failing_with(lib.OH_AI_DEVICETYPE_INVALID)
def OH_AI_DeviceInfoGetDeviceType(handle: int) -> int:
    return handles.get(handle, DeviceInfo).device_type


@export
def OH_AI_DeviceInfoSetProvider(handle: int, provider: CData) -> None:
    handles.get(handle, DeviceInfo).provider = read_string(provider, "the provider")


@export
def OH_AI_DeviceInfoGetProvider(handle: int) -> CData:
    return malloc_string(handles.get(handle, DeviceInfo).provider)


@export
def OH_AI_DeviceInfoSetProviderDevice(handle: int, device: CData) -> None:
    handles.get(handle, DeviceInfo).provider_device = read_string(device, "the device's name")


@export
def OH_AI_DeviceInfoGetProviderDevice(handle: int) -> CData:
    return malloc_string(handles.get(handle, DeviceInfo).provider_device)


@export
def OH_AI_DeviceInfoSetEnableFP16(handle: int, fp16: bool) -> None:
    _of_type(handle, "CPU", "GPU", "NNRT").fp16 = fp16


@export
def OH_AI_DeviceInfoGetEnableFP16(handle: int) -> bool:
    return _of_type(handle, "CPU", "GPU", "NNRT").fp16


@export
def OH_AI_DeviceInfoSetFrequency(handle: int, frequency: int) -> None:
    _of_type(handle, "KIRIN_NPU").frequency = frequency


@export_failing_with(-1)
def OH_AI_DeviceInfoGetFrequency(handle: int) -> int:
    return _of_type(handle, "KIRIN_NPU").frequency


@export
def OH_AI_DeviceInfoSetDeviceId(handle: int, device_id: int) -> None:
    _of_type(handle, "NNRT").device_id = device_id


@export
def OH_AI_DeviceInfoGetDeviceId(handle: int) -> int:
    return _of_type(handle, "NNRT").device_id


@export
def OH_AI_DeviceInfoSetPerformanceMode(handle: int, mode: int) -> None:
    _of_type(handle, "NNRT").performance_mode = mode


@export
def OH_AI_DeviceInfoGetPerformanceMode(handle: int) -> int:
    return _of_type(handle, "NNRT").performance_mode


@export
def OH_AI_DeviceInfoSetPriority(handle: int, priority: int) -> None:
    _of_type(handle, "NNRT").priority = priority


@export
def OH_AI_DeviceInfoGetPriority(handle: int) -> int:
    return _of_type(handle, "NNRT").priority


@export
def OH_AI_DeviceInfoAddExtension(handle: int, name: CData, value: CData, size: int) -> None:
    key = decode(read_string(name, "the name"))
    required(value, "the value")
    info = _of_type(handle, "NNRT")
    if key not in (known := importing.call(_extension_names)):
        raise InputError(f"{quoted(key)} is not one of {', '.join(sorted(known))}")
    info.extensions.append((key, read_items(value, size, "the value")))


def _extension_names() -> frozenset[str]:
    from ohai.devices import EXTENSION_NAMES

    return EXTENSION_NAMES
