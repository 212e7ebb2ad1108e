"""Spells out what quantisation parameters on tensors imply, as nodes around float operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ohai.errors import Error, ModelError
from ohai.graph import DType, Node, Operator, Quantization, QuantType, Value, dtypes
from ohai.normalize.half_precision import float32_twin
from ohai.ops.control import ControlOperator
from ohai.ops.quantization import (
    Dequantize,
    DynamicDequantize,
    DynamicQuant,
    QuantDTypeCast,
    Quantize,
)
from ohai.support.text import quoted

# These only move elements, so they can move the integers themselves.
_MOVEMENT = frozenset(
    {
        *("BatchToSpace", "BatchToSpaceND", "BroadcastTo", "Concat", "Crop", "DepthToSpace"),
        *("ExpandDims", "Flatten", "FormatTranspose", "Gather", "GatherD", "GatherNd", "Reshape"),
        *("ReverseSequence", "ReverseV2", "SliceFusion", "SpaceToDepth", "Split", "Squeeze"),
        *("SplitWithOverlap", "Stack", "StridedSlice", "TileFusion", "Transpose", "Unsqueeze"),
        "Unstack",
    }
)
# After their first input these take shapes, axes or indices, on which files leave stray parameters.
_INDEXED = (_MOVEMENT - {"Concat", "Stack"}) | {
    *("Cast", "CumSum", "PadFusion", "ReduceFusion", "Resize", "SpaceToBatch", "SpaceToBatchND"),
    "TopKFusion",
}
# A result that is wider than these counts or indexes something, whatever parameters it carries.
_ACTIVATION_TYPES = (dtypes.INT8, dtypes.UINT8, dtypes.INT16)
_UINT8_SHIFT = 128


class _Grid(NamedTuple):
    """The integers of a tensor, and the real numbers that they stand for."""

    dtype: DType
    quantization: Quantization

    def matches(self, other: _Grid) -> bool:
        """Whether an element means the same on both, wherever it lies."""
        a, b = self.quantization, other.quantization
        return (
            self.dtype == other.dtype
            and not a.per_channel
            and a.offset is None
            and b.offset is None
            and np.array_equal(a.scale, b.scale)
            and np.array_equal(a.zero_point, b.zero_point)
        )


def expand_quantization(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, with a Dequantize before each quantised input and a Quantize after each output.

    An original Value is still the same tensor. A float twin has its name.
    """
    expansion = _Expansion()
    for node in nodes:
        try:
            expansion.add(node)
        except Error as error:
            raise error.at(str(node)) from None
    return expansion.nodes


