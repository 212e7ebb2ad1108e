"""Finds what code gives for every size, by following both outcomes of each open comparison."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ohai.sizes import intervals
from ohai.sizes.intervals import Interval
from ohai.sizes.space import Space, Test
from ohai.sizes.symbols import Number, Size, Symbol, interval_of, is_real

_MOST_PATHS = 256

# Bounds that the comparisons along a path have set.
Facts = dict[Symbol, Interval]


class Unprovable(Exception):
    """The code needs a real number, or takes too many paths."""


class Path(NamedTuple):
    facts: Facts
    answer: Any


class Prover(Space):
    def __init__(self) -> None:
        super().__init__()
        self._facts: Facts = {}
        self._outcomes: dict[tuple[Test, Symbol], bool] = {}
        self._script: list[bool] = []
        self._is_stuck = self._is_exploring = False
        self._members: dict[Symbol, frozenset[Symbol]] = {}

    def unknown(self, interval: Interval, real: bool = False) -> Number:
        """A symbol that is not known to equal any other."""
        return self.algebra.variable(self.next_number(), interval, real)

    def paths(self, make: Callable[[], object | None]) -> list[Path]:
        """Every way through `make`, less those on which it gives None, for "cannot happen"."""
        found, self._script = [], []
        for _ in range(_MOST_PATHS):
            self._is_stuck, self._is_exploring = False, True
            try:
                answer, facts = make(), self._facts
            finally:
                self._facts, self._outcomes, self._is_exploring = {}, {}, False
            if self._is_stuck:  # numpy may have turned the exception into one of its own.
                break
            if answer is not None:
                found.append(Path(facts, answer))
            while self._script and self._script[-1]:
                self._script.pop()
            if not self._script:
                return found
            self._script[-1] = True
        raise Unprovable

    def joined(self, paths: Sequence[Path], numbers: Sequence[Number]) -> Number:
        """One expression that equals each of `numbers` on its own path."""
        cases = [(path.facts, x) for path, x in zip(paths, numbers, strict=True)]
        bounds = [self._bounds(x, facts) for facts, x in cases]
        low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
        if low == high:
            return low
        for candidate in dict.fromkeys(numbers):
            differences = ((facts, x - candidate) for facts, x in cases if x is not candidate)
            if all(self._bounds(x, facts) == (0, 0) for facts, x in differences):
                return candidate
        return self.unknown((low, high), any(map(is_real, numbers)))

    def fits(self, x: Symbol, interval: Interval) -> bool:
        """A proof is of the sizes at which a model's own shape arithmetic does not overflow."""
        return True

    def broadcast(self, a: Number, b: Number) -> Number:
        """Whichever is not 1. The same sizes give the same symbol, in whatever order they meet."""
        for fixed, other in ((a, b), (b, a)):
            if not isinstance(fixed, Symbol):
                return other if fixed == 1 else fixed
        members = self._members.get(a, frozenset([a])) | self._members.get(b, frozenset([b]))
        if len(members) == 1:
            return a
        low = min(member.interval[0] for member in members)
        size = self.algebra.variable(members, (low, max(member.interval[1] for member in members)))
        self._members[size] = members
        return size

    def pin(self, x: Symbol) -> float:
        low, high = self._bounds(x, self._facts)
        if low != high:
            self._is_stuck = True
            raise Unprovable
        return low

    def _decide(self, test: Test, x: Symbol) -> bool:
        low, high = self._bounds(x, self._facts)
        if test == Test.IS_ZERO and (low > 0 or high < 0 or low == high):
            return low == high == 0
        if test == Test.IS_NEGATIVE and (low >= 0 or high < 0):
            return high < 0
        if not self._is_exploring:
            raise Unprovable
        if (test, x) not in self._outcomes:
            if len(self._outcomes) == len(self._script):
                self._script.append(False)
            outcome = self._outcomes[test, x] = self._script[len(self._outcomes)]
            if test == Test.IS_NEGATIVE:
                self._learn(x, (low, -1 if isinstance(x, Size) else 0) if outcome else (0, high))
            elif outcome:
                self._learn(x, (0, 0))
            elif isinstance(x, Size):
                self._learn(x, (low or 1, high or -1))
        return self._outcomes[test, x]

    def _learn(self, x: Symbol, interval: Interval) -> None:
        if isinstance(x, Size):
            scale, x, shift = self._factored(x)
            low, high = intervals.added(interval, (-shift, -shift))
            if scale < 0:
                scale, low, high = -scale, -high, -low
            low = low if math.isinf(low) else -(-low // scale)
            interval = low, high if math.isinf(high) else high // scale
        self._facts[x] = intervals.common(interval, self._facts.get(x, x.interval))

    def _bounds(self, x: Number, facts: Facts) -> Interval:
        if not isinstance(x, Size) or not facts:
            return facts.get(x, interval_of(x))
        by_terms = self.algebra.interval_of_terms(x.terms, lambda f: facts.get(f, f.interval))
        scale, core, shift = self._factored(x)
        scaled = intervals.multiplied(facts.get(core, core.interval), (scale, scale))
        return intervals.common(by_terms, intervals.added(scaled, (shift, shift)))

    def _factored(self, x: Size) -> tuple[int, Size, int]:
        """`x` as `scale * core + shift`, so that what is learnt of 2a - 2b tells of b - a + 1."""
        terms = {factors: c for factors, c in x.terms.items() if factors}
        scale = math.gcd(*terms.values()) * (1 if terms[min(terms)] > 0 else -1)
        core = self.algebra.polynomial({factors: c // scale for factors, c in terms.items()})
        return scale, core, x.terms.get((), 0)
