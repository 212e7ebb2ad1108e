"""A built model: the engine, and the tensors through which C sees it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.capi import running
from ohai.capi.boundary import Refusal
from ohai.capi.callbacks import Callbacks
from ohai.capi.native import CData, ffi
from ohai.capi.ports import Ports
from ohai.capi.shortcut import Shortcut
from ohai.capi.tensor import NdkTensor
from ohai.errors import DeviceError
from ohai.graph import Shape
from ohai.runtime.model import Model


class Instance:
    can_train = False

    def __init__(self, engine: Model, shortcut: Shortcut) -> None:
        self.engine = engine
        self.inputs = Ports(engine.inputs, engine.input_allocators, shortcut)
        self.outputs = Ports(engine.outputs, engine.output_allocators, shortcut)
        self.weights: list[NdkTensor] = []

    def run(
        self,
        inputs: Sequence[NdkTensor],
        outputs: Sequence[NdkTensor],
        before: CData,
        after: CData,
        preprocessing: str | None = None,
    ) -> None:
        """Leaves result i in `outputs[i]`. `preprocessing` is the text of PredictWithConfig."""
        engine = self.engine
        observer = Callbacks(before, after) if before or after else None
        arrays = running.input_arrays(engine, self.inputs, inputs, preprocessing is not None)
        places = running.output_places(self.outputs, inputs, outputs)
        try:
            if preprocessing is None or engine.device is None:
                results = engine.run(arrays, places, observer)
            else:
                results = engine.run(arrays, places, observer, preprocessing=preprocessing)
        except DeviceError as error:
            raise Refusal(running.device_status(error), str(error)) from None

        copies = zip(outputs, self.outputs.tensors, results, places, strict=True)
        running.copy_out([(tensor, own, y) for tensor, own, y, place in copies if place is None])

    def resize(self, shapes: Sequence[Shape]) -> None:
        # A device may refuse even the shapes that the model has, as it does on a phone.
        if self.engine.device or list(shapes) != [info.shape for info in self.inputs.infos]:
            self.engine.resize(shapes)
        self.follow_engine()

    def follow_engine(self) -> None:
        self.inputs.follow(self.engine.inputs)
        self.outputs.follow(self.engine.outputs)

    def set_workspace(self, address: int, size: int) -> None:
        """One that is refused leaves the model on its own memory."""
        self.engine.set_workspace(None)
        if address:
            memory = ffi.buffer(ffi.cast("char *", address), size)
            self.engine.set_workspace(np.frombuffer(memory, np.uint8))

    def offer(self, shortcut: Shortcut) -> None:
        can_run = self.inputs.are_as_planned and self.outputs.are_as_planned
        shortcut.offer(self.inputs, self.outputs, self.engine.native_call if can_run else None)

    def end(self) -> None:
        self.inputs.end()
        self.outputs.end()
