"""Follows one set of real sizes through code, and learns for which others it would do the same."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ohai.sizes.algebra import to_float32
from ohai.sizes.intervals import Interval
from ohai.sizes.space import Space, Test
from ohai.sizes.symbols import Number, Operation, Real, Size, Symbol

_T = TypeVar("_T")

_OPERATIONS: dict[Operation, Callable[..., float]] = {
    Operation.ADD: operator.add,
    Operation.MULTIPLY: operator.mul,
    Operation.MINIMUM: min,
    Operation.MAXIMUM: max,
    Operation.IS_POSITIVE: lambda x: int(x > 0),
    Operation.PICK: lambda flag, if_set, if_clear: if_set if flag else if_clear,
    Operation.FLOOR: math.floor,
    Operation.TO_REAL: float,
    Operation.TO_FLOAT32: to_float32,
}


class Guard(NamedTuple):
    """A comparison that was made, and how it came out."""

    test: Test
    symbol: Symbol
    outcome: bool


class Traced(NamedTuple):
    """An answer, which is right wherever the guards hold. With a pin, that is hardly anywhere."""

    answer: Any
    guards: dict[Guard, None]
    is_pinned: bool


class Tracer(Space):
    """Variable `i` has the value `sizes[i]` of the last call of `bind`."""

    def __init__(self) -> None:
        super().__init__()
        self._sizes: Sequence[float] = ()
        self._values: dict[Symbol, float] = {}
        self._guards: dict[Guard, None] = {}
        self._is_pinned = False

    def variable(self, index: int, interval: Interval, real: bool = False) -> Number:
        return self.algebra.variable(index, interval, real)

    def bind(self, sizes: Sequence[float]) -> None:
        self._sizes, self._values = sizes, {}

    def trace(self, make: Callable[[], object]) -> Traced:
        """What `make` gives, and what it assumed. The enclosing trace learns nothing of that."""
        outer = self._guards, self._is_pinned
        self._guards, self._is_pinned = {}, False
        try:
            return Traced(make(), self._guards, self._is_pinned)
        finally:
            self._guards, self._is_pinned = outer

    def rely_on(self, traced: Traced) -> Any:
        """The answer, whose assumptions become those of the enclosing trace."""
        self._guards.update(traced.guards)
        self._is_pinned |= traced.is_pinned
        return traced.answer

    def holds(self, guards: Iterable[Guard]) -> bool:
        try:
            return all(self._outcome(test, x) == outcome for test, x, outcome in guards)
        except (ArithmeticError, ValueError):  # These sizes would not have come that far.
            return False

    def value(self, x: Number) -> Any:
        """At the bound sizes, with no guard."""
        return value_at(x, self._sizes, self._values) if isinstance(x, Symbol) else x

    def pin(self, x: Symbol) -> float:
        value: float = self.value(x)
        self._is_pinned = True
        self.is_zero(x - value)
        return value

    def _decide(self, test: Test, x: Symbol) -> bool:
        outcome = self._outcome(test, x)
        self._guards[Guard(test, x, outcome)] = None
        return outcome

    def _outcome(self, test: Test, x: Symbol) -> bool:
        value: float = self.value(x)
        return value == 0 if test == Test.IS_ZERO else value < 0


class Variants:
    """Remembers answers to questions about symbols, each with the guards under which it holds."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._answers: dict[Hashable, list[Traced]] = {}

    def get(self, question: Hashable, make: Callable[[], _T]) -> _T:
        """An earlier answer that holds at the bound sizes, or else what `make` gives."""
        tracer, known = self._tracer, self._answers.setdefault(question, [])
        for traced in known:
            if not traced.guards or tracer.holds(traced.guards):
                break
        else:
            traced = tracer.trace(make)
            known.insert(0, traced)
        answer: _T = tracer.rely_on(traced)
        return answer


def value_at(x: Symbol, sizes: Sequence[float], known: dict[Symbol, float]) -> float:
    """Where variable `i` is `sizes[i]`. It adds to `known` whatever it works out."""
    waiting = [x]
    while x not in known:  # A loop, because expressions outgrow the stack.
        top = waiting.pop()
        missing = [a for a in top.operands if isinstance(a, Symbol) and a not in known]
        if missing:
            waiting += top, *missing
        else:
            is_given = top.operation == Operation.VARIABLE
            known[top] = sizes[top.operands[0]] if is_given else _computed(top, known)
    return known[x]


def _computed(x: Symbol, known: Mapping[Symbol, float]) -> float:
    if isinstance(x, Size) and x.operation == Operation.POLYNOMIAL:
        factors = {factor.number: known[factor] for factor in x.operands}
        return sum(
            math.prod(map(factors.__getitem__, numbers), start=coefficient)
            for numbers, coefficient in x.terms.items()
        )
    operands = [known[a] if isinstance(a, Symbol) else a for a in x.operands]
    if x.operation == Operation.DIVIDE:
        result = operands[0] / operands[1] if isinstance(x, Real) else operands[0] // operands[1]
    else:
        result = _OPERATIONS[x.operation](*operands)
    if not math.isfinite(result):
        raise OverflowError("a size is not finite")
    return result