class _Expansion:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._inherited: dict[Value, _Grid] = {}
        self._dynamic: dict[Value, Sequence[Value]] = {}
        self._real: dict[Value, Value] = {}
        self._indices: set[Value] = set()

    def add(self, node: Node) -> None:
        op = node.op
        if op.primitive in _INDEXED:
            self._indices.update(node.inputs[1:])
        if isinstance(op, QuantDTypeCast) and len(node.inputs) == len(node.outputs) == 1:
            self._add_cast(node, op)
        elif isinstance(op, DynamicQuant) and len(node.outputs) == 1:
            (q,) = node.outputs
            self._dynamic[q] = q, Value(f"{q.name}/scale"), Value(f"{q.name}/zero_point")
            inputs = map(self._as_real, node.inputs)
            self.nodes.append(node.replace(inputs=inputs, outputs=self._dynamic[q]))
        elif not self._needs_expansion(node):
            self.nodes.append(node)
        elif isinstance(op, ControlOperator):
            self._add_control(node)
        elif not self._add_movement(node):
            self._add_in_float(node)

    def _grid(self, value: Value) -> _Grid | None:
        if value in self._dynamic:  # Each run overwrites any parameters that it has.
            return None
        if value.quantization is None:
            return self._inherited.get(value)
        dtype = dtypes.INT8 if value.type is None else value.type.dtype
        is_weight = value.data is not None and value not in self._indices
        if dtype in _ACTIVATION_TYPES or (is_weight and dtype.kind in "iu"):
            return _Grid(dtype, value.quantization)
        return None

    def _is_quantized(self, value: Value) -> bool:
        return value in self._dynamic or self._grid(value) is not None

    def _needs_expansion(self, node: Node) -> bool:
        """Whether the node reads quantised tensors and means their real numbers."""
        if not any(map(self._is_quantized, node.inputs)):
            return False
        if node.op.primitive == "Cast":
            return node.quant_type == QuantType.WEIGHT
        is_explicit = isinstance(node.op, Dequantize | DynamicDequantize)
        return not is_explicit and node.op.primitive not in ("Shape", "Size")

    def _add_control(self, node: Node) -> None:
        """A subgraph's own inputs carry the parameters of activations, but not those of weights."""
        if node.quant_type != QuantType.ALL:
            inputs = [v if v.data is None else self._as_real(v) for v in node.inputs]
            node = node.replace(inputs=inputs)
        self.nodes.append(node)

    def _add_movement(self, node: Node) -> bool:
        """Add the node as it is, if it only moves elements within one grid."""
        grid = self._grid(node.inputs[0])
        if node.op.primitive not in _MOVEMENT or grid is None or not grid.matches(grid):
            return False
        if any(value in self._dynamic for value in node.inputs):
            return False
        grids = [self._grid(value) for value in node.inputs + node.outputs]
        if not all(other is None or grid.matches(other) for other in grids):
            return False
        bare = [value for value in node.outputs if self._grid(value) is None]
        if any(value.type is None or value.type.dtype != grid.dtype for value in bare):
            return False
        self._inherited.update(dict.fromkeys(bare, grid))
        self.nodes.append(node)
        return True

    def _add_in_float(self, node: Node) -> None:
        grids = {value: grid for value in node.outputs if (grid := self._grid(value))}
        twins = {value: float32_twin(value) for value in grids}
        inputs = [self._as_real(value) for value in node.inputs]
        outputs = [twins.get(value, value) for value in node.outputs]
        self.nodes.append(node.replace(inputs=inputs, outputs=outputs))
        for value, grid in grids.items():
            self.nodes.append(
                Node(_quantize(grid), [twins[value]], [value], f"{node.name}/quantize")
            )

    def _add_cast(self, node: Node, op: QuantDTypeCast) -> None:
        """The node that yields the cast's result takes the cast's name."""
        (x,), (y,) = node.inputs, node.outputs
        source, target = self._grid(x), dtypes.from_id(op.dst_t)
        if target == dtypes.FLOAT32 and x in self._dynamic:
            self.nodes.append(node.replace(op=DynamicDequantize(), inputs=self._dynamic[x]))
        elif source and not op.needs_parameters(source.dtype):
            shift = _UINT8_SHIFT if target == dtypes.UINT8 else -_UINT8_SHIFT
            zero_point = source.quantization.zero_point + shift
            self._inherited[y] = _Grid(target, source.quantization._replace(zero_point=zero_point))
            self.nodes.append(node)
        elif target == dtypes.FLOAT32 and source:
            self.nodes.append(node.replace(op=Dequantize(quantization=source.quantization)))
        elif target.kind == "f" and self._is_quantized(x):
            self.nodes.append(node.replace(inputs=[self._as_real(x)]))
        elif y.quantization is not None and (self._is_quantized(x) or not _is_integer(x)):
            quantize = _quantize(_Grid(target, y.quantization))
            self.nodes.append(node.replace(op=quantize, inputs=[self._as_real(x)]))
        elif source and source.dtype != target:
            raise ModelError(f"its output {quoted(y.name)} has no scale and zero point")
        else:
            self.nodes.append(node)

    def _as_real(self, value: Value) -> Value:
        if value in self._real:
            return self._real[value]
        op: Operator
        if value in self._dynamic:
            op, inputs = DynamicDequantize(), self._dynamic[value]
        elif grid := self._grid(value):
            op, inputs = Dequantize(quantization=grid.quantization), [value]
        else:
            return value
        self._real[value] = float32_twin(value)
        self.nodes.append(Node(op, inputs, [self._real[value]], f"{value.name}/dequantize"))
        return self._real[value]


def _quantize(grid: _Grid) -> Quantize:
    return Quantize(quantization=grid.quantization, dtype=grid.dtype)


def _is_integer(value: Value) -> bool:
    return value.type is not None and value.type.dtype.kind in "iu"
