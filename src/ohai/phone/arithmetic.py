"""Rules for element-wise operators, reductions and selections."""

from __future__ import annotations

import math

from ohai.graph import dtypes
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.phone.rules import REFUSED, WARNING, WRONG, Faults, Site, name_of, rule
from ohai.support.text import dims

_ACTIVATIONS = (
    "ELU GELU HARD_TANH HSIGMOID HSWISH LEAKY_RELU RELU RELU6 SIGMOID SOFTPLUS SWISH TANH"
)


@rule("Activation")
def activation(site: Site) -> Faults:
    if name_of(site.op.activation_type) not in _ACTIVATIONS.split():
        yield REFUSED, f"it has no kernel for {name_of(site.op.activation_type)}"


@rule("DivFusion", "SubFusion")
def ignored_activation(site: Site) -> Faults:
    # The int8 kernels clamp to their output's range, which is that of the activation.
    is_float = not any(value.quantization for value in site.node.outputs)
    if site.op.activation_type != ActivationType.NO_ACTIVATION and is_float:
        yield WRONG, f"its fused {name_of(site.op.activation_type)} is ignored"


@rule("DivFusion")
def integer_division(site: Site) -> Faults:
    shapes = site.shape(0), site.shape(1)
    if site.is_integer and all(shape is not None and math.prod(shape) != 1 for shape in shapes):
        if shapes[0] == shapes[1]:
            yield WARNING, "2.7 divides integers only if one operand is a scalar"
        else:
            yield REFUSED, "it broadcasts integers only if one operand is a scalar"


@rule("FloorDiv")
def floor_division(site: Site) -> Faults:
    if site.is_integer and not _divides_exactly(site):
        yield WARNING, "on integers it truncates, so a negative quotient is too large by 1"


def _divides_exactly(site: Site) -> bool:
    """Whether the remainder was taken off first, as the converter does."""
    graph, (dividend, *divisor) = site.survey.graph, site.node.inputs
    difference = graph.producer(dividend)
    if difference is None or difference.op.primitive != "SubFusion":
        return False
    remainder = graph.producer(difference.inputs[-1])
    operands = (difference.inputs[0], *divisor)
    return (
        remainder is not None and remainder.op.primitive == "Mod" and remainder.inputs == operands
    )


@rule("ExpFusion")
def exponential(site: Site) -> Faults:
    op = site.op
    if op.shift:
        yield WRONG, "with a shift it computes base^shift * e^x"
    elif op.base != -1 and op.scale == 1 and not math.isclose(op.base, math.e, rel_tol=1e-6):
        yield WRONG, f"its base of {op.base:g} is ignored when its scale is 1"


@rule("PowFusion")
def power(site: Site) -> Faults:
    base, exponent = site.shape(0), site.shape(1)
    if base is not None and exponent and math.prod(exponent) != 1 and exponent != base:
        yield REFUSED, f"its exponent {dims(exponent)} is neither one value nor {dims(base)}"


@rule("Round")
def rounding(site: Site) -> Faults:
    yield WARNING, "halves go away from zero on ARM and sometimes on x86; ohai rounds them to even"


@rule("Cos")
def cosine(site: Site) -> Faults:
    yield WARNING, "x86 builds are off by up to 1e-3"


@rule("Log", "Reciprocal", "Rsqrt", "Sqrt")
def domain(site: Site) -> Faults:
    """Only values that are known can be faulted: most inputs are in range by construction."""
    x = site.values(0)
    is_reciprocal = site.op.primitive == "Reciprocal"
    if x is not None and x.dtype.kind == "f" and (x == 0 if is_reciprocal else x < 0).any():
        yield REFUSED, f"an input {'of' if is_reciprocal else 'below'} 0 fails the run"


@rule("Clip")
def clip(site: Site) -> Faults:
    stored = [site.op.min, site.op.max]
    given = [site.numbers(k)[:1] if k < site.count else [stored[k - 1]] for k in (1, 2)]
    if all(given) and given[0] >= given[1]:
        yield REFUSED, f"its minimum {given[0][0]:g} is not below its maximum {given[1][0]:g}"
    elif given != [[bound] for bound in stored]:
        yield WARNING, "2.0.0 takes its bounds from its attributes, and ignores these inputs"


@rule("Eltwise")
def eltwise(site: Site) -> Faults:
    if site.count > 2:
        yield REFUSED, f"it takes two inputs, not {site.count}"


@rule("Cast")
def cast(site: Site) -> Faults:
    source, targets = site.dtype(), [dtypes.from_id(code) for code in site.numbers(1)]
    if (source, *targets) == (dtypes.INT32, dtypes.BOOL):
        yield WARNING, "2.0.0 cannot cast int32 to bool; compare with 0 instead"
    elif {source, *targets} == {dtypes.INT32, dtypes.UINT8}:
        yield WARNING, "2.0.0 casts between int32 and uint8 only by way of float32"
    elif dtypes.FLOAT64 in {source, *targets}:
        yield WARNING, "2.0.0 cannot cast to or from float64"


@rule("Softmax", "LogSoftmax")
def softmax_axis(site: Site) -> Faults:
    axes = site.op.axis if isinstance(site.op.axis, tuple) else (site.op.axis,)
    if min(axes, default=0) < -1:
        yield WARNING, f"2.0.0 takes no negative axis but -1, and this is {min(axes)}"


@rule("ReduceFusion")
def reduction(site: Site) -> Faults:
    if site.shape(1) == (0,):
        yield WARNING, "2.0.0 crashes on an empty list of axes; leave the input out"
    shape, axes = site.shape(), site.numbers(1)
    if site.op.mode == ReduceMode.ReduceMax and shape and axes and not site.is_integer:
        outermost = min(axis % len(shape) for axis in axes)
        if math.prod(shape[outermost + 1 :]) > 1:
            yield WARNING, "across an outer axis, 2.0.0 on x86 gives no maximum below 0"


@rule("ReduceFusion")
def spoiled_input(site: Site) -> Faults:
    is_in_place = site.op.mode in (ReduceMode.ReduceASum, ReduceMode.ReduceSumSquare)
    graph, x = site.survey.graph, site.node.inputs[0]
    if is_in_place and site.node in graph and graph.sole_user(x) is None:
        yield WARNING, f"in 2.0.0, {name_of(site.op.mode)} overwrites an input that others read"


@rule("CumSum", "ExpandDims", "OneHot", "ReduceFusion", "Squeeze", "TopKFusion")
def parameter_at_run_time(site: Site) -> Faults:
    if site.count > 1 and site.values(1) is None:
        yield WARNING, "2.0.0 needs its second input when the model is built"


@rule("ArgMaxFusion", "ArgMinFusion")
def indices_and_values(site: Site) -> Faults:
    if site.op.out_max_value and len(site.node.outputs) == 2:
        yield WRONG, "with out_max_value, its first output holds values instead of indices"
    if (site.rank() or 0) > 4:
        yield WARNING, "2.0.0 takes at most 4 axes in it"


@rule("Where")
def where(site: Site) -> Faults:
    if len({site.shape(position) for position in range(site.count)} - {None, ()}) > 1:
        yield WARNING, "2.0.0 broadcasts only scalars in it"
