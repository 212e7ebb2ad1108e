import gc
import itertools
import sys
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

import numpy as np
import pytest
from helpers import c_models
from helpers.c_programs import ROOT, run
from helpers.interrupts import interrupted_at
from helpers.processes import check_in_child
from helpers.serving import Gate, scaling
from numpy.testing import assert_array_equal

import ohai
from ohai.errors import InputError, LimitError, RunError, ShapeError
from ohai.format.writer import write_model
from ohai.serving import Answer, NoSuchModel, NotStarted, QueueFull

X = np.float32([[1, 2, 3]])


@pytest.fixture
def manager():
    with ohai.ModelManager(workers=1) as manager:
        yield manager


def started(manager, factor=2, capacity=8, **options):
    model_id = manager.load(scaling(factor), **options)
    manager.start(model_id, capacity)
    return model_id


def held(manager, model_id):
    """Submits a request, and gives it with the gate at which its worker now waits."""
    gate = manager.model(model_id).attach(Gate())
    future = manager.submit(model_id, X)
    assert gate.reached.wait(60)
    return gate, future


def test_declared_shapes_are_planned_at_load_and_are_the_only_ones(manager, monkeypatch):
    monkeypatch.setattr(ohai.limits.constant_ratio, "value", 0)
    sizes = range(1, 13)  # More than a model keeps of its own accord.
    model_id = manager.load(scaling(2), batch_sizes=sizes, shapes=[{"x": (20, 3)}])
    described = manager.describe(model_id)
    assert described.allowed_shapes == [((size, 3),) for size in (20, *sizes)]
    assert (described.inputs[0].shape, described.outputs[0].name) == ((20, 3), "scaled")

    undeclared = manager.load(scaling(2))
    monkeypatch.setattr(ohai.limits.working_bytes, "value", 0)  # From now on, planning fails.
    with pytest.raises(LimitError):
        manager.run(undeclared, X)
    for size in (*sizes, 20, 1):
        assert_array_equal(manager.run(model_id, x=X.repeat(size, 0))[0], 2 * X.repeat(size, 0))
        assert manager.describe(model_id).outputs[0].shape == (size, 3)
    with pytest.raises(InputError, match=r"are \[13,3\]; the model was loaded for \[20,3\] or"):
        manager.run(model_id, X.repeat(13, 0))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_sizes": [0]}, InputError, "must be positive"),
        ({"shapes": [[(1, 5)]]}, ShapeError, r"the shapes \[1,5\]: node 'scores'"),
        ({"shapes": [[(1, 4), (1, 4)]]}, InputError, "2 shapes were given"),
        ({"priority": "high"}, InputError, "whole number"),
    ],
)
def test_a_bad_load_leaves_nothing(manager, options, error, message):
    with pytest.raises(error, match=message):
        manager.load(c_models.dense(), **options)
    assert manager.ids == []


def test_shared_weights_count_once_and_unloading_frees_them_at_once(manager):
    content = write_model(c_models.wide())
    first, second = manager.load(content), manager.load(content)
    one = manager.model(first).memory
    assert manager.memory() == one._replace(workspace=2 * one.workspace)

    manager.start(first)
    manager.connect(second, first)
    manager.submit(first, np.ones((1, 512))).result()
    failed = manager.submit(first, np.ones((1, 7)))
    assert isinstance(failed.exception(), ShapeError)
    model = weakref.ref(manager.model(first))
    gc.disable()
    try:
        manager.unload(first)
        assert model() is None
    finally:
        gc.enable()
    with pytest.raises(NoSuchModel):
        manager.describe(first)


def test_a_full_queue_refuses_at_once_and_inputs_are_copied(manager):
    model_id = started(manager, capacity=2)
    gate, first = held(manager, model_id)
    frame = X.copy()
    rest = [manager.submit(model_id, frame) for _ in range(2)]
    frame[:] = 0
    with pytest.raises(QueueFull):
        manager.submit(model_id, X)
    gate.opened.set()
    for future in first, *rest:
        assert_array_equal(future.result()[0], 2 * X)


