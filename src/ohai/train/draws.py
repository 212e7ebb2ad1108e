"""The state behind dropout's masks. It is one of the weights, so snapshots and exports hold it."""

from __future__ import annotations

import os

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, Graph, Value, dtypes
from ohai.ops.dropout import Dropout
from ohai.train import checkpoints

KEY_NAME = "dropout_state"
# The whole numbers that a float32 can count through.
_COUNTABLE = 2**24


def key_of(whole: Graph) -> Value | None:
    """A seed, and the number of steps since. A graph without dropout has none."""
    return checkpoints.held(whole).get(KEY_NAME)


class Draws:
    """Gives the graph a key if it needs one. `seed` replaces that of a checkpoint."""

    def __init__(self, whole: Graph, seed: int | None) -> None:
        key = key_of(whole)
        is_new = key is None
        if key is None:
            key = Value(KEY_NAME, data=np.zeros(2, dtypes.FLOAT32), is_variable=True)
            if any(isinstance(node.op, Dropout) for node in whole.nodes):
                checkpoints.hold(whole, key)
        assert key.data is not None
        self._key: Array = key.data.reshape(-1)
        self._process = os.getpid()
        if is_new or seed is not None:
            self._seed(seed)
        self._is_arbitrary = is_new and seed is None

    def suggest(self, seed: int | None) -> None:
        """Take `seed`, unless there was one already or the key has been used."""
        if self._is_arbitrary and seed is not None:
            self._seed(seed)

    def settle(self) -> None:
        """Before the key is used or saved. A forked child gets one of its own."""
        self._is_arbitrary = False
        if self._process != os.getpid():
            self._process = os.getpid()
            self._seed(None)

    def advance(self) -> None:
        if self._key[-1] + 1 < _COUNTABLE:
            self._key[-1] += 1
        else:
            self._seed(int(self._key[:1].view(np.uint32)[0]))

    def _seed(self, seed: int | None) -> None:
        self._key[:] = 0
        self._key[0] = random_numbers(seed).integers(_COUNTABLE)


def random_numbers(seed: int | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"a seed must be a whole number, 0 or more, not {seed!r}") from None
