"""Which nodes can run in int8, and how each treats its tensors.

The files must also run on MindSpore Lite, so a node stays float wherever the int8 kernel of its
2.0.0 release is missing or wrong.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from enum import Enum, auto

import numpy as np

from ohai.errors import Error
from ohai.graph import Array, Graph, Node, Quantization, QuantType, Shape, TensorType, Value, dtypes
from ohai.normalize import normalize
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType, ResizeMethod
from ohai.ops.reshaping import Flatten, Reshape
from ohai.passes.quantizer.grids import finite_floats
from ohai.phone.facts import FUSED_ACTIVATIONS, INT8_ACTIVATIONS, INT8_MOVES, LARGEST_INT8_AVERAGE
from ohai.shapes import declared_form, prove_types

Types = Mapping[Value, TensorType]


class Role(Enum):
    FLOAT = auto()
    # Multiplies its first input by constant weights. It is worth quantising that input for.
    WEIGHTED = auto()
    # Combines all its inputs into a result with a range of its own.
    COMPUTES = auto()
    # Moves, selects or averages values of its first input, so the result is on the same grid.
    MOVES = auto()


def proved_types(graph: Graph) -> Types:
    """What holds of the graph's values at every input shape. A size that varies is no `int`."""
    try:
        return prove_types(normalize(graph), [value.type for value in graph.inputs])
    except Error:
        return {}


def with_int8_twin(node: Node) -> Node:
    """The same computation by an operator that has an int8 form, if there is one."""
    if isinstance(node.op, Flatten) and node.op.axis == 1:
        shape = Graph.constant([0, -1], dtypes.INT32, f"{node.name}:shape")
        return node.replace(op=Reshape(), inputs=[*node.inputs, shape])
    return node


def role_of(node: Node, types: Types) -> Role:
    if node.quant_type != QuantType.NONE or not node.inputs:
        return Role.FLOAT
    fields = node.op.attributes
    activation = fields.get("activation_type", ActivationType.NO_ACTIVATION)
    ends_well = activation in FUSED_ACTIVATIONS
    match node.op.primitive:
        case "Conv2DFusion" | "FullConnection" | "MatMulFusion":
            role, usable = Role.WEIGHTED, ends_well and _has_plain_weights(node)
        case "AddFusion" | "MulFusion" | "SubFusion":
            role, usable = Role.COMPUTES, ends_well and _broadcasts_simply(node, types)
        case "Activation":
            role, usable = Role.COMPUTES, activation in INT8_ACTIVATIONS
        case "Concat":
            role, usable = Role.COMPUTES, True
        case "MaxPoolFusion":
            role, usable = Role.MOVES, not activation
        case "AvgPoolFusion":
            is_small = _window(node, types) <= LARGEST_INT8_AVERAGE
            role, usable = Role.MOVES, is_small and not activation
        case "Resize":
            role, usable = Role.MOVES, fields["method"] == ResizeMethod.NEAREST
        case other:
            role, usable = Role.MOVES, other in INT8_MOVES
    return role if usable else Role.FLOAT


def finest_step(node: Node, x: Quantization) -> Array:
    """For an int8 result. On a finer grid, upstream's ReLU drops its input's last bit."""
    is_relu = isinstance(node.op, Activation) and node.op.activation_type in FUSED_ACTIVATIONS
    return np.nextafter(x.scale, np.inf) if is_relu else np.zeros_like(x.scale)


def takes_channel_scales(node: Node) -> bool:
    """Upstream's grouped convolution, unless it is depthwise, takes one scale for its weights."""
    groups, weights = node.op.attributes.get("group", 1), node.inputs[1].type
    return groups <= 1 or (weights is not None and weights.shape[::3] == (groups, 1))


def _has_plain_weights(node: Node) -> bool:
    """Constant weights of the usual rank, and at most a constant vector for a bias."""
    ranks = (4 if node.op.primitive == "Conv2DFusion" else 2, 1)
    arrays = [finite_floats(value.constant) for value in node.inputs[1:]]
    found = tuple(-1 if array is None else array.ndim for array in arrays)
    return node.inputs[0].data is None and found in (ranks, ranks[:1])


def _broadcasts_simply(node: Node, types: Types) -> bool:
    """Equal shapes, one row against many, or a scalar on the right. Upstream errs on others."""
    if not all(value in types for value in node.inputs):
        return False
    left, right = (types[value] for value in node.inputs)
    if _are_equal(left.shape, right.shape) or set(declared_form(right).shape) <= {1}:
        return True
    is_row = any(set(declared_form(each).shape[:-1]) <= {1} for each in (left, right))
    return is_row and _are_equal(left.shape[-1:], right.shape[-1:])


def _are_equal(first: Shape, second: Shape) -> bool:
    """At every input shape."""
    pairs = itertools.zip_longest(first, second)
    return all(a is b or (isinstance(a, int) and isinstance(b, int) and a == b) for a, b in pairs)


def _window(node: Node, types: Types) -> float:
    fields, x = node.op.attributes, types.get(node.inputs[0])
    if not fields["global_"]:
        return float(math.prod(fields["kernel_size"]))
    plane = declared_form(x).shape[1:3] if x else (-1,)
    return math.inf if -1 in plane else math.prod(plane)
