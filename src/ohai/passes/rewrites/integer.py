"""Finds the float operators between conversions that can be computed on the integers instead.

What is passed over still runs natively, in floating point.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph import Array, Graph, Node, Operator, Quantization, QuantType, Value, dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import MulFusion
from ohai.ops.attributes import PadMode
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.fused import own_activation
from ohai.ops.integer import (
    HEADROOM,
    Arithmetic,
    IntegerLayer,
    IntegerProduct,
    LookUp,
    QuantizedArithmetic,
    QuantizedLayer,
)
from ohai.ops.integer_curves import fixed_point_curve
from ohai.ops.joining import Concat
from ohai.ops.matmul import MatMulFusion
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.quantization import Dequantize, DynamicDequantize, DynamicQuant, Quantize
from ohai.passes.rewrites.tables import tabulate
from ohai.passes.rewriting import Site, float_constant

# The farthest that an int8 lies from its zero point.
_SPAN = 255
# Between these, single precision holds the product of two scales over a third.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-62, 2.0**30
# Rounding a float bias to the grid of the sums may move a result by this much of a step.
_BIAS_ERROR = 1 / 32
# As a scale, it carries a mean over a tie that single precision may have just missed.
_JUST_UNDER_ONE = 1 - 2**-20


class _Held(NamedTuple):
    """The int8 behind a float tensor."""

    value: Value
    grid: Quantization


class _Weights(NamedTuple):
    held: _Held
    columns: int
    largest_sum: int  # Of one result's products, whatever the input.


def has_quantized_activations(graph: Graph) -> bool:
    return any(isinstance(node.op, Quantize | DynamicQuant) for node in graph.nodes)


def round_as_a_phone(site: Site, node: Node) -> Node | None:
    """Only the file's int8 nodes, so that a run that is watched keeps all the others."""
    inner = _rounded_by(site, node)
    if inner is None or inner.quant_type != QuantType.ALL or not inner.inputs:
        return None
    assert isinstance(node.op, Quantize)
    x, target = _plain_behind(site, inner.inputs[0]), node.op.quantization
    if x is None or len(inner.inputs) > 1:
        return compute_in_integers(site, node)
    if isinstance(inner.op, AvgPoolFusion) and not inner.op.activation_type:
        return Node(node.op, [_whole_average(site, inner, x)], node.outputs, inner.name)
    table = fixed_point_curve(inner.op, x.grid, target)
    return None if table is None else Node(LookUp(table=table), [x.value], node.outputs, inner.name)


def compute_in_integers(site: Site, node: Node) -> Node | None:
    inner = _rounded_by(site, node)
    if inner is None or not _only_clamps(inner.op):
        return None
    assert isinstance(node.op, Quantize)
    made = _as_layer(site, inner, node.op.quantization)
    made = made or _as_arithmetic(site, inner, node.op.quantization)
    return made and Node(made.op, made.inputs, node.outputs, inner.name)


def select_integers(site: Site, node: Node) -> Node | None:
    """Rounding keeps order, so it can go before a maximum or a join, where it is a table."""
    inner = _rounded_by(site, node)
    if inner is None or not isinstance(inner.op, Concat | MaxPoolFusion):
        return None
    if own_activation(inner.op) or not all(_plain_behind(site, x) for x in inner.inputs):
        return None
    parts = [site.add(node.op, x, name=node.name) for x in inner.inputs]
    return Node(inner.op, parts, node.outputs, inner.name)


def multiply_integers(site: Site, node: Node) -> Node | None:
    """A layer whose result stays float. Its zero point may be no int8, so it cannot pad."""
    op = node.op
    if not isinstance(op, IntegerLayer) or not _only_clamps(op) or not _suits_products(op):
        return None
    x, weights = _with_parameters(site, node.inputs[0]), _weights(site, node)
    if x is None or weights is None or weights.largest_sum >= 1 << 31:
        return None
    bias = _real_bias(site, node, weights.columns)
    if bias is None:
        return None
    inputs = [*x, weights.held.value, Graph.constant(bias, dtypes.FLOAT32)]
    return node.replace(op=IntegerProduct(core=op, grid=weights.held.grid), inputs=inputs)


# Each is a pass of its own: a later one would take what an earlier one does better.
PASSES = ([round_as_a_phone, compute_in_integers, select_integers], [tabulate], [multiply_integers])


def _rounded_by(site: Site, node: Node) -> Node | None:
    """The node whose result only `node` reads, to put it on an ordinary int8 grid."""
    op = node.op
    if not isinstance(op, Quantize) or op.dtype != dtypes.INT8 or not _is_plain(op.quantization):
        return None
    return site.private_producer(node.inputs[0], node)


def _whole_average(site: Site, node: Node, x: _Held) -> Value:
    """The mean of the integers is rounded, with ties upward, and only then taken for a real."""
    raised = Dequantize(quantization=Quantization.per_tensor(1, -128))
    mean = site.add(node.op, site.add(raised, x.value, name=node.name), name=node.name)
    rounding = Quantize(quantization=Quantization.per_tensor(_JUST_UNDER_ONE), dtype=dtypes.UINT8)
    real = Dequantize(quantization=x.grid._replace(zero_point=x.grid.zero_point + 128))
    return site.add(real, site.add(rounding, mean, name=node.name), name=node.name)


