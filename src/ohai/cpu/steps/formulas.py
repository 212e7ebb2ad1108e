"""Compiles symbols and guards for native/kernels/run/formulas.h to evaluate."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence

import numpy as np

from ohai._kernels import ffi, lib
from ohai.graph import Array
from ohai.sizes import Real, Size, Symbol
from ohai.sizes.symbols import Number, Operation
from ohai.sizes.tracing import Guard


class Formulas:
    """Takes the values of some variables to those of `wanted`, where the guards hold.

    Raises OverflowError if a constant among them does not fit 64 bits.
    """

    def __init__(self, variables: int, guards: Iterable[Guard], wanted: Iterable[Number]) -> None:
        compiler = _Compiler(variables)
        for guard in guards:
            compiler.require(guard)
        places = np.array(list(map(compiler.place, wanted)), np.int64)
        self._given = len(compiler.given)
        self._values = np.array(compiler.given + [0] * len(compiler.formulas), np.int64)
        formulas = np.array(list(compiler.formulas), np.int32).reshape(-1, 4)
        formulas[:, 1:] = self._positions(formulas[:, 1:])
        self._formulas = ffi.from_buffer("struct formula[]", formulas)
        self._wanted = self._positions(places)
        self._pointer = ffi.from_buffer("int64_t[]", self._values)

    def evaluate(self, sizes: Sequence[float]) -> Array | None:
        """Whole numbers and the bits of doubles. None if a guard fails or a value overflows."""
        for index, size in enumerate(sizes):
            self._pointer[index] = _bits(size)
        if lib.evaluate_formulas(self._formulas, len(self._formulas), self._pointer, self._given):
            return self._values[self._wanted]
        return None

    def _positions(self, places: Array) -> Array:
        return np.where(places < 0, self._given + ~places, places)


class _Compiler:
    """A place is the index of a given value, or the complement of a formula's."""

    def __init__(self, variables: int) -> None:
        self.given = [0] * variables
        self.formulas: dict[tuple[int, int, int, int], int] = {}
        self._constants: dict[int, int] = {}
        self._places: dict[Symbol, int] = {}

    def require(self, guard: Guard) -> None:
        outcome = self._emit(_kind(guard.test.name, guard.symbol), self.place(guard.symbol))
        self._emit(lib.FORMULA_REQUIRE, outcome, self.place(int(guard.outcome)))

    def place(self, x: Number) -> int:
        if not isinstance(x, Symbol):
            bits = _bits(x)
            if bits not in self._constants:
                self._constants[bits] = len(self.given)
                self.given.append(bits)
            return self._constants[bits]
        places, waiting = self._places, [x]
        while x not in places:  # A loop, because expressions outgrow the stack.
            top = waiting.pop()
            missing = [a for a in top.operands if isinstance(a, Symbol) and a not in places]
            if missing:
                waiting += top, *missing
            elif top not in places:
                places[top] = self._compile(top)
        return places[x]

    def _compile(self, x: Symbol) -> int:
        if x.operation == Operation.VARIABLE:
            index: int = x.operands[0]
            return index
        if isinstance(x, Size) and x.operation == Operation.POLYNOMIAL:
            return self._compile_terms(x)
        return self._emit(_kind(x.operation.name, x.operands[0]), *map(self.place, x.operands))

    def _compile_terms(self, x: Size) -> int:
        factors = {factor.number: self._places[factor] for factor in x.operands}
        total = None
        for numbers, coefficient in sorted(x.terms.items(), reverse=True):
            parts = [factors[number] for number in numbers]
            if coefficient != 1 or not parts:
                parts.append(self.place(coefficient))
            term = functools.reduce(functools.partial(self._emit, lib.FORMULA_MULTIPLY), parts)
            total = term if total is None else self._emit(lib.FORMULA_ADD, total, term)
        assert total is not None
        return total

    def _emit(self, kind: int, a: int, b: int = 0, c: int = 0) -> int:
        return self.formulas.setdefault((kind, a, b, c), ~len(self.formulas))


def _kind(name: str, operand: Number) -> int:
    kind: int = getattr(lib, f"FORMULA_{'REAL_' * isinstance(operand, Real | float)}{name}")
    return kind


def _bits(x: float) -> int:
    bits: int = struct.unpack("q", struct.pack("d", x))[0] if isinstance(x, float) else x
    return bits
