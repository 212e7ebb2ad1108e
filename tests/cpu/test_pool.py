import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers.engines import assert_agree, reference, types_of
from helpers.patterns import Sketch
from helpers.processes import check_in_child, workers
from helpers.single_node import normal

import ohai
from ohai.cpu import CpuExecutor, Program
from ohai.ops.attributes import PadMode, ReduceMode
from ohai.runtime.context import Context

INPUTS = [normal(1, 24, 24, 16)]
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture(autouse=True)
def native_kernels(monkeypatch):
    monkeypatch.delenv("OHAI_ISA", raising=False)


def network():
    g = Sketch()
    y = g("Conv2DFusion", g.input(INPUTS[0].shape), normal(16, 3, 3, 16), pad_mode=PadMode.SAME)
    y = g("Softmax", g("MatMulFusion", y, normal(16, 40) / 50), axis=(-1,))
    return g.returning(y, g("ReduceFusion", y, [1], mode=ReduceMode.ReduceSum))


def prepared(threads, cpus=()):
    executor = CpuExecutor(Program(network()), threads, cpus)
    executor.prepare(types_of(INPUTS))
    return executor


def check_runs(executor, count=1):
    first = executor.run(INPUTS)
    assert_agree(first, reference(network(), INPUTS))
    for _ in range(count):
        assert all(map(np.array_equal, executor.run(INPUTS), first))


def wait_until(condition):
    while not condition():  # The child's alarm ends a wait that would never end.
        time.sleep(0.01)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_are_bit_identical_from_run_to_run(threads):
    check_runs(prepared(threads), 500)


def test_many_threads_on_one_cpu():
    def child():
        os.sched_setaffinity(0, CPUS[:1])
        executor = prepared(8)
        check_runs(executor, 50)
        assert len(workers()) == 7

    check_in_child(child)


@pytest.mark.parametrize("runs_first", [False, True])
def test_a_fork_starts_workers_of_its_own(runs_first):
    executor = prepared(3)
    if runs_first:
        check_runs(executor)

    def child():
        check_runs(executor, 5)
        assert len(workers()) == 2
        check_in_child(lambda: check_runs(executor))

    check_in_child(child)
    check_runs(executor)


def test_a_fork_can_drop_a_pool_whose_workers_it_lacks():
    executors = [prepared(3)]
    check_runs(executors[0])
    check_in_child(executors.clear)


def test_several_models_run_at_once():
    executors = [prepared(threads) for threads in (1, 2, 3, 2)]
    with ThreadPoolExecutor(len(executors)) as threads:
        list(threads.map(check_runs, executors, [50] * len(executors)))


def test_workers_end_with_their_model():
    def child():
        executor = prepared(3)
        check_runs(executor)
        threads = [Path(f"/proc/self/task/{worker}") for worker in workers()]
        assert len(threads) == 2
        del executor
        wait_until(lambda: not any(map(Path.exists, threads)))

    check_in_child(child)


def test_idle_workers_sleep_and_wake_again():
    def status(worker, field):
        lines = Path(f"/proc/self/task/{worker}/status").read_text().splitlines()
        return dict(line.split(":\t", 1) for line in lines if ":\t" in line)[field]

    def child():
        executor = prepared(2)
        check_runs(executor)
        (worker,) = workers()
        wait_until(lambda: status(worker, "State").startswith("S"))
        sleeps = status(worker, "voluntary_ctxt_switches")
        time.sleep(0.1)
        assert status(worker, "State").startswith("S")
        assert int(status(worker, "voluntary_ctxt_switches")) <= int(sleeps) + 1
        sleeps = status(worker, "voluntary_ctxt_switches")
        check_runs(executor)
        wait_until(lambda: status(worker, "voluntary_ctxt_switches") != sleeps)

    check_in_child(child)


@pytest.mark.skipif(len(CPUS) < 2, reason="there is no choice of CPUs")
def test_affinity_steers_the_workers_and_not_the_caller():
    def child():
        model = ohai.Model(network(), context=Context(threads=2, cores=(CPUS[-1], 100_000)))
        model.predict(*INPUTS)
        (worker,) = workers()
        wait_until(lambda: os.sched_getaffinity(worker) == {CPUS[-1]})
        assert sorted(os.sched_getaffinity(0)) == CPUS

    check_in_child(child)
