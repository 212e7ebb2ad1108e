"""Whatever is computed from one byte at a time, and ends as a byte, becomes a table of 256."""

from __future__ import annotations

import numpy as np

from ohai.errors import Error
from ohai.graph import Array, Node, Operator, Value, dtypes
from ohai.graph.evaluation import evaluate
from ohai.ops.activation import Clip
from ohai.ops.arithmetic import BiasAdd, Binary
from ohai.ops.integer import EVERY_BYTE, LookUp, QuantizedArithmetic
from ohai.ops.quantization import Dequantize, QuantDTypeCast, Quantize
from ohai.ops.unary import Cast, Unary
from ohai.passes.rewriting import Site

_BYTES = (dtypes.INT8, dtypes.UINT8)
_MOST_NODES = 32


def is_pointwise(op: Operator) -> bool:
    """Whether each result depends only on the inputs at its position, and not on the position."""
    if isinstance(op, Quantize | Dequantize):
        return not op.quantization.per_channel
    kinds = Unary | Binary | Clip | Cast | QuantDTypeCast | QuantizedArithmetic | LookUp
    return isinstance(op, kinds) and not isinstance(op, BiasAdd)


def tabulate(site: Site, node: Node) -> Node | Value | None:
    if not is_pointwise(node.op) or isinstance(node.op, LookUp) or len(node.outputs) != 1:
        return None
    result = site.operand(node.outputs[0])
    if result is None or result.dtype not in _BYTES:
        return None
    curve = _Curve(site)
    try:
        table = curve.evaluate(node).ravel()
    except (_NoCurve, Error):  # Such as a division by a zero that may never come.
        return None
    source = site.operand(curve.source) if curve.source else None
    if curve.source is None or source is None or source.rank != result.rank:
        return None
    if source.dtype == result.dtype and table.tobytes() == EVERY_BYTE.tobytes():
        return curve.source
    return node.replace(op=LookUp(table=table), inputs=[curve.source])


class _NoCurve(Exception):
    """A result depends on more than one tensor of bytes and some numbers."""


class _Curve:
    """Computes nodes for every value that the one tensor of bytes behind them can hold."""

    def __init__(self, site: Site) -> None:
        self.source: Value | None = None
        self._site = site
        self._arrays: dict[Value, Array] = {}
        self._visits = 0

    def evaluate(self, node: Node) -> Array:
        self._visits += 1
        if self._visits > _MOST_NODES or len(node.outputs) != 1 or not is_pointwise(node.op):
            raise _NoCurve
        result: Array = evaluate(node, [self._array(value) for value in node.inputs])[0]
        return result

    def _array(self, value: Value) -> Array:
        if value not in self._arrays:
            self._arrays[value] = self._computed(value)
        return self._arrays[value]

    def _computed(self, value: Value) -> Array:
        if value.data is not None:
            if value.constant is None or value.data.size != 1:
                raise _NoCurve
            return np.reshape(value.data, 1)
        known, node = self._site.operand(value), self._site.graph.producer(value)
        is_bytes = known is not None and known.dtype in _BYTES
        # Nodes are rewritten in order, so any earlier curve is a table by now.
        if node is not None and (not is_bytes or isinstance(node.op, LookUp)):
            return self.evaluate(node)
        if known is None or not is_bytes or self.source is not None:
            raise _NoCurve
        self.source = value
        return EVERY_BYTE.view(known.dtype)
