"""From a source model to a graph of standard primitives: the steps that all formats share."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ohai.converter import fixed_sizes
from ohai.converter.algebra import flow, symbols
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.grids import dequantized, quantized
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.fixed_sizes import Draft, FixedAxis
from ohai.converter.for_phone import steps
from ohai.converter.for_phone.tail_calls import copy_of
from ohai.converter.formats import SourceLike, read_source
from ohai.converter.names import make_names_unique
from ohai.converter.source import Counter, Source, SourceInput
from ohai.converter.widths import settle_widths
from ohai.errors import Error, InputError, ModelError
from ohai.graph import Array, Format, Graph, Shape, Value, dtypes
from ohai.graph.inputs import require_inputs
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.ops.shapes import inverse
from ohai.passes.for_file import Fusion, fuse_converted
from ohai.passes.quantizer.stored import drop_idle_roundings, share_quantized, store_quantized
from ohai.support.text import dims, quoted

InputShapes = Mapping[str, Iterable[int]]

_MOVE_TO = {Format.NHWC: TO_NHWC, Format.NCHW: TO_NCHW}


class Held(NamedTuple):
    """The value that holds a source's tensor. `order` is None if it keeps the order of its axes."""

    value: Value
    order: Shape | None

    def from_source(self, array: Array) -> Array:
        return array if self.order is None else array.transpose(self.order)

    @property
    def source_shape(self) -> Shape:
        shape = self.value.type.shape if self.value.type else ()
        return shape if self.order is None else tuple(shape[i] for i in inverse(self.order))


class Imported(NamedTuple):
    graph: Graph
    inputs: dict[str, Held]
    # By the source's names: the ends, and the results that fusion has left in the main graph.
    tensors: dict[str, Held]
    warnings: list[str]
    has_half_weights: bool


class _Request(NamedTuple):
    input_layout: Format | None
    output_layout: Format
    shapes: Mapping[str, Shape]
    avoid_loops: bool
    fusions: Fusion


def import_onnx(
    model: SourceLike,
    input_format: str | None = None,
    output_format: str | None = None,
    input_shapes: InputShapes | None = None,
    progress: Counter | None = None,
) -> Imported:
    """Parse a model and import it. The options are those of `ohai.convert`."""
    return import_source(read_source(model), input_format, output_format, input_shapes, progress)


def import_source(
    source: Source,
    input_format: str | None = None,
    output_format: str | None = None,
    input_shapes: InputShapes | None = None,
    progress: Counter | None = None,
    *,
    avoid_loops: bool = False,
    fusions: Fusion = Fusion.ALL,
) -> Imported:
    """The formats apply to tensors of four axes. `input_shapes` are in the source's order.

    Without an `input_format`, channels-first images become NHWC, and the rest keep their shapes.
    `avoid_loops` writes a short recurrent layer out step by step, at the price of a fixed length.
    """
    request = _Request(
        None if input_format is None else _layout("input", input_format),
        source.layout if output_format is None else _layout("output", output_format),
        {name: _sizes(name, given) for name, given in (input_shapes or {}).items()},
        avoid_loops,
        fusions,
    )
    require_inputs(request.shapes, [info.name for info in source.inputs])
    return fixed_sizes.most_resizable(
        lambda free: _draft(source, request, free, None if free else progress)
    )


def _draft(
    source: Source, request: _Request, free: Collection[FixedAxis], progress: Counter | None
) -> Draft[Imported]:
    builder = GraphBuilder()
    builder.avoids_loops = request.avoid_loops
    builder.keeps_clips = Fusion.CLIP not in request.fusions
    try:
        declared = {info.name: _add_input(builder, source, info, request) for info in source.inputs}
        read = [declared[info.name] for info in source.inputs if info.is_read]
        fixed_axes = [axis for x in read for axis in fixed_sizes.axes_of(x)]
        for axis in free:
            declared[axis.input] = fixed_sizes.freed(declared[axis.input], axis)
        built = source.translate(builder, declared, progress)
        tensors = {name: _held(x) for name, x in built.items()}
        for name in source.outputs:
            tensors[name] = _add_output(name, built.get(name), source, request.output_layout)
    finally:
        result = builder.finish()
    result.name = source.name
    _run_passes(builder, list(declared.values()), fixed_axes, free, request.fusions)
    inputs = {v.name: _held(declared[v.name])._replace(value=v) for v in result.inputs}
    tensors |= inputs | {v.name: tensors[v.name]._replace(value=v) for v in result.outputs}
    make_names_unique(result)
    present = set(result.values())
    tensors = {name: held for name, held in tensors.items() if held.value in present}
    imported = Imported(result, inputs, tensors, list(builder.warnings), builder.has_half_weights)
    ends = (*result.inputs, *result.outputs)
    interface = [(tensors[value.name].order, value.type and value.type.dtype) for value in ends]
    return Draft(imported, result, fixed_axes, interface, builder.must_resize)


