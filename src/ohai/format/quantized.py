"""Decides which of a file's quantisation parameters are live, and what each one means."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ohai.errors import Error, ModelError
from ohai.format.parameters import NO_RELEASE, Parameters, Release, stored_axis
from ohai.format.weights.budget import Budget
from ohai.graph import Array, Node, QuantType, TensorType, Value, dtypes
from ohai.support.text import dims, quoted

_QUANT_TYPES = {kind.value: kind for kind in QuantType} | {
    1: QuantType.ALL,  # AwareTraining
    2: QuantType.WEIGHT,  # WeightQuant
    3: QuantType.ALL,  # PostTraining
}
# Their int32 inputs after the first are shapes, axes or indices, whatever parameters they carry.
_TAKE_COUNTS = frozenset(
    [
        "BatchToSpace",
        "BatchToSpaceND",
        "BroadcastTo",
        "Cast",
        "ExpandDims",
        "Gather",
        "GatherNd",
        "PadFusion",
        "ReduceFusion",
        "Reshape",
        "Resize",
        "SliceFusion",
        "SpaceToBatch",
        "SpaceToBatchND",
        "StridedSlice",
        "TileFusion",
        "TopKFusion",
        "Transpose",
    ]
)


def quant_type(
    stored: int, inputs: Sequence[Value], parameters: Mapping[Value, Parameters], release: Release
) -> QuantType:
    if stored not in _QUANT_TYPES:
        raise ModelError(f"{stored} is not the id of a quantType")
    if not stored and parameters and len(inputs) > 1 and not (1, 3) <= release < NO_RELEASE:
        # Before 1.3 only the tensors said that a node's weights were quantised.
        quantized = [v for v in inputs if v in parameters and parameters[v].all_inited]
        if quantized and all(value.data is not None for value in quantized):
            return QuantType.WEIGHT
    return _QUANT_TYPES[stored]


def attach_parameters(
    nodes: Sequence[Node], parameters: Mapping[Value, Parameters], release: Release, budget: Budget
) -> None:
    """Set `Value.quantization`. The first node that treats a tensor as quantised decides."""
    uses: dict[Value, tuple[Node, int]] = {}
    for node in sorted(nodes, key=_is_float):
        for position, value in enumerate(node.inputs + node.outputs):
            if value in parameters:
                uses.setdefault(value, (node, position))
    for value, stored in parameters.items():
        try:
            if value in uses:
                _attach(value, stored, *uses[value], release, budget)
            elif not stored.is_placeholder:
                value.quantization = stored.first().quantization(0, corrected=False)
        except Error as error:
            raise error.at(f"tensor {quoted(value.name)}") from None


def _is_float(node: Node) -> bool:
    return node.quant_type == QuantType.NONE and node.op.primitive != "QuantDTypeCast"


def _attach(
    value: Value, stored: Parameters, node: Node, position: int, release: Release, budget: Budget
) -> None:
    is_wide = value.type is not None and value.type.dtype.itemsize > 2
    if stored.is_placeholder and (is_wide or _is_float(node)):
        return
    if is_wide and position and node.op.primitive in _TAKE_COUNTS:
        return
    count = stored.scale.size
    if value.data is None or count == 1:
        value.quantization = stored.first().quantization(0, corrected=False)
        return

    shape = value.data.shape
    axis = stored_axis(node, position, shape, release)
    if count == shape[axis]:
        # Integer kernels know nothing of the corrections.
        corrected = node.quant_type not in (QuantType.ALL, QuantType.DYNAMIC)
        value.quantization = stored.quantization(axis, corrected)
    elif node.op.primitive == "MatMulFusion" and count == math.prod(shape[:-2]) * shape[axis]:
        budget.spend(4 * value.data.size)
        value.data = _dequantized_per_matrix(value.data, stored, axis)
        value.type = TensorType(dtypes.FLOAT32, shape)
    else:
        raise ModelError(
            f"its {count} quantisation parameters do not fit axis {axis} of {dims(shape)}, "
            f"the channels of {node}"
        )


def _dequantized_per_matrix(q: Array, stored: Parameters, axis: int) -> Array:
    """Parameters for each column of each matrix in a batch have no single axis."""
    spread = [size if i == axis or i < q.ndim - 2 else 1 for i, size in enumerate(q.shape)]
    flat = stored.quantization(0, corrected=False)
    real: Array = q.astype(dtypes.FLOAT32)
    real -= flat.zero_point.reshape(spread)
    real *= flat.scale.reshape(spread)
    real.flags.writeable = False
    return real
