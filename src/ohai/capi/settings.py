"""The objects that only hold settings, of which a build takes a copy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ohai.capi.boundary import forgive
from ohai.capi.handles import Handled
from ohai.capi.native import lib
from ohai.format.loss_names import DEFAULT_LOSS_NAMES
from ohai.support.locks import Lock

if TYPE_CHECKING:
    from ohai.format.encryption import Key

_binding = Lock()


class DeviceInfo(Handled):
    noun = "device info"

    provider = b""
    provider_device = b""
    fp16 = False
    frequency = 3
    device_id = 0
    performance_mode: int = lib.OH_AI_PERFORMANCE_NONE
    priority: int = lib.OH_AI_PRIORITY_NONE

    def __init__(self, device_type: int) -> None:
        super().__init__()
        self.device_type = device_type
        self.extensions: list[tuple[str, bytes]] = []
        self.contexts: set[int] = set()  # The handles of those that hold it.

    def destroy(self) -> None:
        if self.contexts:
            forgive(
                "shared-settings",
                "a context holds this device info, and on a phone would free it again",
            )
        self.end()


class Context(Handled):
    noun = "context"

    threads = 0
    affinity_mode = 0
    cores: tuple[int, ...] = ()
    is_parallel = False
    key: Key | None = None

    def __init__(self) -> None:
        super().__init__()
        self.devices: list[DeviceInfo] = []
        self.model = 0  # The handle of the one model that it serves.

    def add(self, device: DeviceInfo) -> None:
        if self.handle in device.contexts:
            forgive("shared-settings", "the context already holds this device info")
            return
        if device.contexts:
            forgive(
                "shared-settings",
                "another context holds this device info, and on a phone both would free it",
            )
        device.contexts.add(self.handle)
        self.devices.append(device)

    def first(self, device_type: int) -> DeviceInfo | None:
        return next((info for info in self.devices if info.device_type == device_type), None)

    def bind(self, model: Handled) -> bool:
        """Serve this model from now on. False if another was first."""
        with _binding:
            self.model = self.model or model.handle
            return self.model == model.handle

    def end(self) -> None:
        super().end()
        for device in self.devices:
            device.contexts.discard(self.handle)
            if not device.contexts:
                device.end()


class TrainConfig(Handled):
    noun = "training configuration"

    loss_names: tuple[bytes, ...] = tuple(map(str.encode, DEFAULT_LOSS_NAMES))
    optimization_level: int = lib.OH_AI_KO0
    has_built = False

    def destroy(self) -> None:
        if self.has_built:
            forgive(
                "shared-settings",
                "a model was built with this configuration, and on a phone would own it",
            )
        self.end()