def _run_passes(
    builder: GraphBuilder,
    inputs: Sequence[Tensor],
    fixed_axes: Iterable[FixedAxis],
    free: Collection[FixedAxis],
    fusions: Fusion,
) -> None:
    """Every source goes through these, in this order. Those that suit a phone come last."""
    graph = builder.main
    flow.drop_unused(graph)
    settle_widths(graph, builder.long, inputs)
    for part in graph.parts:
        drop_idle_roundings(part)
        fuse_converted(part, fusions)
    fixed_sizes.settle(graph, fixed_axes, free)
    steps.settle(graph)
    for part in graph.parts:
        store_quantized(part)
    share_quantized(graph)


def _layout(role: str, name: str) -> Format:
    if str(name).strip().upper() not in ("NHWC", "NCHW"):
        raise InputError(f"the {role} format must be NHWC or NCHW, not {name!r}")
    return Format[name.strip().upper()]


def _add_input(
    builder: GraphBuilder, source: Source, info: SourceInput, request: _Request
) -> Tensor:
    try:
        shape = _input_shape(info.shape, request.shapes.get(info.name))
    except Error as error:
        raise error.at(f"input {quoted(info.name)}") from None
    dtype, label, order = info.converted_dtype, Format.NHWC, tuple(range(len(shape)))
    if len(shape) == 4:
        found, wanted = source.image_layout(info.name, dtype, shape), request.input_layout
        if wanted is None:
            label, is_moved = source.layout if found is None else Format.NHWC, found == Format.NCHW
        else:
            label, is_moved = wanted, wanted != source.layout
        if is_moved:
            order = _MOVE_TO[label]
        if is_moved and found == label:
            builder.warn(
                f"input {quoted(info.name)} seems to be {label.name} in the source already; "
                f"to leave its axes as they are, give the input format {source.layout.name}"
            )
    x = builder.input(dtype, tuple(shape[axis] for axis in order), info.name)
    x.value.format = label
    return x.viewed(order).declared_int32(info.dtype == dtypes.INT32)


def _sizes(name: str, given: Iterable[int]) -> Shape:
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise InputError(f"input {quoted(name)}: {given!r} is not a shape") from None


def _input_shape(declared: Shape | None, given: Shape | None) -> Shape:
    """Sizes of one name get symbols of their own, because models reuse names carelessly."""
    shape = declared if given is None else given
    if shape is None:
        raise ModelError("the source does not give its rank; give its shape, with -1 for any size")
    if min(shape, default=0) < -1 or (declared is not None and not _may_replace(declared, shape)):
        raise InputError(
            f"the shape {dims(shape)} does not fit the source's {dims(declared or ())}"
        )
    return tuple(map(symbols.as_dimension, shape))


def _may_replace(declared: Shape, given: Shape) -> bool:
    """Any size may change. An image in the other layout is a mistake, since it would never run."""
    if len(given) != len(declared):
        return False
    keeps = all(old == new or -1 in (old, new) for old, new in zip(declared, given, strict=True))
    if keeps or len(given) != 4:
        return True
    moved = (tuple(declared[axis] for axis in order) for order in (TO_NHWC, TO_NCHW))
    return given[1:] == declared[1:] or all(shape[1:] != given[1:] for shape in moved)


def _held(x: Tensor) -> Held:
    return Held(x.value, None if x.is_plain else x.order)


def _add_output(name: str, x: Tensor | None, source: Source, layout: Format) -> Held:
    if x is None:
        raise ModelError(f"output {quoted(name)}: nothing before it gives the tensor")
    graph, x.builder.label = x.builder.graph, name
    is_image = x.has_rank and x.rank == 4
    order = _MOVE_TO[layout] if is_image and layout != source.layout else None
    try:
        value = _own_value(x if order is None else x.transpose(order))
    except Error as error:
        raise error.at(f"output {quoted(name)}") from None
    value.name = name
    value.format = layout if is_image else Format.NHWC
    graph.outputs.append(value)
    return Held(value, order)


def _own_value(x: Tensor) -> Value:
    """One that holds `x` in its own order, and is no other input or output."""
    graph, grid = x.builder.graph, x.value.quantization

    def is_taken(value: Value) -> bool:
        return graph.producer(value) is None or value in graph.outputs

    if grid is not None and (is_taken(x.value) or not x.is_plain):
        return quantized(dequantized(x, grid).plain(), grid, x.dtype).value
    value = x.plain().value
    return copy_of(graph, value) if is_taken(value) else value
