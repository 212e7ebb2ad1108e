"""Worker threads that take the most urgent request whose model is free."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence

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
        lock = threading.RLock()
        self._work, self._idle = threading.Condition(lock), threading.Condition(lock)
        self._workers = 0
        while self._active:
            self._active.pop().reset()

    def start(self, queue: Queue, capacity: int) -> None:
        with self._work:
            if queue.state is not State.STOPPED or queue.is_unloaded:
                raise InputError(f"model {queue.model_id} is started already, or is being stopped")
            if self._workers < min(len(self._active) + 1, self._most_workers):
                threading.Thread(target=self._serve, name="ohai worker", daemon=True).start()
                self._workers += 1
            queue.state, queue.capacity = State.STARTED, capacity
            self._active.append(queue)

    def connect(self, source: Queue, target: Queue | None) -> None:
        with self._work:
            if target is not None and source in target.chain():
                raise InputError(f"model {source.model_id} would feed itself")
            source.target = target
            self._work.notify_all()

    def submit(self, queue: Queue, arrays: list[Array], future: Answer) -> None:
        with self._work:
            queue.require_room()
            queue.waiting.append(Request(arrays, future, queue, next(self._numbers)))
            queue.unanswered += 1
            self._work.notify()

    def stop(self, queues: Sequence[Queue], cancel: bool, unload: bool = False) -> None:
        """Returns once every request that the queues accepted has been answered."""
        if getattr(self._thread, "is_answering", False):
            raise InputError("a listener or a future's callback cannot stop or unload a model")
        with self._work:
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
            with self._work:
                for request in withdrawn:
                    request.origin.unanswered -= 1
                self._retire_idle()
        with self._idle:
            self._idle.wait_for(lambda: all(q.state is not State.STOPPING for q in queues))

    def wind_down(self) -> None:
        """Finish what was accepted and let the workers end, without waiting for either."""
        with self._work:
            self._close(self._active)

    def _withdraw(self, queues: set[Queue]) -> list[Request]:
        """Take out what waits in these queues, or was submitted to them and waits further on."""
        withdrawn: list[Request] = []
        for queue in self._active:
            waiting, queue.waiting = queue.waiting, deque()
            for request in waiting:
                is_meant = queue in queues or request.origin in queues
                (withdrawn if is_meant else queue.waiting).append(request)
        return withdrawn

    def _close(self, queues: Sequence[Queue]) -> None:
        for queue in queues:
            if queue.state is State.STARTED:
                queue.state = State.STOPPING
        self._retire_idle()
        self._work.notify_all()

    def _retire_idle(self) -> None:
        while queue := next(filter(self._has_finished, self._active), None):
            queue.state = State.STOPPED
            self._active.remove(queue)
            self._idle.notify_all()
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
        with self._work:
            while (queue := self._most_urgent()) is None:
                if self._workers > len(self._active):
                    self._workers -= 1
                    return False
                self._work.wait()
            request, target = queue.waiting.popleft(), queue.target
            queue.is_busy = True  # Until the answer is given, so that answers come in order.
            if target is not None:
                target.promised += 1
            if self._most_urgent():
                self._work.notify()
        has_results = request.run(queue.served)
        is_passed_on = target is not None and self._pass_on(request, has_results, queue, target)
        if not is_passed_on:
            _answer(request, is_complete=target is None)
        with self._work:
            queue.is_busy = False
            if not is_passed_on:
                request.origin.unanswered -= 1
            self._retire_idle()
        return True

    def _pass_on(self, request: Request, has_results: bool, source: Queue, target: Queue) -> bool:
        with self._work:
            target.promised -= 1
            is_taken = has_results and target.takes_results_of(source)
            if is_taken:
                target.waiting.append(request)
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
    return -queue.priority, queue.waiting[0].number


def _after_fork() -> None:
    for scheduler in _schedulers:
        scheduler.reset()


os.register_at_fork(after_in_child=_after_fork)
