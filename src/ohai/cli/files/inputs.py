"""A model's inputs, from the files that a command names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np

from ohai.analysis.tracing import from_real
from ohai.cli.files import images
from ohai.cli.files.arrays import ARRAY_SUFFIXES, load_arrays
from ohai.cli.files.images import Preparation
from ohai.cli.options import Layout, Shapes
from ohai.errors import Error, InputError
from ohai.graph import Array, Format, Shape, TensorType, Value, dtypes
from ohai.graph.evaluation import checked_type
from ohai.graph.inputs import declared_types
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.support.files import read_bytes
from ohai.support.text import dims, quoted

_UNPREPARED = Preparation()


def read_inputs(
    values: Sequence[Value],
    sources: Sequence[str],
    shapes: Shapes,
    layout: Layout | None = None,
    how: Preparation = _UNPREPARED,
) -> list[Array]:
    """A source is `FILE` or `NAME=FILE`. Those without a name fill the other inputs in order."""
    names = [value.name for value in values]
    given = [pair for source in sources for pair in _entries(source, names)]
    named = [name for name, _ in given if name is not None]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise InputError(f"input {quoted(repeated[0])} is given twice")
    if len(given) != len(values):
        raise InputError(f"{len(given)} inputs were given; {_listed(values)}")
    by_name, in_order = dict(given), (source for name, source in given if name is None)
    arrays = []
    for value, wanted in zip(values, declared_types(values, shapes, least_size=-1), strict=True):
        source = by_name.pop(value.name) if value.name in by_name else next(in_order)
        arrays.append(read_input(source, value, wanted, layout, how))
        if value.name in shapes and not _fits(arrays[-1].shape, wanted.shape):
            raise InputError(
                f"input {quoted(value.name)} is {dims(arrays[-1].shape)}, "
                f"and --shape says {dims(wanted.shape)}"
            )
    return arrays


def read_input(
    source: str | Array,
    value: Value,
    wanted: TensorType,
    layout: Layout | None = None,
    how: Preparation = _UNPREPARED,
) -> Array:
    try:
        if not isinstance(source, str):
            array = _in_layout(source, value, wanted, layout)
        elif suffix_of(source) in images.SUFFIXES:
            array = images.read_image(source, value, wanted, how)
        else:
            array = read_raw(source, wanted)
        return from_real(array, value)
    except Error as error:
        raise error.at(f"input {quoted(value.name)}") from None


def read_raw(path: str, wanted: TensorType) -> Array:
    """One size of -1 follows from the file's length."""
    content = read_bytes(path)
    if wanted.dtype == dtypes.STRING:
        return np.frombuffer(content, wanted.dtype)
    if wanted.shape.count(-1) > 1 or min(wanted.shape, default=0) < -1:
        raise InputError(f"raw bytes do not tell the sizes of {wanted}; give its shape")
    if not content and not wanted.is_known:
        raise InputError(f"{quoted(path)} is empty")
    unit = abs(checked_type(wanted).nbytes if wanted.is_known else wanted.nbytes)
    if (len(content) != unit) if wanted.is_known else (not unit or len(content) % unit):
        amount = unit if wanted.is_known else f"a multiple of {unit}"
        raise InputError(f"{quoted(path)} has {len(content)} bytes, and {wanted} takes {amount}")
    stored = dtypes.UINT8 if wanted.dtype == dtypes.BOOL else wanted.dtype
    return np.frombuffer(content, stored).astype(wanted.dtype).reshape(wanted.shape)


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def files_of(sources: Sequence[str] | None) -> list[str]:
    """Every path that these `[NAME=]FILE` may mean."""
    return [s.split("=", n)[-1] for s in sources or () for n in range(s.count("=") + 1)]


def split_sources(text: str) -> list[str]:
    """At the commas that are no part of a file's path."""
    pieces, sources = text.split(","), []
    while pieces:
        first, *rest = pieces
        starts = files_of([first.lstrip()])
        joined = (
            count
            for count in range(len(rest), 0, -1)
            if any(os.path.isfile(",".join([start, *rest[:count]]).rstrip()) for start in starts)
        )
        taken = 1 + next(joined, 0)
        sources.append(",".join(pieces[:taken]))
        del pieces[:taken]
    return [source.strip() for source in sources if source.strip()]


def _entries(source: str, names: Sequence[str]) -> Iterator[tuple[str | None, str | Array]]:
    """Both a name and a path may hold `=`, so the name is found by trying the model's."""
    name = max((n for n in names if source.startswith(f"{n}=")), key=len, default=None)
    if name is None and "=" in source and not os.path.exists(source):
        listed = ", ".join(map(quoted, names))
        raise InputError(
            f"{quoted(source)} is no file, and starts with none of the inputs {listed}"
        )
    path = source if name is None else source[len(name) + 1 :]
    if suffix_of(path) not in ARRAY_SUFFIXES:
        yield name, path
        return
    arrays = load_arrays(path, names)
    known = [key for key in arrays if key in names and name in (None, key)]
    if known:
        yield from ((key, arrays[key]) for key in known)
    elif len(arrays) == 1 or (name is None and all(key.startswith("arr_") for key in arrays)):
        yield from ((name, array) for array in arrays.values())
    else:
        raise InputError(
            f"{quoted(path)} holds {', '.join(map(quoted, arrays))}, "
            f"and the inputs are {', '.join(map(quoted, [name] if name else names))}"
        )


def _in_layout(array: Array, value: Value, wanted: TensorType, layout: Layout | None) -> Array:
    if array.ndim != 4 or wanted.rank != 4:
        return array
    own, order = ("NCHW", TO_NCHW) if value.format == Format.NCHW else ("NHWC", TO_NHWC)
    moved = array.transpose(order)
    if layout is not None:
        return array if layout.value == own else moved
    if not _fits(array.shape[1:], wanted.shape[1:]) and _fits(moved.shape[1:], wanted.shape[1:]):
        other = "NHWC" if own == "NCHW" else "NCHW"
        raise InputError(
            f"it is {own} {dims(wanted.shape)}, and the array is {dims(array.shape)}; "
            f"add --layout {other} to have it transposed"
        )
    return array


def _fits(shape: Shape, wanted: Shape) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(size in (given, -1) for given, size in pairs)


def _listed(values: Sequence[Value]) -> str:
    return "the model takes " + ", ".join(f"{quoted(v.name)} {v.type}" for v in values)
