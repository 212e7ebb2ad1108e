"""A table of rules by operator class, for whatever treats operators one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from ohai.graph.operator import Operator

Rule = TypeVar("Rule")


class Rules(Generic[Rule]):
    """A rule for a class is also one for its subclasses, after their own."""

    def __init__(self) -> None:
        self._by_class: dict[type[Operator], list[Rule]] = {}

    def register(self, *classes: type[Operator]) -> Callable[[Rule], Rule]:
        """A decorator."""

        def add(rule: Rule) -> Rule:
            for cls in classes:
                self._by_class.setdefault(cls, []).append(rule)
            return rule

        return add

    def all_for(self, cls: type[Operator]) -> list[Rule]:
        return [rule for base in cls.__mro__ for rule in self._by_class.get(base, ())]

    def first_for(self, cls: type[Operator]) -> Rule | None:
        return next(iter(self.all_for(cls)), None)

    def __iter__(self) -> Iterator[tuple[type[Operator], Rule]]:
        return ((cls, rule) for cls, rules in self._by_class.items() for rule in rules)
