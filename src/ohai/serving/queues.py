"""Requests, and the queue in which they wait for one model. The scheduler's lock guards both."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from enum import Enum, auto
from typing import TypeVar

from ohai.errors import Error
from ohai.graph import Array
from ohai.runtime.tensor import TensorInfo
from ohai.serving.errors import NoSuchModel, NotStarted, QueueFull
from ohai.serving.served import Served

_T = TypeVar("_T")


class Answer(Future[list[Array]]):
    """The future of a request. Once it has a result, `outputs` describes each of its arrays."""

    outputs: Sequence[TensorInfo] = ()


class Request:
    """It is in one queue or with one thread at a time, and whoever has it last answers it.

    Its owner may cancel or complete the future at any time. That is then its answer.
    """

    def __init__(self, arrays: list[Array], future: Answer, origin: Queue, number: int) -> None:
        self._arrays = arrays
        self.origin = origin
        self.number = number  # Orders the requests of models with equal priority.
        self._future = future
        self._has_begun = False
        self._error: BaseException | None = None

    def run(self, served: Served) -> bool:
        """Replace the arrays with the model's results. False if there are none."""
        if not self._begin():
            return False
        try:
            self._arrays, self._future.outputs = served.run(self._arrays)
        except Error as error:
            # The message says it all, and the frames would keep an unloaded model's weights.
            error.__cause__ = error.__context__ = None
            self._error = error.with_traceback(None)
        except BaseException as error:
            self._error = error
        return self._error is None

    def answer(self, is_complete: bool) -> None:
        """After `run`. It is not complete if a model that was to take its results has stopped."""
        if self._error is not None:
            self._conclude(self._future.set_exception, self._error)
        elif is_complete:
            self._conclude(self._future.set_result, self._arrays)
        else:
            self.cancel()

    def cancel(self) -> None:
        try:
            self._future.cancel()
        finally:
            if self._begin():  # A future that is running can only fail.
                self._conclude(self._future.set_exception, CancelledError())

    def _begin(self) -> bool:
        """Mark the future as running, or notify of its cancellation. False if it is done."""
        future = self._future
        if not self._has_begun:
            self._has_begun = True
            if future.cancelled() or not (future.done() or future.running()):
                with contextlib.suppress(RuntimeError):  # Its owner was quicker.
                    future.set_running_or_notify_cancel()
        return not future.done()

    @staticmethod
    def _conclude(setter: Callable[[_T], None], outcome: _T) -> None:
        with contextlib.suppress(InvalidStateError):  # It has its answer already.
            setter(outcome)


class State(Enum):
    STOPPED = auto()
    STARTED = auto()
    STOPPING = auto()


class Queue:
    def __init__(self, model_id: int, served: Served, priority: int) -> None:
        self.model_id = model_id
        self._served: Served | None = served
        self.priority = priority
        self.target: Queue | None = None
        self.is_unloaded = False
        self.reset()

    def reset(self) -> None:
        self.state = State.STOPPED
        self.capacity = 0
        self.waiting: OrderedDict[int, Request] = OrderedDict()  # By number, in order of arrival.
        self.promised = 0  # Places held for results that other models are computing.
        # The numbers of the requests that were submitted here, wherever they are now.
        self.unanswered: set[int] = set()
        self.is_busy = False

    @property
    def served(self) -> Served:
        served = self._served
        if served is None:
            raise NoSuchModel(f"model {self.model_id} was unloaded")
        return served

    def release(self) -> None:
        """Free the model, although a queue that fed this one still points here."""
        self._served = self.target = None

    @property
    def has_room(self) -> bool:
        return len(self.waiting) + self.promised < self.capacity

    @property
    def is_ready(self) -> bool:
        """A model waits for room in the queue that it feeds, so that no result is dropped."""
        target = self.target
        is_blocked = target is not None and target.takes_results_of(self) and not target.has_room
        return bool(self.waiting) and not self.is_busy and not is_blocked

    @property
    def is_idle(self) -> bool:
        return not (self.waiting or self.is_busy or self.unanswered)

    def takes_results_of(self, source: Queue) -> bool:
        """Models that stop together still finish each other's requests."""
        return self.state is State.STARTED or self.state is source.state is State.STOPPING

    def chain(self) -> Iterator[Queue]:
        """This queue and those that it feeds, in order."""
        queue: Queue | None = self
        while queue is not None:
            yield queue
            queue = queue.target

    def require_room(self) -> None:
        for queue in self.chain():
            if queue.state is not State.STARTED:
                fed = "" if queue is self else f", which model {self.model_id} feeds,"
                state = "was unloaded" if queue.is_unloaded else "is not started"
                raise NotStarted(f"model {queue.model_id}{fed} {state}")
        if not self.has_room:
            raise QueueFull(f"model {self.model_id} has {self.capacity} requests waiting")
