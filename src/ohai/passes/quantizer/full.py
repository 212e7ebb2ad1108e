"""Full int8: weights and activations alike, from ranges measured on sample inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from ohai.errors import ConfigError
from ohai.format.parameters import stored_axis
from ohai.graph import DType, Graph, Node, Quantization, QuantType, TensorType, Value, dtypes
from ohai.ops.quantization import QuantDTypeCast
from ohai.passes.quantizer.curves import Curves
from ohai.passes.quantizer.grids import finite_floats, fit, fit_data, rounded, rounded_layer
from ohai.passes.quantizer.int8_support import (
    Role,
    Types,
    finest_step,
    proved_types,
    role_of,
    takes_channel_scales,
    with_int8_twin,
)
from ohai.passes.quantizer.options import skipped_names
from ohai.passes.quantizer.spectra import spectral_nodes
from ohai.support.text import quoted

Ranges = Mapping[Value, tuple[float, float]]

_IO_DTYPES = {dtype.name: dtype for dtype in (dtypes.FLOAT32, dtypes.INT8, dtypes.UINT8)}
# Joined to a range this many times its own, a tensor would keep only 8 levels.
_WIDEST_JOIN = 32


def quantize_full(
    graph: Graph,
    ranges: Ranges,
    *,
    io_dtype: DType | str | tuple[str, str] = "float32",
    per_channel: bool = True,
    skip: Iterable[str] = (),
) -> Graph:
    """Run convolutions, matrix products and what lies between them in int8.

    `ranges` gives the lowest and highest value of float tensors. A node stays float if it lacks a
    range or an int8 form, is named in `skip`, computes a spectrum, or lies in a subgraph. The
    model's float inputs and outputs become `io_dtype`: float32, int8 or uint8. A pair is the
    type of the inputs and that of the outputs.
    """
    names = io_dtype if isinstance(io_dtype, tuple) else (str(io_dtype),) * 2
    if not set(names) <= set(_IO_DTYPES):
        raise ConfigError(f"inputs and outputs can be float32, int8 or uint8, not {io_dtype}")
    for value, (low, high) in ranges.items():
        if not -math.inf < low <= high < math.inf:
            raise ConfigError(f"{low} to {high} is not a range for tensor {quoted(value.name)}")
    skipped, spectral = skipped_names(graph, skip), spectral_nodes(graph)

    input_dtype, output_dtype = (_IO_DTYPES[name] for name in names)
    rewriter = _Rewriter(graph, ranges, input_dtype, per_channel)
    for node in graph.nodes:
        stays_float = node.name in skipped or node in spectral
        if stays_float:
            rewriter.add_as_float(node)
        else:
            rewriter.add(node)
    return rewriter.finish(output_dtype)


class _Rewriter:
    """Builds the new graph in order. A tensor is cast only when a reader needs its other form."""

    def __init__(
        self, source: Graph, ranges: Ranges, input_dtype: DType, per_channel: bool
    ) -> None:
        self._source = source
        self._ranges = ranges
        self._types = proved_types(source)
        self._per_channel = per_channel
        self._int8: dict[Value, Value] = {}
        self._only_int8: set[Value] = set()
        self._curves = Curves(source, self._int8)
        self._feeding = _feeding_layers(source, self._types)
        self._graph = Graph(name=source.name)
        self._graph.inputs = [self._input(value, input_dtype) for value in source.inputs]

    def add(self, node: Node) -> None:
        if self._curves.is_part(node) or not self._add_as_int8(with_int8_twin(node)):
            self._curves.extend(node)
            self.add_as_float(node)

    def add_as_float(self, node: Node) -> None:
        self._graph.insert(node.replace(inputs=[self._as_float(v) for v in node.inputs]))

    def _add_as_int8(self, node: Node) -> bool:
        """False, with nothing added, if the node must stay float."""
        role = role_of(node, self._types)
        inputs = self._int8_inputs(node, role)
        if inputs is None:
            return False
        for value in node.outputs:
            grid = inputs[0].quantization
            if grid is not None and role != Role.MOVES:
                own = self._grid(value)
                grid = own._replace(scale=np.maximum(own.scale, finest_step(node, grid)))
            self._int8[value] = _twin(value, dtypes.INT8, grid)
        self._only_int8.update(node.outputs)
        outputs = [self._int8[value] for value in node.outputs]
        self._graph.insert(node.replace(inputs=inputs, outputs=outputs, quant_type=QuantType.ALL))
        return True

    def finish(self, output_dtype: DType) -> Graph:
        graph = self._graph
        graph.outputs = [self._output(value, output_dtype) for value in self._source.outputs]
        graph.subgraphs = [subgraph.shallow_copy() for subgraph in self._source.subgraphs]
        # A tensor's name goes to one of its forms: the one that callers see, if they see any.
        visible = set(graph.inputs + graph.outputs)
        public = {value.name for value in visible}
        for value, twin in self._int8.items():
            if twin not in visible and (value.name in public or value not in self._only_int8):
                twin.name += ":int8"
        return graph

    def _int8_inputs(self, node: Node, role: Role) -> list[Value] | None:
        """None if the node stays float. Light nodes are not worth a cast, but after a curve."""
        if role == Role.FLOAT or not all(value in self._ranges for value in node.outputs):
            return None
        first, *others = node.inputs
        if role == Role.MOVES:
            return [self._as_int8(first), *others] if self._is_at_hand(first, node) else None
        if role == Role.WEIGHTED:
            return self._weighted_inputs(node) if first in self._ranges else None
        if node.op.primitive == "Concat" and self._would_drown_a_part(node):
            return None
        constants = {v: _rounded_constant(v) for v in node.inputs if v.data is not None}
        computed = [value for value in node.inputs if value not in constants]
        if not computed or None in constants.values():
            return None
        if not all(self._is_at_hand(value, node) for value in computed):
            return None
        return [constants.get(value) or self._as_int8(value) for value in node.inputs]

    def _is_at_hand(self, value: Value, reader: Node) -> bool:
        """A curve ends in int8 for free. That costs precision, so only where a layer needs it."""
        is_worthwhile = value in self._curves and not self._feeding.isdisjoint(reader.outputs)
        return value in self._int8 or (is_worthwhile and value in self._ranges)

    def _would_drown_a_part(self, node: Node) -> bool:
        """As a detector's scores would be, on one grid with its boxes' coordinates."""
        parts = [value for value in node.inputs if value in self._ranges]
        step = self._grid(node.outputs[0]).scale
        return any((step > _WIDEST_JOIN * self._grid(part).scale).all() for part in parts)

    def _weighted_inputs(self, node: Node) -> list[Value] | None:
        x, weights, *biases = node.inputs
        assert weights.data is not None
        axis = stored_axis(node, 1, weights.data.shape)
        bias = biases[0].data if biases else None
        if bias is not None and bias.size != weights.data.shape[axis]:
            return None
        x = self._as_int8(x)
        assert x.quantization is not None
        by_channel = self._per_channel and takes_channel_scales(node)
        grid = fit_data(weights.data, axis if by_channel else None, symmetric=True)
        return [x, *rounded_layer(node.inputs[1:], grid, x.quantization)]

    def _grid(self, value: Value) -> Quantization:
        low, high = self._ranges[value]
        return fit(np.array(low), np.array(high))

    def _as_int8(self, value: Value) -> Value:
        if value not in self._int8:
            self._int8[value] = self._cast(value, _twin(value, dtypes.INT8, self._grid(value)))
        return self._int8[value]

    def _as_float(self, value: Value) -> Value:
        if value in self._only_int8:
            self._only_int8.remove(value)
            self._cast(self._int8[value], value)
        return value

    def _cast(self, source: Value, target: Value) -> Value:
        src_t, dst_t = (dtypes.to_id(_stored_dtype(value)) for value in (source, target))
        name = f"{source.name}:to_{_stored_dtype(target).name}"
        self._graph.insert(Node(QuantDTypeCast(src_t=src_t, dst_t=dst_t), [source], [target], name))
        return target

    def _input(self, value: Value, dtype: DType) -> Value:
        if not self._changes_dtype(value, dtype):
            return value
        twin = self._int8[value] = _twin(value, dtypes.INT8, self._grid(value))
        self._only_int8.add(value)
        if dtype == dtypes.INT8:
            return twin
        unsigned = _unsigned(twin)
        self._cast(unsigned, twin)
        return unsigned

    def _output(self, value: Value, dtype: DType) -> Value:
        if value.data is not None or not self._changes_dtype(value, dtype):
            return self._as_float(value)
        twin = self._as_int8(value)
        return twin if dtype == dtypes.INT8 else self._cast(twin, _unsigned(twin))

    def _changes_dtype(self, value: Value, dtype: DType) -> bool:
        if dtype == dtypes.FLOAT32:
            return False
        if value not in self._ranges and value.type and value.type.dtype == dtypes.FLOAT32:
            raise ConfigError(
                f"tensor {quoted(value.name)} has no finite range, so it cannot be {dtype}"
            )
        return value in self._ranges


def _feeding_layers(graph: Graph, types: Types) -> set[Value]:
    """The tensors that reach a layer through nothing but nodes with an int8 form."""
    feeding: set[Value] = set()
    for node in reversed(graph.nodes):
        role = role_of(with_int8_twin(node), types)
        if role == Role.WEIGHTED or (role != Role.FLOAT and not feeding.isdisjoint(node.outputs)):
            feeding.update(node.inputs)
    return feeding


def _twin(value: Value, dtype: DType, grid: Quantization | None) -> Value:
    shape = value.type.shape if value.type else ()
    return value.replace(type=TensorType(dtype, shape), quantization=grid)


def _unsigned(twin: Value) -> Value:
    grid = twin.quantization
    return _twin(twin, dtypes.UINT8, grid and grid._replace(zero_point=grid.zero_point + 128))


def _stored_dtype(value: Value) -> DType:
    return value.type.dtype if value.type and value.quantization else dtypes.FLOAT32


def _rounded_constant(value: Value) -> Value | None:
    data = finite_floats(value.constant)
    return None if data is None else rounded(value, data, fit_data(data, None, symmetric=False))
