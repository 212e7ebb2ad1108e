"""Slot numbers that stay the same from one plan to the next, so that steps can be reused."""

from __future__ import annotations

from collections.abc import Hashable

from ohai._kernels import lib
from ohai.cpu.steps.views import View
from ohai.cpu.weights import Stored
from ohai.graph import TensorType


class Slots:
    def __init__(self, caller_buffers: int) -> None:
        self._first: int = lib.SLOT_FIRST_INPUT + caller_buffers
        self.stored: dict[int, Stored] = {}  # The model's constants and variables.
        self.constant_sizes: dict[int, int] = {}  # In elements, for those that never change.
        self._numbers: dict[Hashable, int] = {}

    @property
    def count(self) -> int:
        return self._first + len(self._numbers)

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, self._first + len(self._numbers))

    def view(self, key: Hashable, tensor: TensorType) -> View:
        return View.whole(self.number(key), tensor.dtype, tensor.shape)

    def view_of_stored(self, stored: Stored, tensor: TensorType, is_constant: bool = True) -> View:
        view = self.view(stored, tensor)
        self.stored[view.slot] = stored
        if is_constant:
            self.constant_sizes[view.slot] = view.size
        return view
