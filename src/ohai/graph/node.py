"""Values and the nodes that compute them.

Neither points back at its users or its graph, so several graphs can share both, and dropping a
graph frees its weights at once.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from ohai.graph.operator import Operator
from ohai.graph.quantization import Quantization
from ohai.graph.types import Array, Format, TensorType
from ohai.support.text import printable, quoted


class QuantType(IntEnum):
    """Which of a node's tensors are quantised."""

    NONE = 0
    WEIGHT = 4
    ALL = 5
    DYNAMIC = 6


class Value:
    """A tensor in a graph: an input, a constant, a variable or a node's result.

    `type` is exact for a value with `data`, and declared (-1 for unknown) for a graph input. For a
    result it is a hint that may be missing or wrong. A variable has data that training overwrites,
    so nothing derived from it may be kept.
    """

    __slots__ = ("data", "format", "is_variable", "name", "quantization", "type")

    def __init__(
        self,
        name: str = "",
        type: TensorType | None = None,
        data: Array | None = None,
        *,
        format: Format = Format.NHWC,
        quantization: Quantization | None = None,
        is_variable: bool = False,
    ) -> None:
        self.name = name
        self.type = type if data is None else TensorType(data.dtype, data.shape)
        self.data = data
        self.format = format
        self.quantization = quantization
        self.is_variable = is_variable

    @property
    def constant(self) -> Array | None:
        """The data, if it can never change."""
        return None if self.is_variable else self.data

    def replace(self, **changes: Any) -> Value:
        """A new value like this one."""
        return Value(**{field: getattr(self, field) for field in self.__slots__} | changes)

    def __repr__(self) -> str:
        return f"Value({quoted(self.name)}, {self.type})"


class Node:
    """An operator applied to values. Immutable: a rewrite puts a new node in its place."""

    __slots__ = ("inputs", "name", "op", "outputs", "quant_type")

    def __init__(
        self,
        op: Operator,
        inputs: Iterable[Value],
        outputs: Iterable[Value],
        name: str = "",
        quant_type: QuantType = QuantType.NONE,
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.op = op.for_outputs(len(self.outputs))
        self.name = name
        self.quant_type = quant_type

    def replace(self, **changes: Any) -> Node:
        return Node(**{field: getattr(self, field) for field in self.__slots__} | changes)

    @property
    def has_effects(self) -> bool:
        return self.op.always_runs or bool(self.op.writes)

    def __repr__(self) -> str:
        return f"node {quoted(self.name)} ({printable(self.op.primitive)})"
