import pytest
from helpers.arena_check import check_plan
from helpers.engines import ENGINES

from ohai.cpu.planning.planner import Planner


@pytest.fixture(params=ENGINES, ids=str)
def engine(request):
    """Each instruction set that the machine has, on one thread and on several."""
    return request.param


@pytest.fixture
def small_cache(monkeypatch):
    """Makes small tensors take the routes that are meant for those that outgrow the cache."""
    monkeypatch.setattr("ohai.cpu.machine.core_cache_bytes", lambda: 4096)
    monkeypatch.setattr("ohai.passes.rewrites.chains.LEAST_RESULT_BYTES", 0)


@pytest.fixture
def checked_arena(monkeypatch):
    make = Planner.plan

    def checked(*arguments):
        plan = make(*arguments)
        check_plan(plan)
        return plan

    monkeypatch.setattr(Planner, "plan", checked)
