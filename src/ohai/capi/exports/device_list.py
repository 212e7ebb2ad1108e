"""The list of NNRT devices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ohai.capi import importing
from ohai.capi.boundary import export, forgive, note, read_string, required
from ohai.capi.native import CData, address_of, ffi, lib
from ohai.capi.settings import DeviceInfo
from ohai.errors import DeviceError, InputError
from ohai.support.text import decode, encode, quoted

if TYPE_CHECKING:
    from ohai.devices import Device

# By the address of each entry that a caller holds: its list, and its index there.
_entries: dict[int, tuple[CData, int]] = {}


def _devices() -> tuple[Device, ...]:
    def load_and_list() -> tuple[Device, ...]:
        from ohai.devices import list_devices

        return list_devices()

    return importing.imported(load_and_list)  # Listing imports the back ends.


def _entry(pointer: CData, offset: int = 0) -> CData:
    found = _entries.get(address_of(required(pointer, "the device description")))
    if found is None:
        note("device-list", "a phone would read a device list that is gone")
        raise InputError("the device description was destroyed, or is not from a device list")
    entries, index = found
    if index + offset >= len(entries):
        note("device-list", "a phone would point past the end of the device list")
        raise InputError(f"there is no entry {index + offset} in a list of {len(entries)} devices")
    return entries + index + offset


def _info_for(matches: list[Device], wanted: str) -> int:
    if not matches:
        raise DeviceError(f"there is no NNRT device {wanted}; `ohai devices` lists them")
    info = DeviceInfo(lib.OH_AI_DEVICETYPE_NNRT)
    info.device_id = matches[0].id
    return info.handle


@export
def OH_AI_GetAllNNRTDeviceDescs(count: CData) -> CData:
    required(count, "the place for the count")[0] = 0
    described = [(device.id, device.type, encode(device.name)) for device in _devices()]
    entries = ffi.new("NNRTDeviceDesc[]", described)
    for index in range(len(entries)):
        _entries[address_of(entries + index)] = entries, index
    count[0] = len(entries)
    return entries if described else ffi.NULL


@export
def OH_AI_GetElementOfNNRTDeviceDescs(entries: CData, index: int) -> CData:
    return _entry(entries, index)


@export
def OH_AI_DestroyAllNNRTDeviceDescs(variable: CData) -> None:
    if not variable or not variable[0]:
        return
    entries, position = _entries.get(address_of(variable[0]), (None, None))
    variable[0] = ffi.NULL
    if entries is None or position != 0:
        forgive("device-list", "this is not the start of a live device list")
        return
    for index in range(len(entries)):
        _entries.pop(address_of(entries + index), None)


@export
def OH_AI_GetDeviceIdFromNNRTDeviceDesc(entry: CData) -> int:
    return int(_entry(entry).id)


@export
def OH_AI_GetNameFromNNRTDeviceDesc(entry: CData) -> CData:
    return _entry(entry).name


@export
def OH_AI_GetTypeFromNNRTDeviceDesc(entry: CData) -> int:
    return int(_entry(entry).type)


@export
def OH_AI_CreateNNRTDeviceInfoByName(name: CData) -> int:
    wanted = decode(read_string(name, "the name"))
    return _info_for([d for d in _devices() if d.name == wanted], f"named {quoted(wanted)}")


@export
def OH_AI_CreateNNRTDeviceInfoByType(device_type: int) -> int:
    return _info_for([d for d in _devices() if d.type == device_type], f"of type {device_type}")
