"""The model manager of ohai.h. Its work is in `capi.service`, which only a manager's user loads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ohai.capi import handles, importing, memory
from ohai.capi.arguments import read_content, read_path
from ohai.capi.boundary import export, required
from ohai.capi.native import CData

if TYPE_CHECKING:
    from ohai.capi.service import Service


class Manager(handles.Handled):
    noun = "manager"

    def __init__(self, service: Service) -> None:
        super().__init__()
        self.service = service

    def destroy(self) -> None:
        self.service.close()
        self.end()


def _service(handle: int) -> Service:
    return handles.get(handle, Manager).service


@export
def OHAI_ManagerCreate(workers: int) -> int:
    def create() -> Service:
        from ohai.capi.service import Service

        return Service(workers)

    return Manager(importing.imported(create)).handle


@export
def OHAI_ManagerDestroy(variable: CData) -> None:
    handles.destroy(variable, Manager)
    memory.empty_free_lists()


@export
def OHAI_ManagerLoad(handle: int, data: CData, size: int, options: CData, model_id: CData) -> None:
    required(model_id, "the place for the id")[0] = 0
    model_id[0] = _service(handle).load(read_content(data, size), options)


@export
def OHAI_ManagerLoadFromFile(handle: int, path: CData, options: CData, model_id: CData) -> None:
    required(model_id, "the place for the id")[0] = 0
    model_id[0] = _service(handle).load(read_path(path), options)


@export
def OHAI_ManagerUnload(handle: int, model_id: int, cancel: bool) -> None:
    _service(handle).unload(model_id, cancel)
    memory.empty_free_lists()


@export
def OHAI_ManagerDescribe(handle: int, model_id: int, info: CData) -> None:
    required(info, "the place for the description")[0] = _service(handle).describe(model_id)


@export
def OHAI_ManagerGetMemory(handle: int, sizes: CData) -> None:
    required(sizes, "the place for the sizes")[0] = _service(handle).manager.memory()


@export
def OHAI_ManagerRun(handle: int, model_id: int, inputs: CData, outputs: CData) -> None:
    _service(handle).run(model_id, inputs, outputs)


@export
def OHAI_ManagerStart(handle: int, model_id: int, capacity: int, listener: CData) -> None:
    _service(handle).start(model_id, capacity, required(listener, "the listener"))


@export
def OHAI_ManagerSubmit(handle: int, model_id: int, inputs: CData, user_data: CData) -> int:
    return _service(handle).submit(model_id, inputs, user_data)


@export
def OHAI_ManagerConnect(handle: int, source: int, target: int) -> None:
    _service(handle).connect(source, target)


@export
def OHAI_ManagerStop(handle: int, model_id: int, cancel: bool) -> None:
    _service(handle).stop(model_id, cancel)
