"""A built model: the engine, and the tensors through which C sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ohai.capi import running
from ohai.capi.arrays import model_tensor
from ohai.capi.memory import allocator_for
from ohai.capi.native import ffi
from ohai.capi.shortcut import Shortcut, Side
from ohai.capi.tensor import Tensor
from ohai.errors import InputError
from ohai.graph import Shape, dtypes
from ohai.runtime.model import Model
from ohai.runtime.tensor import TensorInfo

if TYPE_CHECKING:
    from ohai.capi.training import TrainingInstance
    from ohai.devices.allocator import Allocator


class Ports(Side):
    """A side, with the types that the engine has planned for its tensors."""

    def __init__(
        self,
        infos: Sequence[TensorInfo],
        allocators: Sequence[Allocator | None],
        shortcut: Shortcut,
    ) -> None:
        super().__init__([model_tensor(*info) for info in infos])
        for index, tensor in enumerate(self.tensors):
            tensor.guard = shortcut
            tensor.set_allocator(allocator_for(allocators[index] if allocators else None))
        self._plan(infos)

    def follow(self, infos: Sequence[TensorInfo]) -> None:
        """After a resize: a tensor whose shape has changed loses its data."""
        before = self.types
        self._plan(infos)
        for tensor, old, new in zip(self.tensors, before, self.types, strict=True):
            if old != new or (tensor.data_type, tensor.shape) != new:
                tensor.reset(*new)

    @property
    def are_as_planned(self) -> bool:
        return self.types == [(tensor.data_type, tensor.shape) for tensor in self.tensors]

    def _plan(self, infos: Sequence[TensorInfo]) -> None:
        self.infos = list(infos)
        self.types = [(dtypes.to_id(info.dtype), info.shape) for info in infos]
        self.byte_sizes = [info.nbytes for info in infos]


class Instance:
    can_train = False
    run = running.run

    def __init__(self, engine: Model, shortcut: Shortcut) -> None:
        self.engine = engine
        self.inputs = Ports(engine.inputs, engine.input_allocators, shortcut)
        self.outputs = Ports(engine.outputs, engine.output_allocators, shortcut)
        self.weights: list[Tensor] = []

    def for_training(self) -> TrainingInstance:
        raise InputError("the model is for inference; build a training file with TrainModelBuild")

    def resize(self, shapes: Sequence[Shape]) -> None:
        # A device may refuse even the shapes that the model has, as it does on a phone.
        if self.engine.device or list(shapes) != [info.shape for info in self.inputs.infos]:
            self.engine.resize(shapes)
        self.follow_engine()

    def follow_engine(self) -> None:
        self.inputs.follow(self.engine.inputs)
        self.outputs.follow(self.engine.outputs)

    def set_workspace(self, address: int, size: int) -> None:
        """One that is refused leaves the model on its own memory."""
        self.engine.set_workspace(None)
        if address:
            memory = ffi.buffer(ffi.cast("char *", address), size)
            self.engine.set_workspace(np.frombuffer(memory, np.uint8))

    def offer(self, shortcut: Shortcut) -> None:
        can_run = self.inputs.are_as_planned and self.outputs.are_as_planned
        shortcut.offer(self.inputs, self.outputs, self.engine.native_call if can_run else None)

    def end(self) -> None:
        self.inputs.end()
        self.outputs.end()
