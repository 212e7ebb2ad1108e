"""Loads models by id, and runs them at once or from their queues."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ohai.cpu import Memory
from ohai.errors import InputError
from ohai.format.encryption import KeyLike
from ohai.format.reader import Source
from ohai.graph import Array
from ohai.runtime.context import Context
from ohai.runtime.cores import cpu_count
from ohai.runtime.model import Model
from ohai.serving.errors import NoSuchModel
from ohai.serving.queues import Answer, Queue
from ohai.serving.scheduler import Scheduler
from ohai.serving.served import Description, Served, Shapes
from ohai.support.files import Path
from ohai.support.locks import Lock

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

DEFAULT_CAPACITY = 16


class ModelManager:
    """Any thread may call it. At most `workers` queued requests run at once; 0 is one per CPU.

    >>> with ModelManager() as manager:
    ...     digits = manager.load("digits.ms", batch_sizes=(1, 8))
    ...     manager.start(digits)
    ...     (scores,) = manager.submit(digits, images).result()
    """

    def __init__(self, workers: int = 0) -> None:
        if workers < 0:
            raise InputError(f"the number of workers must not be negative, and is {workers}")
        self._scheduler = Scheduler(workers or cpu_count())
        self._queues: dict[int, Queue] = {}
        self._ids = itertools.count(1)
        self._lock = Lock()
        weakref.finalize(self, self._scheduler.wind_down).atexit = False

    def __enter__(self) -> ModelManager:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is not None)

    @property
    def ids(self) -> list[int]:
        with self._lock:
            return list(self._queues)

    def load(
        self,
        source: Source,
        *,
        priority: int = 0,
        batch_sizes: Iterable[int] = (),
        shapes: Iterable[Shapes] = (),
        context: Context | None = None,
        weights_dir: Path | None = None,
        key: KeyLike | None = None,
    ) -> int:
        """Gives the model's id. It runs on one thread unless `context` says otherwise.

        Waiting requests of a higher `priority` run first. `batch_sizes` and the sets of `shapes`
        are planned now, and are then the only shapes that requests may have.
        """
        if not isinstance(priority, int):
            raise InputError(f"the priority must be a whole number, not {priority!r}")
        model = Model(
            source, context=context or Context(threads=1), weights_dir=weights_dir, key=key
        )
        served = Served(model, batch_sizes, shapes)
        with self._lock:
            model_id = next(self._ids)
            self._queues[model_id] = Queue(model_id, served, priority)
        return model_id

    def unload(self, model_id: int, *, cancel: bool = False) -> None:
        """`stop`, and then free the model."""
        self._unload([self._queue(model_id)], cancel)

    def close(self, *, cancel: bool = False) -> None:
        """Unload every model."""
        with self._lock:
            queues = list(self._queues.values())
        self._unload(queues, cancel)

    def model(self, model_id: int) -> Model:
        """The model itself, to which a probe can be attached."""
        return self._queue(model_id).served.model

    def describe(self, model_id: int) -> Description:
        queue = self._queue(model_id)
        model, allowed = queue.served.model, list(queue.served.allowed)
        return Description(model.inputs, model.outputs, allowed, queue.priority)

    def memory(self) -> Memory:
        """Of all models, counting once what they share. `model(id).memory` is that of one."""
        with self._lock:
            models = [queue.served.model for queue in self._queues.values()]
        each = [model.memory for model in models]
        graphs = [model.graph for model in models]  # Instances of one model have the same.
        shared = dict(zip(graphs, each, strict=True)).values()
        return Memory(
            sum(memory.weights for memory in shared),
            sum(memory.workspace for memory in each),
            sum(memory.constants for memory in shared),
        )

    def run(self, model_id: int, /, *arrays: ArrayLike, **named: ArrayLike) -> list[Array]:
        """Run this one model now, on the calling thread, whether or not it is started."""
        served = self._queue(model_id).served
        return served.model.predict(*served.inputs_from(arrays, named))

    def start(self, model_id: int, capacity: int = DEFAULT_CAPACITY) -> None:
        """Accept requests, of which `capacity` may wait."""
        if capacity < 1:
            raise InputError(f"a queue must hold at least one request, not {capacity}")
        self._scheduler.start(self._queue(model_id), capacity)

    def submit(self, model_id: int, /, *arrays: ArrayLike, **named: ArrayLike) -> Answer:
        """Queue a copy of the arrays. It never waits: a full queue raises `QueueFull`."""
        future = Answer()
        self.enqueue(model_id, future, *arrays, **named)
        return future

    def enqueue(
        self, model_id: int, future: Answer, /, *arrays: ArrayLike, **named: ArrayLike
    ) -> None:
        """`submit` with a new future of the caller's, whose callbacks are in place beforehand."""
        queue = self._queue(model_id)
        inputs = queue.served.inputs_from(arrays, named)
        queue.require_room()  # Only to save a refused request the copy.
        self._scheduler.submit(queue, [array.copy() for array in inputs], future)

    def connect(self, source_id: int, target_id: int | None) -> None:
        """Make the source's outputs the target's inputs; None undoes that.

        A request is then answered with the outputs of the last model in its chain.
        """
        source = self._queue(source_id)
        target = None if target_id is None else self._queue(target_id)
        if target is not None:
            source.served.check_feeds(target.served)
        self._scheduler.connect(source, target)

    def stop(self, model_id: int, *, cancel: bool = False) -> None:
        """Accept no more, and return once each accepted request is answered.

        Those that still wait are run or, with `cancel`, cancelled.
        """
        self._scheduler.stop([self._queue(model_id)], cancel)

    def _queue(self, model_id: int) -> Queue:
        queue = self._queues.get(model_id)
        if queue is None:
            raise NoSuchModel(f"there is no model {model_id!r}; it was unloaded, or never loaded")
        return queue

    def _unload(self, queues: Sequence[Queue], cancel: bool) -> None:
        self._scheduler.stop(queues, cancel, unload=True)
        with self._lock:
            for queue in queues:
                self._queues.pop(queue.model_id, None)
                queue.release()
