"""Worker threads that take the most urgent request whose model is free."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future

from ohai.errors import InputError
from ohai.graph import Array
from ohai.serving.queues import Answer, Queue, Request, State
from ohai.support import log

_schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()


class Scheduler:
    """Models run, and requests are answered, outside its lock.

    There is a worker for each started model, up to `most_workers`, and none while none is started.
    """

    def __init__(self, most_workers: int) -> None:
        self._most_workers = most_workers
        self._numbers = itertools.count()
        self._thread = threading.local()
        self._active: list[Queue] = []
        self.reset()
        _schedulers.add(self)

    def reset(self) -> None:
        """Also in a forked child, which has no workers, and whose parent answers the requests."""
        # Entered directly: Ctrl-C inside a condition's `__enter__` would leave it held.
        self._lock = threading.RLock()
        self._work, self._idle = threading.Condition(self._lock), threading.Condition(self._lock)
        self._workers = 0
        while self._active:
            self._active.pop().reset()

    def start(self, queue: Queue, capacity: int) -> None:
        with self._lock:
            if queue.state is not State.STOPPED or queue.is_unloaded:
                raise InputError(f"model {queue.model_id} is started already, or is being stopped")
            if self._workers < min(len(self._active) + 1, self._most_workers):
                threading.Thread(target=self._serve, name="ohai worker", daemon=True).start()
                self._workers += 1
            queue.state, queue.capacity = State.STARTED, capacity
            self._active.append(queue)

    def connect(self, source: Queue, target: Queue | None) -> None:
        with self._lock:
            if target is not None and source in target.chain():
                raise InputError(f"model {source.model_id} would feed itself")
            source.target = target
            self._work.notify_all()

    def submit(self, queue: Queue, arrays: list[Array], future: Answer) -> None:
        with self._lock:
            queue.require_room()
            number = next(self._numbers)
            request = Request(arrays, future, queue, number)
            future.add_done_callback(functools.partial(self._give_up_place, number))
            self._work.notify()
            # No call comes between these two, so neither can Ctrl-C.
            queue.waiting[number] = request
            queue.unanswered.add(number)

    def stop(self, queues: Sequence[Queue], cancel: bool, unload: bool = False) -> None:
        """Returns once every request that the queues accepted has been answered."""
        if getattr(self._thread, "is_answering", False):
            raise InputError("a listener or a future's callback cannot stop or unload a model")
        with self._lock:
            for queue in queues:
                queue.is_unloaded |= unload
            withdrawn = self._withdraw(set(queues)) if cancel else []
            self._close(queues)
        self._thread.is_answering = True
        try:
            with contextlib.ExitStack() as stack:  # Reaches them all, whatever a callback raises.
                for request in reversed(withdrawn):
                    stack.callback(request.cancel)
        finally:
            self._thread.is_answering = False
            with self._lock:
                for request in withdrawn:
                    request.origin.unanswered.discard(request.number)
                self._note_progress()
        with self._lock:
            self._idle.wait_for(lambda: all(q.state is not State.STOPPING for q in queues))

    def wind_down(self) -> None:
        """Finish what was accepted and let the workers end, without waiting for either."""
        with self._lock:
            self._close(self._active)

    def wait_for_accepted(self) -> None:
        """Returns once the requests so far are answered, however many come after them."""
        with self._lock:
            accepted = [(queue, set(queue.unanswered)) for queue in self._active]
            self._idle.wait_for(lambda: all(q.unanswered.isdisjoint(them) for q, them in accepted))

    def _give_up_place(self, number: int, future: Future[list[Array]]) -> None:
        """The future is done. If its request still waits, then its owner did that."""
        with self._lock:
            for queue in self._active:
                if request := queue.waiting.pop(number, None):
                    request.cancel()
                    request.origin.unanswered.discard(number)
                    self._work.notify()  # A model that feeds this queue may be waiting for room.
                    self._note_progress()
                    return

    def _withdraw(self, queues: set[Queue]) -> list[Request]:
        """Take out what waits in these queues, or was submitted to them and waits further on."""
        withdrawn: list[Request] = []
        for queue in self._active:
            for request in list(queue.waiting.values()):
                if queue in queues or request.origin in queues:
                    withdrawn.append(queue.waiting.pop(request.number))
        return withdrawn

    def _close(self, queues: Sequence[Queue]) -> None:
        for queue in queues:
            if queue.state is State.STARTED:
                queue.state = State.STOPPING
        self._note_progress()
        self._work.notify_all()

    def _note_progress(self) -> None:
        """Stop the queues that have finished, and wake whoever waits for that or for answers."""
        self._idle.notify_all()
        while queue := next(filter(self._has_finished, self._active), None):
            queue.state = State.STOPPED
            self._active.remove(queue)
            self._work.notify_all()

    def _has_finished(self, queue: Queue) -> bool:
        if queue.state is not State.STOPPING or not queue.is_idle:
            return False
        return not any(q.target is queue and q.state is State.STOPPING for q in self._active)

    def _serve(self) -> None:
        self._thread.is_answering = True
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        """False when this worker is no longer needed."""
        with self._lock:
            while (queue := self._most_urgent()) is None:
                if self._workers > len(self._active):
                    self._workers -= 1
                    return False
                self._work.wait()
            _, request = queue.waiting.popitem(last=False)
            target = queue.target
            queue.is_busy = True  # Until the answer is given, so that answers come in order.
            if target is not None:
                target.promised += 1
            if self._most_urgent():
                self._work.notify()
        has_results = request.run(queue.served)
        is_passed_on = target is not None and self._pass_on(request, has_results, queue, target)
        if not is_passed_on:
            _answer(request, is_complete=target is None)
        with self._lock:
            queue.is_busy = False
            if not is_passed_on:
                request.origin.unanswered.discard(request.number)
            self._note_progress()
        return True

    def _pass_on(self, request: Request, has_results: bool, source: Queue, target: Queue) -> bool:
        with self._lock:
            target.promised -= 1
            is_taken = has_results and target.takes_results_of(source)
            if is_taken:
                target.waiting[request.number] = request
            self._work.notify()
            return is_taken

    def _most_urgent(self) -> Queue | None:
        return min((queue for queue in self._active if queue.is_ready), key=_rank, default=None)


def _answer(request: Request, is_complete: bool) -> None:
    """A worker that ended here would leave its model busy, and `stop` waiting, for ever."""
    try:
        request.answer(is_complete)
    except BaseException as error:  # A future lets through, for one, a callback's SystemExit.
        log.warning(f"answering a request to model {request.origin.model_id} raised {error!r}")


def _rank(queue: Queue) -> tuple[int, int]:
    return -queue.priority, next(iter(queue.waiting))


def _after_fork() -> None:
    for scheduler in _schedulers:
        scheduler.reset()


def _before_exit() -> None:
    """Workers are daemons, which would otherwise die with requests in hand."""
    for scheduler in list(_schedulers):
        scheduler.wait_for_accepted()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_before_exit)
