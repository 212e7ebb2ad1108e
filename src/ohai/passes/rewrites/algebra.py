"""Reads arithmetic as products and sums, however an exporter has ordered and nested it."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ohai.graph import Value
from ohai.ops.arithmetic import AddFusion, BiasAdd, DivFusion, MulFusion, PowFusion, RealDiv
from ohai.ops.unary import Square
from ohai.passes.rewriting import Site

# No pattern is deeper, and the bound keeps matching linear in the size of the graph.
_DEPTH = 4


class Product(NamedTuple):
    coefficient: float
    factors: list[Value]

    def times(self, other: Product) -> Product:
        return Product(self.coefficient * other.coefficient, self.factors + other.factors)

    def equals(self, coefficient: float, *factors: Value) -> bool:
        same = sorted(map(id, self.factors)) == sorted(map(id, factors))
        return same and is_close(self.coefficient, coefficient)


class Shifted(NamedTuple):
    """`x + number`."""

    x: Value
    number: float


def is_close(constant: float, exact: float) -> bool:
    """Whether a float32 in a file is a rounding of `exact`."""
    return math.isclose(constant, exact, rel_tol=1e-6)


def as_product(site: Site, value: Value, atom: Value | None = None, depth: int = _DEPTH) -> Product:
    """`value` as a number times other values. `atom` is not taken apart."""
    node = site.graph.producer(value)
    if depth and value is not atom and node and site.is_float(value):
        first = node.inputs[0] if node.inputs else value

        def part(operand: Value) -> Product:
            number = site.scalar(operand, value) if _keeps_rank(site, node.inputs, value) else None
            if number is None:
                return as_product(site, operand, atom, depth - 1)
            return Product(number, [])

        if site.made_by(value, MulFusion):
            return part(first).times(part(node.inputs[1]))
        is_quotient = site.made_by(value, DivFusion, RealDiv)
        if is_quotient and (divisor := site.scalar(node.inputs[1], first)):
            return part(first).times(Product(1 / divisor, []))
        if site.made_by(value, Square):
            return part(first).times(part(first))
        if (power := exponent_of(site, value)) in (2, 3):
            base = part(first)
            return base.times(base) if power == 2 else base.times(base).times(base)
    return Product(1, [value])


def exponent_of(site: Site, value: Value) -> float | None:
    """The constant power to which `value` raises its first input, if that is what it does."""
    made = site.made_by(value, PowFusion)
    if made is None or (made.op.scale, made.op.shift) != (1, 0):
        return None
    base, exponent = made.inputs
    data = exponent.constant
    fits = data is not None and data.size == 1 and data.ndim <= (site.rank(base) or 0)
    return float(data.item()) if data is not None and fits else None


def terms(site: Site, value: Value) -> list[tuple[Value, Value]]:
    """The two terms of a sum, both ways round; empty if `value` is no sum."""
    made = site.made_by(value, AddFusion, BiasAdd)
    return list(itertools.permutations(made.inputs, 2)) if made else []


def plus_number(site: Site, value: Value) -> Shifted | None:
    for term, other in terms(site, value):
        if (number := site.scalar(other, term)) is not None:
            return Shifted(term, number)
    return None


def _keeps_rank(site: Site, inputs: tuple[Value, ...], result: Value) -> bool:
    """Whether the result has the rank of a computed input, and not of a constant one."""
    return any(v.constant is None and site.rank(v) == site.rank(result) for v in inputs)
