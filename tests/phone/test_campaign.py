from tools.phone.campaign import Outcome, try_case
from tools.phone.cases import random_case


def test_a_seed_decides_its_case():
    first, again = random_case(3), random_case(3)
    assert first.content == again.content != random_case(4).content
    assert [x.tobytes() for (x,) in first.samples] == [x.tobytes() for (x,) in again.samples]


def test_the_check_agrees_with_the_real_runtime_on_random_graphs(real):
    outcomes = {try_case(real, random_case(seed)).outcome for seed in range(10)}
    assert outcomes <= {Outcome.RUNS, Outcome.REFUSED}
