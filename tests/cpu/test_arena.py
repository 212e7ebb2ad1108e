import random
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.arena_check import check_layout

from ohai.cpu.planning.arena import Arena


def lay_out(steps, sizes):
    arena = Arena(steps, sizes)
    layout = arena.lay_out(np.array([sizes[slot] for slot in arena.owners], np.int64))
    return dict(
        zip(layout.slots.tolist(), layout.offsets.tolist(), strict=True)
    ), layout.arena_bytes


def step(*touched, overwritable=None):
    return SimpleNamespace(touched=touched, overwritable=overwritable or {}, inputs=(), results=())


@pytest.mark.parametrize("seed", range(40))
def test_live_tensors_never_overlap(seed):
    rng = random.Random(seed)
    sizes, steps = {0: 100}, [step(0)]
    for slot in range(1, 60):
        read = rng.choices(range(max(0, slot - 8), slot), k=2)
        in_place = rng.random() < 0.3
        sizes[slot] = sizes[read[0]] if in_place else rng.choice([0, 1, 64, 65, 1000, 4096])
        steps.append(step(*sorted({*read, slot}), overwritable={slot: read[0]} if in_place else {}))
    check_layout(steps, sizes, *lay_out(steps, sizes))


@pytest.mark.parametrize(("in_place", "needed"), [(False, 2048), (True, 1024)])
def test_a_long_chain_needs_no_more_than_one_link(in_place, needed):
    steps = [step(n, n + 1, overwritable={n + 1: n} if in_place else {}) for n in range(100)]
    assert lay_out(steps, dict.fromkeys(range(101), 1024))[1] == needed


def test_neighbouring_gaps_merge():
    steps = [step(0, 1, 2), step(1), step(3)]
    assert lay_out(steps, {0: 64, 1: 64, 2: 64, 3: 192})[1] == 192


@pytest.mark.parametrize("overwritable", [{}, {1: 0}])
def test_the_checker_sees_an_overlap(overwritable):
    steps = [step(0), step(0, 1, overwritable=overwritable), step(0)]
    steps.append(step(1))
    with pytest.raises(AssertionError, match="overlap"):
        check_layout(steps, {0: 64, 1: 64}, {0: 0, 1: 0}, 128)
