"""What a model asks of whatever runs it: the CPU's executor, or a device's delegate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ohai.cpu.machine import NativeCall
from ohai.cpu.memory.footprint import Memory
from ohai.cpu.watching import Observer
from ohai.graph import Array, TensorType


class Executor(ABC):
    """One instance of a program, at one set of input types. One thread at a time may use it."""

    @abstractmethod
    def prepare(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        """Plan for these input types and give the outputs'. A failure changes nothing.

        Those that no plan tells are inferred when they are first read, as a use of the executor.
        """

    @abstractmethod
    def keep_plan(self) -> None:
        """Never drop the current plan, nor the working memory that it needs."""

    @abstractmethod
    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        """A result goes into its entry of `outputs`, if there is one, and else into a new array."""

    @abstractmethod
    def set_workspace(self, memory: Array | None) -> None:
        """Raises InputError, naming both sizes, if `memory` is too small."""

    @property
    @abstractmethod
    def workspace_size(self) -> int:
        """0 while the shapes are unknown."""

    @property
    @abstractmethod
    def memory(self) -> Memory:
        """What it holds now, apart from what a device holds for it."""

    @property
    @abstractmethod
    def native_call(self) -> NativeCall | None:
        """How C can do a whole run without Python, if it can."""
