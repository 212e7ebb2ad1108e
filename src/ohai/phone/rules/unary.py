"""Rules for the functions of one element."""

from __future__ import annotations

import math

from ohai.graph import dtypes
from ohai.ops.unary import Cast, Cos, ExpFusion, Log, Reciprocal, Round, Rsqrt, Sqrt
from ohai.phone import facts
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL


@rule(ExpFusion)
def exponential(site: Site) -> Faults:
    op = site.op
    if op.shift:
        yield Fault(WRONG, "with a shift it computes base^shift * e^x")
    elif op.base != -1 and op.scale == 1 and not math.isclose(op.base, math.e, rel_tol=1e-6):
        yield Fault(WRONG, f"its base of {op.base:g} is ignored when its scale is 1")


@rule(Round)
def rounding(site: Site) -> Faults:
    yield Fault(
        WARNING, "halves go away from zero on ARM and sometimes on x86; ohai rounds them to even"
    )


@rule(Cos)
def cosine(site: Site) -> Faults:
    yield Fault(WARNING, "on x86 it is off by up to 1e-3", WHEEL)


@rule(Log, Reciprocal, Rsqrt, Sqrt)
def domain(site: Site) -> Faults:
    """Only values that are known can be faulted: most inputs are in range by construction."""
    x = site.values(0)
    is_reciprocal = site.op.primitive == "Reciprocal"
    if x is not None and x.dtype.kind == "f" and (x == 0 if is_reciprocal else x < 0).any():
        yield Fault(REFUSED, f"an input {'of' if is_reciprocal else 'below'} 0 fails the run")


@rule(Cast)
def cast(site: Site) -> Faults:
    source, targets = site.dtype(), [dtypes.from_id(code) for code in site.numbers(1)]
    for target in targets:
        if source is not None and not facts.casts(source, target):
            yield Fault(REFUSED, f"it cannot cast {source} to {target}")
