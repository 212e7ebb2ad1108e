"""Keeps what a model's constants decode to in proportion to what its files hold."""

from __future__ import annotations

from ohai import limits
from ohai.errors import LimitError


class Budget:
    def __init__(self, stored: int) -> None:
        self._stored = stored
        self._spent = 0
        self._files: set[object] = set()

    def credit_file(self, identity: object, size: int) -> None:
        """Count a weights file once, by however many names it is reached."""
        if identity not in self._files:
            self._files.add(identity)
            self._stored += size

    def spend(self, size: int) -> None:
        """Call this before making `size` bytes."""
        self._spent += size
        allowed = limits.decoded_bytes.value + limits.decode_ratio.value * self._stored
        if self._spent > allowed:
            raise LimitError(
                f"decoding the model's {self._stored} bytes would take {self._spent} or more, over "
                f"the limit of {allowed}; set {limits.decoded_bytes.variable} to allow more"
            )
