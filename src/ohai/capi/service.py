"""A `ModelManager` as C sees it: tensors for arrays, listeners for futures, statuses for errors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from ohai.capi import handles, importing
from ohai.capi.arguments import read_shapes
from ohai.capi.arrays import model_tensor, show, view
from ohai.capi.boundary import Refusal, Status, report
from ohai.capi.building import engine_context
from ohai.capi.model import Inspected
from ohai.capi.native import CData, can_read, ffi, lib
from ohai.capi.running import copy_out, require_data
from ohai.capi.settings import Context
from ohai.capi.shortcut import Side
from ohai.capi.tensor import NdkTensor, spell
from ohai.capi.tensor_lists import read_tensors
from ohai.errors import InputError
from ohai.graph import Array, dtypes
from ohai.runtime.model import Model
from ohai.runtime.tensor import TensorInfo
from ohai.serving import Answer, Description, ModelManager, NoSuchModel, NotStarted, QueueFull
from ohai.support.locks import Lock
from ohai.support.text import quoted


class _Loaded(Inspected):
    """What OHAI_ManagerDescribe shows of one model."""

    noun = "managed model"

    def __init__(self, model: Model, description: Description) -> None:
        super().__init__()
        self._engine = model
        self._sides = [
            Side([model_tensor(*info) for info in infos])
            for infos in (description.inputs, description.outputs)
        ]
        self._shapes = [
            ffi.new("OH_AI_ShapeInfo[]", [(len(shape), shape) for shape in shapes])
            for shapes in description.allowed_shapes
        ]
        self._sets = ffi.new("OHAI_ShapeSet[]", [(each, len(each)) for each in self._shapes])
        self.listener: CData = None

    @property
    def engine(self) -> Model:
        return self._engine

    def info(self, description: Description) -> tuple[Any, ...]:
        for side, infos in zip(self._sides, (description.inputs, description.outputs), strict=True):
            side.restore()
            for tensor, info in zip(side.tensors, infos, strict=True):
                if (tensor.data_type, tensor.shape) != (dtypes.to_id(info.dtype), info.shape):
                    tensor.reset(dtypes.to_id(info.dtype), info.shape)
        inputs, outputs = (side.array for side in self._sides)
        return inputs, outputs, self._sets, len(self._sets), description.priority, self.handle

    def end(self) -> None:
        super().end()
        for side in self._sides:
            side.end()


class Service:
    def __init__(self, workers: int) -> None:
        self.manager = ModelManager(workers)
        self._loaded: dict[int, _Loaded] = {}
        self._lock = Lock()  # A model and its listener start as one.

    def load(self, source: str | memoryview, options: CData) -> int:
        options = options or ffi.new("OHAI_LoadOptions *")
        return importing.call(lambda: self._load(source, options))

    def unload(self, model_id: int, cancel: bool) -> None:
        with _statuses():
            self.manager.unload(model_id, cancel=cancel)
        if loaded := self._loaded.pop(model_id, None):
            loaded.end()

    def close(self) -> None:
        self.manager.close(cancel=True)
        while self._loaded:
            _, loaded = self._loaded.popitem()
            loaded.end()

    def describe(self, model_id: int) -> tuple[Any, ...]:
        with _statuses(), self._lock:
            return self._find(model_id).info(self.manager.describe(model_id))

    def run(self, model_id: int, inputs: CData, outputs: CData) -> None:
        with _statuses():
            model = self._find(model_id).engine
            places = _read(outputs, model.outputs, "output")
            arrays = _input_arrays(inputs, model.inputs)
            with _refusing_inputs():
                results = importing.call(lambda: self.manager.run(model_id, *arrays))
            copy_out(list(zip(places, places, results, strict=True)))

    def start(self, model_id: int, capacity: int, listener: CData) -> None:
        with _statuses(), self._lock:
            loaded = self._find(model_id)
            self.manager.start(model_id, capacity)
            loaded.listener = listener

    def submit(self, model_id: int, inputs: CData, user_data: CData) -> int:
        with _statuses():
            loaded = self._find(model_id)
            arrays = _input_arrays(inputs, loaded.engine.inputs)
            future = Answer()
            future.add_done_callback(functools.partial(self._answer, model_id, user_data))
            try:
                with _refusing_inputs():
                    self.manager.enqueue(model_id, future, *arrays)
            except QueueFull:  # Part of the flow, so nothing is logged.
                return Status.QUEUE_FULL
        return int(lib.OH_AI_STATUS_SUCCESS)

    def connect(self, source: int, target: int) -> None:
        with _statuses():
            self.manager.connect(source, target or None)

    def stop(self, model_id: int, cancel: bool) -> None:
        with _statuses():
            self.manager.stop(model_id, cancel=cancel)

    def _load(self, source: str | memoryview, options: CData) -> int:
        settings = handles.get(options.context, Context) if options.context else None
        context, key = (engine_context(settings), settings.key) if settings else (None, None)
        sizes = _items(options.batch_sizes, options.batch_size_num, "batch sizes")
        listed = _items(options.shape_sets, options.shape_set_num, "shape sets")
        sets = [read_shapes(each.shapes, each.shape_num) for each in listed]
        model_id = self.manager.load(
            source,
            priority=options.priority,
            batch_sizes=sizes,
            shapes=sets,
            context=context,
            key=key,
        )
        description = self.manager.describe(model_id)
        self._loaded[model_id] = _Loaded(self.manager.model(model_id), description)
        return model_id

    def _find(self, model_id: int) -> _Loaded:
        loaded = self._loaded.get(model_id)
        if loaded is None:
            raise NoSuchModel(f"there is no model {model_id}; it was unloaded, or never loaded")
        return loaded

    def _answer(self, model_id: int, user_data: CData, future: Answer) -> None:
        with self._lock:
            listener = self._loaded[model_id].listener
        tensors: list[NdkTensor] = []
        try:
            for array, info in zip(future.result(), future.outputs, strict=True):
                tensors.append(model_tensor(*info))
                show(tensors[-1], array)
            status, listed = lib.OH_AI_STATUS_SUCCESS, [tensor.handle for tensor in tensors]
        except CancelledError:
            status, listed = Status.CANCELLED, []
        except Exception as error:
            status, listed = report(f"a request to model {model_id}", error), []
        handle_list = ffi.new("OH_AI_TensorHandle[]", listed) if listed else ffi.NULL
        listener(model_id, status, (len(listed), handle_list), user_data)
        for tensor in tensors:
            tensor.end()


@contextlib.contextmanager
def _statuses() -> Iterator[None]:
    try:
        yield
    except NoSuchModel as error:
        raise Refusal(Status.PARAM_INVALID, str(error)) from None
    except NotStarted as error:
        raise Refusal(Status.UNINITIALIZED_OBJ, str(error)) from None


@contextlib.contextmanager
def _refusing_inputs() -> Iterator[None]:
    try:
        yield
    except NoSuchModel:
        raise
    except InputError as error:
        raise Refusal(Status.INPUT_TENSOR_ERROR, str(error)) from None


def _items(pointer: CData, count: int, what: str) -> list[CData]:
    if not can_read(pointer, count):
        raise Refusal(Status.PARAM_INVALID, f"there are not {count} {what} to read")
    return [pointer[index] for index in range(count)]


def _read(array: CData, infos: Sequence[TensorInfo], what: str) -> list[NdkTensor]:
    if array.handle_num != len(infos):
        raise InputError(f"{array.handle_num} {what}s were given; the model has {len(infos)}")
    return read_tensors(array, what, Status.ERROR)


def _input_arrays(array: CData, infos: Sequence[TensorInfo]) -> list[Array]:
    arrays = []
    for index, (tensor, info) in enumerate(zip(_read(array, infos, "input"), infos, strict=True)):
        if tensor.data_type != dtypes.to_id(info.dtype) or not tensor.has_size:
            raise Refusal(
                Status.INPUT_TENSOR_ERROR,
                f"{tensor} is {spell(tensor.data_type, tensor.shape)}, and input "
                f"{quoted(info.name)} takes {dtypes.name(info.dtype)} of a known shape",
            )
        if tensor.byte_size:
            require_data(tensor, index)
        arrays.append(view(tensor, info.dtype, tensor.shape))
    return arrays