def test_priority_then_age_orders_waiting_work(manager):
    ids = {"low": started(manager), "peer": started(manager), "high": started(manager, priority=1)}
    gate, _ = held(manager, ids["low"])
    order = []
    for name in "peer", "low", "high", "peer", "high":
        manager.submit(ids[name], X).add_done_callback(lambda _, name=name: order.append(name))
    gate.opened.set()
    manager.close()
    assert order == ["high", "high", "peer", "low", "peer"]


@pytest.mark.parametrize("end", ["stop", "unload"])
@pytest.mark.parametrize("cancel", [False, True])
def test_each_accepted_request_is_finished_or_cancelled(manager, end, cancel):
    model_id = started(manager)
    gate, running = held(manager, model_id)
    waiting = [manager.submit(model_id, X) for _ in range(3)]
    assert waiting[0].cancel()
    with ThreadPoolExecutor() as thread:
        ended = thread.submit(getattr(manager, end), model_id, cancel=cancel)
        if cancel:
            wait(waiting)
        assert not ended.done()
        gate.opened.set()
        ended.result()
    assert_array_equal(running.result(0)[0], 2 * X)
    assert [future.done() for future in waiting] == [True] * 3
    assert [future.cancelled() for future in waiting] == [True, cancel, cancel]
    with pytest.raises(NotStarted if end == "stop" else NoSuchModel):
        manager.submit(model_id, X)


def test_a_failure_reaches_only_its_own_future(manager):
    model_id = manager.load(c_models.scatter())
    manager.start(model_id)
    bad, good = (manager.submit(model_id, [[index]]) for index in (9, 1))
    assert isinstance(bad.exception(), RunError)
    assert_array_equal(good.result()[0], [0, 5, 0])
    assert good.outputs[0].name == "raised"


def test_a_callback_cannot_wait_for_itself(manager):
    model_id, errors = started(manager), []

    def stop(_):
        with pytest.raises(InputError) as caught:
            manager.stop(model_id)
        errors.append(caught.value)

    gate, future = held(manager, model_id)
    future.add_done_callback(stop)
    gate.opened.set()
    manager.stop(model_id)
    assert len(errors) == 1


def test_a_callback_that_exits_leaves_the_worker_serving(manager, capfd):
    model_id = started(manager)
    gate, first = held(manager, model_id)
    first.add_done_callback(sys.exit)
    second = manager.submit(model_id, X)
    gate.opened.set()
    assert_array_equal(second.result(60)[0], 2 * X)
    assert "raised SystemExit" in capfd.readouterr().err


def test_a_callback_that_exits_does_not_keep_others_from_being_cancelled(manager):
    gate, _ = held(manager, started(manager))
    model_id = started(manager)
    futures = [manager.submit(model_id, X) for _ in range(3)]
    futures[0].add_done_callback(sys.exit)
    with pytest.raises(SystemExit):
        manager.stop(model_id, cancel=True)
    gate.opened.set()
    assert not wait(futures, timeout=0).not_done


def test_a_chain_holds_back_its_source_and_drops_nothing():
    with ohai.ModelManager(workers=2) as manager:
        source, target = started(manager, 2, capacity=4), started(manager, 5, capacity=1)
        manager.connect(source, target)
        gate, _ = held(manager, target)
        manager.submit(target, X)
        futures = [manager.submit(source, k * X) for k in range(4)]
        with pytest.raises(QueueFull):
            manager.submit(source, X)
        gate.opened.set()
    for k, future in enumerate(futures):
        assert_array_equal(future.result(0)[0], 10 * k * X)


def test_a_chain_without_its_target_cancels(manager):
    source, target = started(manager), started(manager)
    manager.connect(source, target)
    gate, future = held(manager, source)
    manager.unload(target)
    gate.opened.set()
    with pytest.raises(CancelledError):
        future.result()
    with pytest.raises(NotStarted, match=f"model {target}, which model {source} feeds, was unl"):
        manager.submit(source, X)
    manager.connect(source, None)
    assert_array_equal(manager.submit(source, X).result()[0], 2 * X)


