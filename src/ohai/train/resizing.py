"""Resizing a trainer to the data that it is given, and back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from ohai.errors import InputError, ShapeError
from ohai.graph import Graph, Shape
from ohai.runtime.model import Model
from ohai.support.text import dims
from ohai.train import roles


def input_shapes(model: Model) -> list[Shape]:
    return [info.shape for info in model.inputs]


def listed(shapes: Iterable[Shape]) -> str:
    return " and ".join(map(dims, shapes))


def resize_if_other(model: Model, shapes: list[Shape]) -> None:
    if shapes != input_shapes(model):
        model.resize(shapes)


def resize_to_data(model: Model, whole: Graph, shapes: list[Shape]) -> None:
    """Another tool's file may take new sizes and yet scale its gradients for the old ones."""
    if shapes == input_shapes(model):
        return
    misfit = f"the model takes {listed(input_shapes(model))}, not {listed(shapes)}"
    if not roles.is_derived(whole):
        raise InputError(f"{misfit}; `fit` takes any number of samples")
    try:
        model.resize(shapes)
    except ShapeError as error:
        raise InputError(f"{misfit}: {error}") from None


def try_resize(model: Model, shapes: list[Shape]) -> bool:
    try:
        resize_if_other(model, shapes)
    except ShapeError:
        return False
    return True


@contextlib.contextmanager
def keeping_shapes(model: Model) -> Iterator[None]:
    before = input_shapes(model)
    try:
        yield
    finally:
        if all(-1 not in shape for shape in before):
            resize_if_other(model, before)
