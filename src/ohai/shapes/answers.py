"""Remembers what follows from a graph's input shapes, for all the shapes that agree on it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar

from ohai.graph import Array, Operand, TensorType, Value
from ohai.shapes.family import Family, family_key
from ohai.sizes.tracing import Tracer

_T = TypeVar("_T")

_MOST_KEPT = 64


class Answers(Generic[_T]):
    """`answer` is given symbolic inputs, and is asked again only where its guards fail."""

    def __init__(self, answer: Callable[[dict[Value, Operand]], _T]) -> None:
        self._answer = answer
        self._families: dict[Hashable, Family] = {}
        self._count = 0

    def get(
        self, inputs: Mapping[Value, TensorType], read: Mapping[Value, Array]
    ) -> tuple[_T, Tracer]:
        """The answer, and who knows the values of its symbols."""
        if self._count >= _MOST_KEPT:
            self._families, self._count = {}, 0
        key = family_key(inputs, read)
        if key not in self._families:
            self._families[key] = Family(inputs, list(read))
        family = self._families[key]
        member = family.member(inputs.values(), read)

        def make() -> _T:
            self._count += 1
            return self._answer(family.operands(member))

        return family.variants.get(member.form, make), family.tracer
