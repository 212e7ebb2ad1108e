"""Rules for element-wise arithmetic."""

from __future__ import annotations

import math

from ohai.ops.arithmetic import DivFusion, Eltwise, FloorDiv, PowFusion, ScaleFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule
from ohai.phone.releases import WHEEL
from ohai.support.text import dims


@rule(DivFusion, SubFusion)
def ignored_activation(site: Site) -> Faults:
    # The int8 kernels clamp to their output's range, which is that of the activation.
    is_float = not any(value.quantization for value in site.node.outputs)
    if site.op.activation_type != ActivationType.NO_ACTIVATION and is_float:
        yield Fault(WRONG, f"its fused {name_of(site.op.activation_type)} is ignored")


@rule(DivFusion)
def integer_division(site: Site) -> Faults:
    shapes = site.shape(0), site.shape(1)
    if site.is_integer and all(shape is not None and math.prod(shape) != 1 for shape in shapes):
        yield Fault(REFUSED, "it divides integers only if one operand is a scalar")


@rule(FloorDiv)
def floor_division(site: Site) -> Faults:
    if site.is_integer and not _divides_exactly(site):
        yield Fault(WARNING, "on integers it truncates, so a negative quotient is too large by 1")


def _divides_exactly(site: Site) -> bool:
    """Whether the remainder was taken off first, as the converter does."""
    graph, (dividend, *divisor) = site.graph, site.node.inputs
    difference = graph.producer(dividend)
    if difference is None or difference.op.primitive != "SubFusion":
        return False
    remainder = graph.producer(difference.inputs[-1])
    operands = (difference.inputs[0], *divisor)
    return (
        remainder is not None and remainder.op.primitive == "Mod" and remainder.inputs == operands
    )


@rule(PowFusion)
def power(site: Site) -> Faults:
    base, exponent = site.shape(0), site.shape(1)
    if base is not None and exponent and math.prod(exponent) != 1 and exponent != base:
        yield Fault(REFUSED, f"its exponent {dims(exponent)} is neither one value nor {dims(base)}")


@rule(Eltwise)
def eltwise(site: Site) -> Faults:
    if site.count > 2:
        yield Fault(REFUSED, f"it takes two inputs, not {site.count}")


@rule(ScaleFusion)
def late_scale(site: Site) -> Faults:
    x = site.node.inputs[0]
    if site.is_late and x not in site.subject.model.inputs:
        yield Fault(REFUSED, "it needs a shape that is known at the build", WHEEL)


@rule(PowFusion)
def whole_exponents(site: Site) -> Faults:
    if math.prod(site.shape(1) or (0,)) == 1:
        return
    message = "a whole exponent takes the sign of the first one"
    exponents = site.values(1)
    if exponents is None:
        yield Fault(WARNING, message)
    elif exponents.size:
        whole = exponents[(exponents % 1 == 0) & (exponents != 0)]
        if ((whole < 0) != (exponents.flat[0] < 0)).any():
            yield Fault(WRONG, message)
