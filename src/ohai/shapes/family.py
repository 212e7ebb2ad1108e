"""Inputs that differ only in their sizes, and which of those are worth making symbols."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ohai.graph import Array, Operand, TensorType, Value
from ohai.shapes.arithmetic import holding
from ohai.sizes import Size, intervals
from ohai.sizes.space import LARGEST_SIZE, Test
from ohai.sizes.symbols import Number, Operation
from ohai.sizes.tracing import Guard, Tracer, Variants

# 0 and 1 stay numbers: nearly every rule treats them apart.
_SYMBOLIC = (2, LARGEST_SIZE)


class Member(NamedTuple):
    """`form` has every dimension, then every value that is read: a number, or a variable's name.

    The name is the variable's index in `sizes`, and whether it is a real number.
    """

    form: tuple[float | tuple[int, bool], ...]
    sizes: list[float]


class Family:
    """A dimension varies if the file says so, or once it has changed. Equal sizes are one symbol.

    The inputs in `read` are small and keep their shapes, and their values count as sizes too.
    """

    def __init__(self, first: Mapping[Value, TensorType], read: Sequence[Value] = ()) -> None:
        self.inputs, self._read = dict(first), read
        # For each dimension, the size at which it is no symbol.
        self._usual = [
            size if declared >= 0 or value in read else None
            for value, given in first.items()
            for size, declared in zip(given.shape, _declared_shape(value, given), strict=True)
        ]
        self._required: set[int] = set()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget all symbols, and every answer about them."""
        self.tracer = Tracer()
        self.variants = Variants(self.tracer)

    def member(self, types: Iterable[TensorType], arrays: Mapping[Value, Array]) -> Member:
        """Also makes these the sizes at which guards are checked."""
        form: list[Any] = [size for given in types for size in given.shape]
        for value in self._read:
            form += map(_plain, arrays[value].ravel().tolist())
        names: dict[float, tuple[int, bool]] = {}
        for position, (x, usual) in enumerate(itertools.zip_longest(form, self._usual)):
            if x == usual:
                continue
            if usual is not None and position not in self._required:
                self._usual[position] = None
            is_real = isinstance(x, float)
            if math.isfinite(x) if is_real else 2 <= x <= LARGEST_SIZE:
                form[position] = names.setdefault(x, (len(names), is_real))
        self.tracer.bind(sizes := list(names))
        return Member(tuple(form), sizes)

    @staticmethod
    def exactly(member: Member) -> Member:
        """The same inputs, with no symbol."""
        return Member(
            tuple(member.sizes[x[0]] if isinstance(x, tuple) else x for x in member.form), []
        )

    def operands(self, member: Member) -> dict[Value, Operand]:
        numbers = map(self._number, member.form)
        operands = {
            value: Operand(given.dtype, tuple(itertools.islice(numbers, given.rank)))
            for value, given in self.inputs.items()
        }
        for value in self._read:
            tensor = self.inputs[value]
            operands[value] = holding(tensor, list(itertools.islice(numbers, tensor.size)))
        return operands

    def learn_required(self, member: Member, guards: Iterable[Guard]) -> bool:
        """Whether shape rules have tied a symbol to one size, as weights do an input's channels.

        From now on that dimension is a number when it has that size.
        """
        tied = {
            guard.symbol.operands[0]
            for guard in guards
            if guard.outcome and guard.test == Test.IS_ZERO and _is_linear_in_one(guard.symbol)
        }
        dimensions = enumerate(map(self._number, member.form[: len(self._usual)]))
        found = {at: size for at, size in dimensions if size in tied and at not in self._required}
        for position, size in found.items():
            self._required.add(position)
            self._usual[position] = self.tracer.value(size)
        return bool(found)

    def _number(self, entry: float | tuple[int, bool]) -> Number:
        if not isinstance(entry, tuple):
            return entry
        index, is_real = entry
        return self.tracer.variable(index, intervals.ANY if is_real else _SYMBOLIC, is_real)


def family_key(inputs: Mapping[Value, TensorType], read: Mapping[Value, Array]) -> Hashable:
    """Equal for the members of one family."""
    kinds = [(given.dtype, len(given.shape)) for given in inputs.values()]
    return *inputs, *kinds, *read, *(array.shape for array in read.values())


def _declared_shape(value: Value, given: TensorType) -> Sequence[int]:
    return value.type.shape if value.type and value.type.rank == given.rank else given.shape


def _plain(x: float) -> float:
    return int(x) if abs(x) <= LARGEST_SIZE and x % 1 == 0 else x


def _is_linear_in_one(x: object) -> bool:
    return (
        isinstance(x, Size)
        and x.operation == Operation.POLYNOMIAL
        and len(x.operands) == 1
        and max(map(len, x.terms)) == 1
    )
