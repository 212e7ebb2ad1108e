"""A model's tensors as a device computes them, and where they leave the range of float16."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ohai.analysis.tracing import Step, Trace, to_real
from ohai.devices import Device, DeviceOptions, Feature
from ohai.devices.backends.simulated import SimulatedDevice
from ohai.devices.backends.simulated_config import parse_config
from ohai.devices.registry import choose_device
from ohai.errors import DeviceError
from ohai.graph import Array, Node, TensorType, Value
from ohai.runtime.model import Model
from ohai.support.text import quoted

LARGEST_HALF = float(np.finfo(np.float16).max)


class Overflow(NamedTuple):
    """A node that gives infinity or NaN only on the device, from operands that were still sound.

    `tensor` is the operand or result that float16 cannot hold, and `peak` its magnitude in float32.
    If there is none, it is the result: the node overflowed within, or divided by a tiny number.
    """

    node: Node
    tensor: str
    peak: float


class DeviceTrace:
    """What `on_cpu` holds, from a device. Without a name, a simulated one that takes every node."""

    def __init__(self, on_cpu: Trace, name: str | None, fp16: bool) -> None:
        self._on_cpu = on_cpu
        self._options = DeviceOptions(_device(name, fp16), fp16=fp16)
        graph = on_cpu.graph
        self.outputs = list(map(to_real, self._compute(graph.outputs), graph.outputs))
        # A device shows only a graph's outputs, so every tensor is made one.
        numeric = [
            value
            for step in on_cpu.steps.values()
            for value, array in zip(step.node.outputs, step.outputs, strict=True)
            if array.dtype.kind in "biuf"
        ]
        arrays = dict(zip(numeric, self._compute(numeric), strict=True))
        self.steps = {
            node: Step(
                node,
                list(map(arrays.get, node.inputs, inputs)),
                list(map(arrays.get, node.outputs, outputs)),
            )
            for node, inputs, outputs in on_cpu.steps.values()
        }

    def overflows(self) -> Iterator[Overflow]:
        for node, sound in self._on_cpu.steps.items():
            step = self.steps[node]
            if any(map(_is_spoilt, step.inputs, sound.inputs)):
                continue
            results = zip(node.outputs, step.outputs, sound.outputs, strict=True)
            spoilt = [(value, exact) for value, got, exact in results if _is_spoilt(got, exact)]
            if spoilt:
                tensors = [*zip(node.inputs, sound.inputs, strict=True), *spoilt]
                too_large = (pair for pair in tensors if _peak(pair[1]) > LARGEST_HALF)
                value, array = next(too_large, spoilt[0])
                yield Overflow(node, value.name, _peak(array))

    def _compute(self, values: Sequence[Value]) -> list[Array]:
        graph, given = self._on_cpu.graph.shallow_copy(), self._on_cpu.inputs
        graph.outputs = list(values)
        # An NPU compiles for fixed shapes.
        fixed = {
            value: value.replace(type=TensorType(array.dtype, array.shape))
            for value, array in zip(graph.inputs, given, strict=True)
        }
        graph.substitute(fixed)
        graph.inputs = list(fixed.values())
        model = Model(graph, device=self._options)
        if model.device is None:
            reason = next((place.reason for place in model.placement), "it has none")
            raise DeviceError(f"the device computes none of the model's nodes: {reason}")
        return model.run(given)


def _device(name: str | None, fp16: bool) -> Device:
    if name is None:
        return SimulatedDevice(parse_config("[device]").devices[0])
    device = choose_device(name)
    assert device is not None  # An unknown name raises.
    if fp16 and Feature.FP16 not in device.features:
        raise DeviceError(f"device {quoted(name)} has no float16; to simulate it, name no device")
    return device


def _is_spoilt(got: Array, exact: Array) -> bool:
    if got.dtype.kind != "f" or got.shape != exact.shape:
        return False
    return bool((np.isfinite(exact) & ~np.isfinite(got)).any())


def _peak(array: Array) -> float:
    if array.dtype.kind != "f":
        return 0
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))
