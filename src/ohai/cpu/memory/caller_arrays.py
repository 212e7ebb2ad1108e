"""Checks a caller's arrays, because kernels trust the memory that they are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ohai.cpu.memory.blocks import address, dense
from ohai.errors import InputError, ModelError
from ohai.graph import Array, TensorType, Value
from ohai.ops.control import describe
from ohai.support.text import quoted


def check_buffers(
    values: Sequence[Value], types: Sequence[TensorType], arrays: Sequence[Array]
) -> list[Array]:
    """The inputs, dense and aligned."""
    if len(arrays) != len(values):
        raise InputError(f"{len(arrays)} arrays were given for {len(values)} inputs")
    checked = []
    for value, wanted, array in zip(values, types, arrays, strict=True):
        if not _has_type(array, wanted):
            raise InputError(f"input {quoted(value.name)} is {wanted}, not {describe(array)}")
        checked.append(dense(array))
    return checked


def usable_outputs(
    types: Sequence[TensorType], inputs: Sequence[Array], given: Sequence[Array | None] | None
) -> list[Array]:
    """Where a plan should write: the caller's array if that is safe, and else a new one."""
    if given is None:
        return [np.empty(result.shape, result.dtype) for result in types]
    _check_count(given, types)
    chosen = [
        array
        if array is not None
        and (_has_type(array, result) and dense(array) is array and array.flags.writeable)
        else np.empty(result.shape, result.dtype)
        for result, array in zip(types, given, strict=True)
    ]
    if _any_overlap([*inputs, *chosen], len(inputs)):
        return usable_outputs(types, inputs, None)
    return chosen


def _any_overlap(arrays: Sequence[Array], first_written: int) -> bool:
    """Whether an array that is written shares memory with another. All are dense."""
    end_of_any = end_of_written = 0
    for start, index in sorted((address(x), index) for index, x in enumerate(arrays) if x.size):
        is_written, end = index >= first_written, start + arrays[index].nbytes
        if start < (end_of_any if is_written else end_of_written):
            return True
        end_of_any = max(end_of_any, end)
        end_of_written = end if is_written else end_of_written
    return False


def deliver(
    values: Sequence[Value],
    results: Sequence[Any],
    given: Sequence[Array | None] | None,
    copy: bool,
) -> list[Array]:
    """Put results in the caller's arrays. With `copy`, they may be views of inputs or weights."""
    if len(results) != len(values):
        raise ModelError(f"the model has {len(values)} outputs, and computed {len(results)}")
    given = [None] * len(values) if given is None else given
    _check_count(given, values)
    for value, result, array in zip(values, results, given, strict=True):
        name = quoted(value.name)
        if not isinstance(result, np.ndarray):
            raise ModelError(f"output {name} is {describe(result)}, not a tensor")
        if array is not None and not _has_type(array, result):
            raise InputError(f"output {name} is {describe(result)}, not {describe(array)}")
        if array is not None and not array.flags.writeable:
            raise InputError(f"the array for output {name} is read-only")
    delivered = [np.array(result, order="C") for result in results] if copy else list(results)
    for index, array in enumerate(given):
        if array is not None and array is not delivered[index]:
            array[...] = delivered[index]
            delivered[index] = array
    return delivered


def _check_count(given: Sequence[object], outputs: Sequence[object]) -> None:
    if len(given) != len(outputs):
        raise InputError(f"{len(given)} arrays were given for {len(outputs)} outputs")


def _has_type(array: object, wanted: TensorType | Array) -> bool:
    return (
        isinstance(array, np.ndarray)
        and array.shape == wanted.shape
        and array.dtype == wanted.dtype
    )
