"""A model's inputs as callers name them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from ohai.errors import InputError
from ohai.graph.node import Value
from ohai.graph.types import TensorType
from ohai.support.text import dims, quoted

Shapes = Mapping[str, Sequence[int]]


def listed_inputs(names: Iterable[str]) -> str:
    return "the model takes " + ", ".join(map(quoted, names))


def require_inputs(asked: Iterable[str], names: Collection[str]) -> None:
    for name in asked:
        if name not in names:
            raise InputError(f"there is no input {quoted(name)}; {listed_inputs(names)}")


def declared_types(inputs: Sequence[Value], shapes: Shapes, least_size: int) -> list[TensorType]:
    """Their types, with `shapes` in the place of the file's."""
    require_inputs(shapes, [value.name for value in inputs])
    for name, shape in shapes.items():
        if min(shape, default=0) < least_size:
            raise InputError(f"input {quoted(name)} cannot take the shape {dims(shape)}")
    declared = {value: value.type for value in inputs if value.type}
    return [t.with_shape(tuple(shapes.get(v.name, t.shape))) for v, t in declared.items()]
