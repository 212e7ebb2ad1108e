"""Symbols against Python's own numbers, on random programs."""

import math
import operator
import random

import numpy as np
import pytest

from ohai.cpu.steps.formulas import Formulas
from ohai.sizes import Real, Symbol, between, count_of, exceeds, larger, pick, sliced, smaller
from ohai.sizes.proving import Prover
from ohai.sizes.tracing import Tracer

STEPS = [
    *(operator.add, operator.sub, operator.mul, smaller, larger, exceeds),
    lambda a, b: math.floor(a) // math.floor(b),
    lambda a, b: math.floor(a) % math.floor(b),
    lambda a, b: math.ceil(a / b),
    lambda a, b: a * 0.3 + b,
    lambda a, b: abs(a - b),
    lambda a, b: pick(exceeds(a, b), b, a + 1),
    lambda a, b: a if a < b else b - 1,
    lambda a, b: 7 if a == b else a,
    lambda a, b: count_of(sliced(between(0, 50), math.floor(a), math.floor(b), 3)),
    lambda a, b: sliced(between(2, math.floor(a)), math.floor(b), -9, -2).start,
]


def program(seed):
    rng = random.Random(seed)
    constants = rng.choices([-3, 0, 1, 2, 3, 4, 8, 12], k=3)
    steps = [(rng.choice(STEPS), rng.randrange(6 + n), rng.randrange(6 + n)) for n in range(9)]

    def run(*sizes):
        values = [*sizes, *constants]
        try:
            for step, a, b in steps:
                values.append(step(values[a], values[b]))
        except ZeroDivisionError:
            return None
        return values

    return run


def draws(seed, least):
    return np.random.default_rng(seed).integers(least, [9, 14, 300], (12, 3)).tolist()


@pytest.mark.parametrize("seed", range(150))
def test_a_trace_is_right_wherever_its_guards_hold(seed):
    run, tracer = program(seed), Tracer()
    variables = [tracer.variable(index, (2, 2**31)) for index in range(3)]
    first, *others = draws(seed, 2)
    tracer.bind(first)
    answer, guards, is_pinned = tracer.trace(lambda: run(*variables))
    assert not is_pinned
    assert tracer.holds(guards)
    formulas = Formulas(3, guards, answer or [])
    for sizes in [first, *others]:
        tracer.bind(sizes)
        filled = formulas.evaluate(sizes)
        assert (filled is not None) == tracer.holds(guards)
        if filled is not None:
            assert (answer and list(map(tracer.value, answer))) == run(*sizes)
            for index, x in enumerate(answer or []):
                low, high = x.interval if isinstance(x, Symbol) else (x, x)
                native = filled.view(np.float64) if isinstance(x, Real | float) else filled
                assert low <= native[index] == tracer.value(x) <= high


@pytest.mark.parametrize("seed", range(150))
def test_what_is_proved_constant_or_equal_is_so_at_every_size(seed):
    run, prover = program(seed), Prover()
    variables = [prover.unknown((0, 2**31)) for _ in range(3)]
    paths = prover.paths(lambda: run(*variables))
    proved = [prover.joined(paths, cases) for cases in zip(*(p.answer for p in paths), strict=True)]
    for values in filter(None, (run(*sizes) for sizes in draws(seed, 0))):
        seen = {}
        for claim, value in zip(proved, values, strict=True):
            low, high = claim.interval if isinstance(claim, Symbol) else (claim, claim)
            assert low <= value <= high
            assert seen.setdefault(claim, value) == value


def test_equal_expressions_are_one_object_and_need_no_guard():
    tracer = Tracer()
    a, b = (tracer.variable(index, (2, 1000)) for index in range(2))
    assert (a + 1) * (b * 12) // (b * 4) is 3 * a + 3
    assert (a // 2 + 1) // 2 is (a + 2) // 4
    assert tracer.trace(lambda: [a * b > 3, smaller(a, 5000) is a])[:2] == ([True, True], {})


def test_code_that_needs_the_number_pins_it():
    tracer = Tracer()
    size = tracer.variable(0, (2, 1000))
    tracer.bind([3])
    answer, guards, is_pinned = tracer.trace(lambda: [*range(size), *np.ones(size), float(size)])
    assert (answer, is_pinned) == ([0, 1, 2, 1, 1, 1, 3], True)
    tracer.bind([4])
    assert not tracer.holds(guards)


def test_formulas_refuse_to_overflow():
    size = Tracer().variable(0, (2, 2**31))
    formulas = Formulas(1, [], [size * size * size])
    assert formulas.evaluate([2**20]).tolist() == [2**60]
    assert formulas.evaluate([2**21]) is None
