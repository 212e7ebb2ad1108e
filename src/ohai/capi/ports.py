"""A built model's inputs or outputs, as C's tensors and as the engine has planned them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.capi.arrays import model_tensor
from ohai.capi.memory import allocator_for
from ohai.capi.shortcut import Shortcut, Side
from ohai.graph import dtypes
from ohai.runtime.tensor import TensorInfo

if TYPE_CHECKING:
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
            tensor.guard = shortcut.withheld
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
