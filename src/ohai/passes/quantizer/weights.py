"""Quantisation that needs no sample inputs: float16, weights alone, and dynamic."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import numpy as np

from ohai.errors import ConfigError
from ohai.format.parameters import stored_axis
from ohai.graph import Array, Graph, Node, QuantType, TensorType, Value, dtypes
from ohai.ops.quantization import DynamicQuant
from ohai.passes.quantizer.blocks import fits_blocks, in_blocks, read_as_blocks
from ohai.passes.quantizer.grids import finite_floats, fit_data, rounded
from ohai.passes.quantizer.options import skipped_names
from ohai.passes.quantizer.spectra import spectral_nodes

_Use = tuple[Node, int]

# The inputs that hold an operator's large learned weights.
_WEIGHT_INPUTS = {
    "Conv2DFusion": (1,),
    "Conv2dTransposeFusion": (1,),
    "FullConnection": (1,),
    "Gather": (0,),
    "GRU": (1, 2),
    "LSTM": (1, 2),
    "MatMulFusion": (0, 1),
}
_BIAS_INPUTS = {
    "Conv2DFusion": 2,
    "Conv2dTransposeFusion": 2,
    "FullConnection": 2,
    "GRU": 3,
    "LSTM": 3,
    "MatMulFusion": 2,
}
_USUAL_BLOCK = 32
_LARGEST_HALF = float(np.finfo(np.float16).max)


def to_float16(graph: Graph, *, exact: bool = False) -> Graph:
    """Store weights and biases in half precision. The arithmetic stays in single precision.

    Other constants are small, and an epsilon or a box coordinate would lose too much.
    `exact` takes only the weights that lose nothing.
    """

    def is_learned(node: Node, position: int) -> bool:
        return is_weight(node, position) or _BIAS_INPUTS.get(node.op.primitive) == position

    halves = {
        value: value.replace(data=data.astype(np.float16))
        for value, data, _ in _candidates(graph, is_learned)
        if not value.is_variable
        and max(-data.min(), data.max()) <= _LARGEST_HALF
        and not (exact and (data.astype(np.float16) != data).any())
    }
    return _substituted(graph, halves, None)


def quantize_weights(
    graph: Graph,
    bits: int = 8,
    *,
    per_channel: bool | Collection[str] = True,
    symmetric: bool = False,
    min_size: int = 0,
    min_channels: int = 0,
    skip: Iterable[str] = (),
    every_constant: bool = False,
    block_size: int | None = None,
    max_error: float | None = None,
) -> Graph:
    """Store weights as integers of `bits`. The arithmetic stays in floating point.

    `per_channel` may name the tensors that it applies to. A weight stays float if it has fewer
    than `min_size` elements or `min_channels` channels, or if a node named in `skip` reads it.
    `every_constant` takes all constants and variables of rank 2 or more, whatever reads them.
    With a `block_size`, matrices and tables whose rows it divides have a scale for each block of a
    row. It is 32 for 4 bits per channel, unless it is given; 0 means no blocks.
    With a `max_error`, each weight takes the fewest bits, up to `bits`, at which the mean relative
    error of its channels is no more than that.
    """
    if not 1 + symmetric <= bits <= 16:
        raise ConfigError(f"weights can have {1 + symmetric} to 16 bits, not {bits}")
    if block_size is None:
        block_size = _USUAL_BLOCK if bits == 4 and per_channel is True else 0
    if block_size and (bits not in (4, 8) or block_size < 0 or block_size % 16):
        raise ConfigError(
            f"blocks need 4 or 8 bits and a multiple of 16 weights, not {bits} and {block_size}"
        )
    skipped = skipped_names(graph, skip)

    def accepts(node: Node, position: int) -> bool:
        # A closure would hand the integers to a subgraph without their parameters.
        takes_any = every_constant and node.op.primitive != "PartialFusion"
        return (takes_any or is_weight(node, position)) and node.name not in skipped

    quantized, blocked = {}, {}
    for value, data, uses in _candidates(graph, accepts):
        if data.ndim < 2 or data.size < min_size or (value.is_variable and not every_constant):
            continue
        axis = _agreed_axis(data, uses)
        if axis is not None and data.shape[axis] < min_channels:
            continue
        if axis is not None and block_size and fits_blocks(value, axis, uses, block_size):
            blocked[value] = in_blocks(value.name, data.T if axis else data, bits, block_size), axis
            continue
        by_channel = per_channel if isinstance(per_channel, bool) else value.name in per_channel
        for width in range(bits if max_error is None else min(2, bits), bits + 1):
            grid = fit_data(data, axis if by_channel else None, width, symmetric=symmetric)
            quantized[value] = rounded(value, data, grid)
            if max_error is not None and _mean_error(data, quantized[value], axis) <= max_error:
                break
    result = _substituted(graph, quantized, QuantType.WEIGHT)
    for part in result.parts:
        read_as_blocks(part, blocked)
    return result


def _mean_error(data: Array, held: Value, axis: int | None) -> float:
    """A channel's error is the norm of its difference, as a share of its own norm."""
    assert held.data is not None and held.quantization is not None
    others = tuple(each for each in range(data.ndim) if each != axis)
    exact = data.astype(np.float64)
    errors = np.square(held.quantization.dequantize(held.data) - exact).sum(others)
    return float(np.sqrt(errors / np.maximum(np.square(exact).sum(others), 1e-30)).mean())