def _as_layer(site: Site, node: Node, target: Quantization) -> Node | None:
    if not isinstance(node.op, IntegerLayer) or (weights := _weights(site, node)) is None:
        return None
    x = _plain_behind(site, node.inputs[0])
    if x is None:
        return None
    op = QuantizedLayer(core=node.op, grids=(x.grid, weights.held.grid), target=target)
    bias = _whole_bias(site, node, op, weights.columns)
    if bias is None or not op.factors.takes(weights.largest_sum + abs(bias)):
        return None
    inputs = [x.value, weights.held.value, Graph.constant(bias.astype(np.int32))]
    return node.replace(op=op, inputs=inputs)


def _as_arithmetic(site: Site, node: Node, target: Quantization) -> Node | None:
    if not isinstance(node.op, Arithmetic) or len(node.inputs) != 2:
        return None
    a, b = (_plain_behind(site, x) for x in node.inputs)
    if a is None or b is None:
        return None
    op = QuantizedArithmetic(core=node.op, grids=(a.grid, b.grid), target=target)
    *terms, last = op.factors
    largest = _SPAN**2 if isinstance(node.op, MulFusion) else _SPAN << HEADROOM
    if not all(factor.takes(largest) for factor in (*terms, last)):
        return None
    return node.replace(op=op, inputs=[a.value, b.value])


def _int8_behind(site: Site, value: Value) -> _Held | None:
    made = site.made_by(value, Dequantize)
    if made is None:
        return None
    held = _Held(made[1][0], made[0].quantization)
    known = site.operand(held.value) or held.value.type
    return held if known and known.dtype == dtypes.INT8 and _is_ordinary(held.grid) else None


def _plain_behind(site: Site, value: Value) -> _Held | None:
    held = _int8_behind(site, value)
    return None if held is None or held.grid.per_channel else held


def _with_parameters(site: Site, value: Value) -> tuple[Value, ...] | None:
    """The int8 behind `value`, its one scale and its zero point."""
    if held := _plain_behind(site, value):
        return held.value, Graph.constant(held.grid.scale), Graph.constant(held.grid.zero_point)
    made = site.made_by(value, DynamicDequantize)
    source = site.graph.producer(made[1][0]) if made else None
    if made is None or source is None or source.outputs != made[1]:
        return None
    op = source.op
    is_whole = isinstance(op, DynamicQuant) and not (op.prefer_axes or op.activation_channel)
    return made[1] if is_whole else None


def _is_ordinary(grid: Quantization) -> bool:
    """Whether int8 holds its zero points, and its scales are of a usual size."""
    holds_zero = (grid.zero_point >= -128) & (grid.zero_point <= 127)
    is_usual = (grid.scale >= _LEAST_SCALE) & (grid.scale <= _GREATEST_SCALE)
    return grid.offset is None and bool((holds_zero & is_usual).all())


def _is_plain(grid: Quantization) -> bool:
    return not grid.per_channel and _is_ordinary(grid)


def _only_clamps(op: Operator) -> bool:
    kind = own_activation(op)
    return not kind or Activation(activation_type=kind).bounds is not None


def _suits_products(op: IntegerLayer) -> bool:
    if not isinstance(op, Conv2DFusion):
        return True
    return op.group == 1 and op.pad_mode != PadMode.SAME and not any(op.pad_list)


def _weights(site: Site, layer: Node) -> _Weights | None:
    """None unless they are constant, with any channels along the columns of the result."""
    op = layer.op
    held = _int8_behind(site, layer.inputs[1]) if 2 <= len(layer.inputs) <= 3 else None
    if held is None or (data := held.value.constant) is None:
        return None
    if data.ndim != (4 if isinstance(op, Conv2DFusion) else 2) or not data.size:
        return None
    axis, grid = int(isinstance(op, MatMulFusion) and not op.transpose_b), held.grid
    columns = data.shape[axis]
    if grid.per_channel and (grid.axis % data.ndim, grid.scale.size) != (axis, columns):
        return None
    widest = 128 + int(abs(grid.zero_point).max())
    return _Weights(held, columns, data.size // columns * _SPAN * widest)


def _real_bias(site: Site, layer: Node, columns: int) -> Array | None:
    if len(layer.inputs) == 2:
        return np.zeros(columns, np.float32)
    made = site.made_by(layer.inputs[2], Dequantize)
    data = made[1][0].constant if made else float_constant(layer.inputs[2])
    if data is None or data.shape != (columns,):
        return None
    if made and made[0].quantization.scale.size not in (1, columns):
        return None
    return made[0].reference(data) if made else data


def _whole_bias(site: Site, layer: Node, op: QuantizedLayer, columns: int) -> Array | None:
    """In units of the sums. A file's own int32 is taken as it is, as a phone takes it."""
    real = _real_bias(site, layer, columns)
    unit = op.grids[0].scale.astype(np.float64) * op.grids[1].scale
    if real is None or not np.isfinite(real).all():
        return None
    made = site.made_by(layer.inputs[2], Dequantize) if len(layer.inputs) > 2 else None
    stored = made[1][0].constant if made else None
    if stored is not None and np.allclose(stored * unit, real, rtol=1e-5, atol=0):
        return stored.astype(np.float64)
    whole = np.rint(real / unit)
    return whole if (abs(whole * unit - real) <= _BIAS_ERROR * op.target.scale).all() else None
