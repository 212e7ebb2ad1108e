"""Softmaxes across the last axis."""

from __future__ import annotations

from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.softmax import LogSoftmax, Softmax


@rule("SOFTMAX")
def softmax(node: SourceNode, x: Tensor) -> Tensor:
    scaled = x * float(node["beta"])
    return scaled.apply(Softmax(axis=(scaled.place(-1),)))


@rule("LOG_SOFTMAX")
def log_softmax(node: SourceNode, x: Tensor) -> Tensor:
    return x.apply(LogSoftmax(axis=x.place(-1)))