def quantize_dynamic(graph: Graph, *, min_size: int = 0, skip: Iterable[str] = ()) -> Graph:
    """Multiply matrices in int8, finding each activation's range as the model runs.

    Embedding tables become int8 too. `min_size` and `skip` are as for `quantize_weights`.
    """
    skipped = skipped_names(graph, skip)

    def accepts(node: Node, position: int) -> bool:
        if node.name in skipped or node.quant_type != QuantType.NONE:
            return False
        if node.op.primitive == "MatMulFusion":
            return position == 1 and node.inputs[0].data is None
        axis = node.inputs[-1].constant
        return node.op.primitive == "Gather" and not position and _is_zero(axis)

    quantized = {}
    for value, data, uses in _candidates(graph, accepts):
        if data.ndim != 2 or data.size < min_size or value.is_variable:
            continue
        if (axis := _agreed_axis(data, uses)) is not None:
            quantized[value] = rounded(value, data, fit_data(data, axis, symmetric=True))

    result = _substituted(graph, quantized, QuantType.DYNAMIC)
    weights = set(quantized.values())
    for each in result.parts:
        _quantize_left_operands(each, weights)
    return result


def _quantize_left_operands(graph: Graph, weights: Collection[Value]) -> None:
    """Products that share an operand, as attention's three projections do, quantise it once."""
    integers: dict[Value, Value] = {}
    for node in graph.nodes:
        if node.op.primitive != "MatMulFusion" or not any(v in weights for v in node.inputs):
            continue
        x, *others = node.inputs
        if x not in integers:
            hint = TensorType(dtypes.INT8, x.type.shape if x.type else ())
            q = integers[x] = Value(f"{x.name}:int8", hint, format=x.format)
            graph.insert(Node(DynamicQuant(), [x], [q], f"{node.name}:quantize", node.quant_type))
        graph.insert(node.replace(inputs=[integers[x], *others]))


def is_weight(node: Node, position: int) -> bool:
    return position in _WEIGHT_INPUTS.get(node.op.primitive, ())


def _is_zero(data: Array | None) -> bool:
    return data is not None and data.size == 1 and not data.any()


def _candidates(
    graph: Graph, accepts: Callable[[Node, int], bool]
) -> Iterator[tuple[Value, Array, list[_Use]]]:
    """The float constants that no graph returns and that only accepted float nodes read."""
    uses: dict[Value, list[_Use]] = {}
    returned, spectral = set(), spectral_nodes(graph)
    for each in graph.parts:
        returned.update(each.outputs)
        for node in each.nodes:
            for position, value in enumerate(node.inputs):
                uses.setdefault(value, []).append((node, position))
    for value, readers in uses.items():
        if value.data is None or value in returned or any(node in spectral for node, _ in readers):
            continue
        accepted = all(accepts(n, at) and n.quant_type <= QuantType.WEIGHT for n, at in readers)
        if accepted and (data := finite_floats(value.data)) is not None:
            yield value, data, readers


def _agreed_axis(data: Array, uses: list[_Use]) -> int | None:
    """The channel axis, unless the readers would each assume another."""
    axes = {stored_axis(node, position, data.shape) for node, position in uses}
    return axes.pop() if len(axes) == 1 else None


def _substituted(graph: Graph, constants: Mapping[Value, Value], kind: QuantType | None) -> Graph:
    """A copy that reads the new constants, with their readers marked as `kind`."""
    result = graph.shallow_copy()
    for each in result.parts:
        for node in each.nodes:
            if any(value in constants for value in node.inputs):
                inputs = [constants.get(value, value) for value in node.inputs]
                changed = node.replace(inputs=inputs, quant_type=kind or node.quant_type)
                if not node.outputs:  # Only a shared output makes a node take another's place.
                    each.remove(node)
                each.insert(changed)
    return result