@pytest.mark.parametrize(
    ("target", "message"),
    [(c_models.pair, "1 outputs cannot feed 2"), (c_models.scatter, "takes int32, not float32")],
)
def test_models_that_do_not_fit_cannot_be_connected(manager, target, message):
    with pytest.raises(InputError, match=message):
        manager.connect(started(manager), manager.load(target()))


def test_workers_end_with_a_forgotten_manager():
    before = set(threading.enumerate())
    manager = ohai.ModelManager()
    future = manager.submit(started(manager), X)
    (worker,) = set(threading.enumerate()) - before
    del manager
    worker.join(60)
    assert not worker.is_alive() and future.done()


def test_a_forked_child_keeps_the_models_and_none_of_the_requests(manager):
    model_id = started(manager)
    gate, future = held(manager, model_id)

    def serve_alone():
        manager.model(model_id).detach(gate)
        manager.start(model_id)
        assert_array_equal(manager.submit(model_id, X).result(60)[0], 2 * X)

    check_in_child(serve_alone)
    gate.opened.set()
    assert_array_equal(future.result()[0], 2 * X)


OWN_ANSWERS = {
    "cancelled": lambda future: future.cancel(),
    "given a result": lambda future: future.set_result("mine"),
    "failed": lambda future: future.set_exception(TimeoutError()),
}


@pytest.mark.parametrize("answer", OWN_ANSWERS.values(), ids=list(OWN_ANSWERS))
def test_a_future_that_its_owner_answers_gives_up_its_place(manager, answer, capfd, caplog):
    model_id = started(manager, capacity=2)
    gate, running = held(manager, model_id)
    try:
        kept = manager.submit(model_id, X)
        for _ in range(3):
            future = manager.submit(model_id, X)
            answer(future)
            assert not wait([future], timeout=0).not_done
        answer(running)
        last = manager.submit(model_id, 3 * X)
    finally:
        gate.opened.set()
    assert_array_equal([kept.result(60), last.result(60)], [[2 * X], [6 * X]])
    assert capfd.readouterr().err == caplog.text == ""


@pytest.mark.parametrize("answer", OWN_ANSWERS.values(), ids=list(OWN_ANSWERS))
def test_a_future_that_was_done_before_it_was_queued_is_passed_over(manager, answer):
    model_id, future = started(manager), Answer()
    answer(future)
    manager.enqueue(model_id, future, X)
    assert_array_equal(manager.submit(model_id, X).result(60)[0], 2 * X)


def test_ctrl_c_anywhere_in_a_submission_leaves_the_manager_serving():
    manager = ohai.ModelManager(workers=1)
    model_id = started(manager)
    for point in itertools.count():
        if not interrupted_at(point, lambda: manager.submit(model_id, X)):
            break
        assert_array_equal(manager.submit(model_id, X).result(20)[0], 2 * X)
    closing = threading.Thread(target=manager.close, daemon=True)
    closing.start()
    closing.join(20)
    assert point > 10 and not closing.is_alive()


EXITING = """
import ohai, ohai.serving, time
from helpers.serving import scaling

def report(future):
    time.sleep(0.01)
    print(future.result()[0][0, 0], flush=True)
    manager.submit(model_id, [[0, 0, 0]]).add_done_callback(report)  # This never runs dry.

manager = ohai.ModelManager()
model_id = manager.load(scaling(2))
manager.start(model_id, 64)
futures = [ohai.serving.Answer() for _ in range(10)]
for number, future in enumerate(futures, 1):
    future.add_done_callback(report)
    manager.enqueue(model_id, future, [[number, 0, 0]])
"""


def test_requests_accepted_before_the_exit_are_answered():
    lines = run(sys.executable, "-c", EXITING, cwd=ROOT / "tests").stdout.split()
    assert [float(line) for line in lines if float(line)] == list(range(2, 22, 2))
