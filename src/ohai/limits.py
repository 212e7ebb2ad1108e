"""Bounds on what a model may ask for, so that a small file cannot claim the machine.

Raise one with its environment variable, or by assigning to its `value`.
"""

from __future__ import annotations

import os

from ohai.errors import ConfigError, LimitError


class Limit:
    def __init__(self, variable: str, default: int) -> None:
        self.variable = variable
        self._default = default
        self._value: int | None = None

    @property
    def value(self) -> int:
        if self._value is None:
            text = os.environ.get(self.variable, "").strip() or str(self._default)
            if not (text.isascii() and text.isdigit()):
                raise ConfigError(f"{self.variable} must be a whole number, not {text!r}")
            self._value = int(text)
        return self._value

    @value.setter
    def value(self, value: int) -> None:
        self._value = value

    def check(self, amount: int, what: str, extra: int = 0) -> None:
        """Refuse `amount` if it is over the limit plus `extra`. `what` says what was counted."""
        if amount > self.value + extra:
            raise LimitError(
                f"{what} is {amount}, over the limit of {self.value + extra}; "
                f"set {self.variable} to allow more"
            )


rank = Limit("OHAI_MAX_RANK", 16)
tensor_bytes = Limit("OHAI_MAX_TENSOR_BYTES", 2 << 30)
node_count = Limit("OHAI_MAX_NODES", 100_000)
partition_count = Limit("OHAI_MAX_PARTITIONS", 256)
call_depth = Limit("OHAI_MAX_CALL_DEPTH", 256)
# In one run, so that a loop which never ends does.
call_count = Limit("OHAI_MAX_CALLS", 10_000_000)
# Constants may decode to this many bytes, plus `decode_ratio` for each byte stored.
decoded_bytes = Limit("OHAI_MAX_DECODED_BYTES", 256 << 20)
decode_ratio = Limit("OHAI_MAX_DECODE_RATIO", 64)
# What a build folds or packs from the constants, and the tensors that a run holds at once. Both
# grow by `constant_ratio` for each byte of constants, which lets an int8 weight become a float
# and be transformed a few times.
derived_bytes = Limit("OHAI_MAX_DERIVED_BYTES", 256 << 20)
working_bytes = Limit("OHAI_MAX_WORKING_BYTES", 4 << 30)
constant_ratio = Limit("OHAI_MAX_CONSTANT_RATIO", 32)
# A plan's steps and tables, and with them the time to make it. Each node adds a little.
plan_bytes = Limit("OHAI_MAX_PLAN_BYTES", 16 << 20)
