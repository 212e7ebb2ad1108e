"""How much memory a model holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ohai.graph import Array


class Memory(NamedTuple):
    """In bytes. Only the workspace belongs to each instance; the rest they share.

    `weights` and `workspace` are the two blocks that a caller may supply, at any alignment.
    `constants` is the file's content, with whatever was decoded or folded from it.
    """

    weights: int
    workspace: int
    constants: int

    @property
    def total(self) -> int:
        return self.weights + self.workspace + self.constants


def held_bytes(arrays: Iterable[Array]) -> int:
    """The memory that these arrays keep alive, however many of them are views of one buffer."""
    owners = {id(owner): owner for owner in map(_owner, arrays)}.values()
    return sum(x.nbytes if isinstance(x, np.ndarray) else memoryview(x).nbytes for x in owners)


def _owner(array: Array) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    base: Any = array.base
    if isinstance(base, memoryview):
        base = base.obj
    return base if isinstance(base, bytes | bytearray | np.ndarray) else array
