"""From an ONNX model to a graph of standard primitives."""

from __future__ import annotations

import functools
import operator
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import onnx

from ohai.converter import fixed_sizes
from ohai.converter.algebra import flow, symbols
from ohai.converter.algebra.tensor import TO_NHWC, Tensor
from ohai.converter.fixed_sizes import Draft, FixedAxis
from ohai.converter.for_phone.layout_labels import settle_labels
from ohai.converter.for_phone.scales import spell_out_scales
from ohai.converter.for_phone.tail_calls import copy_of, make_tail_calls
from ohai.converter.for_phone.transposes import shield_transposes
from ohai.converter.fusion import fuse
from ohai.converter.onnx import functions, source
from ohai.converter.onnx.images import ImageFinder
from ohai.converter.onnx.translation import Scope, Translation
from ohai.converter.refusals import Unconvertible
from ohai.converter.widths import settle_widths
from ohai.errors import Error, InputError, ModelError, UnsupportedError
from ohai.graph import Array, Format, Graph, Node, Shape, Value
from ohai.ops.shapes import inverse
from ohai.support.text import dims, quoted

InputShapes = Mapping[str, Iterable[int]]


class Held(NamedTuple):
    """The value that holds an ONNX tensor. `order` is None if it keeps the order of its axes."""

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
    # By ONNX name: the inputs, the outputs, and the results that fusion has left in the main graph.
    tensors: dict[str, Held]
    warnings: list[str]


def import_onnx(
    model: source.Source,
    input_format: str | None = None,
    output_format: str = "NCHW",
    input_shapes: InputShapes | None = None,
    progress: Callable[[int, int], None] | None = None,
    *,
    avoid_loops: bool = False,
) -> Imported:
    """The formats apply to tensors of four axes. `input_shapes` are in the source's order.

    Without an `input_format`, channels-first images become NHWC, and the rest keep their shapes.
    `avoid_loops` writes a short recurrent layer out step by step, at the price of a fixed length.
    """
    input_layout = None if input_format is None else _layout("input", input_format)
    layouts = input_layout, _layout("output", output_format)
    shapes = {name: _sizes(name, given) for name, given in (input_shapes or {}).items()}
    draft = functools.partial(_draft, *source.load(model), layouts, shapes, avoid_loops)
    return fixed_sizes.most_resizable(lambda free: draft(None if free else progress, free))


def _draft(
    proto: onnx.ModelProto,
    folder: str | None,
    layouts: tuple[Format | None, Format],
    shapes: InputShapes,
    avoid_loops: bool,
    progress: Callable[[int, int], None] | None,
    free: Collection[FixedAxis],
) -> Draft[Imported]:
    shared = Translation(proto, folder)
    builder, graph = shared.builder, proto.graph
    builder.avoids_loops = avoid_loops
    try:
        scope = Scope(shared, _opsets(proto), ChainMap())
        _declare_inputs(scope, proto, layouts[0], shapes)
        read = {output.name for output in graph.output}.union(
            *map(functions.names_read, graph.node)
        )
        fixed_axes = [
            axis
            for value in builder.graph.inputs
            if value.name in read
            for axis in fixed_sizes.axes_of(scope.tensor(value.name))
        ]
        for axis in free:
            scope.tensors[axis.input] = fixed_sizes.freed(scope.tensor(axis.input), axis)
        declared = {value.name: scope.tensor(value.name) for value in builder.graph.inputs}
        names = [output.name for output in graph.output]
        scope.run(graph.node, names, [*graph.initializer, *graph.sparse_initializer], progress)
        if shared.refusals:
            raise Unconvertible(shared.refusals)
        tensors = {name: _held(x) for name, x in scope.tensors.items() if x is not None}
        for name in names:
            tensors[name] = _add_output(scope, name, layouts[1])
    finally:
        result = builder.finish()
    result.name = graph.name
    flow.drop_unused(result)
    settle_widths(result, builder.long, list(declared.values()))
    for part in (result, *result.subgraphs):
        fuse(part)
        if builder.must_resize:
            spell_out_scales(part)
    fixed_sizes.settle(result, fixed_axes, free)
    make_tail_calls(result)
    for part in (result, *result.subgraphs):
        settle_labels(part, is_entry=part is result)
        shield_transposes(part)
    inputs = {v.name: _held(declared[v.name])._replace(value=v) for v in result.inputs}
    tensors |= inputs | {v.name: tensors[v.name]._replace(value=v) for v in result.outputs}
    _make_names_unique(result)
    present = set(result.values())
    tensors = {name: held for name, held in tensors.items() if held.value in present}
    imported = Imported(result, inputs, tensors, list(builder.warnings))
    ends = (*result.inputs, *result.outputs)
    interface = [(tensors[value.name].order, value.type and value.type.dtype) for value in ends]
    return Draft(imported, result, fixed_axes, interface, builder.must_resize)


def _layout(role: str, name: str) -> Format:
    if str(name).strip().upper() not in ("NHWC", "NCHW"):
        raise InputError(f"the {role} format must be NHWC or NCHW, not {name!r}")
    return Format[name.strip().upper()]


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    opsets = {"": 1} | functions.opsets_of(model.opset_import)
    if opsets[""] > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(
            f"the model uses opset {opsets['']}, and the onnx package knows {newest}; upgrade it"
        )
    return opsets


def _declare_inputs(
    scope: Scope, model: onnx.ModelProto, layout: Format | None, shapes: InputShapes
) -> None:
    graph, images = model.graph, ImageFinder(model)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [info for info in graph.input if info.name not in weights]
    if unknown := set(shapes) - {info.name for info in inputs}:
        listed = ", ".join(quoted(info.name) for info in inputs)
        raise InputError(f"there is no input {quoted(min(unknown))}; the model takes {listed}")
    for info in inputs:
        try:
            if not info.type.HasField("tensor_type"):
                raise UnsupportedError(
                    "only tensors are supported, not sequences, maps or optionals"
                )
            dtype = scope.element_type(info.type.tensor_type.elem_type)
            shape = _input_shape(info.type.tensor_type, shapes.get(info.name))
        except Error as error:
            raise error.at(f"input {quoted(info.name)}") from None
        found = images.layout(info.name, dtype, shape) if len(shape) == 4 else None
        is_moved = found == Format.NCHW if layout is None else layout == Format.NHWC
        order = _order(len(shape), Format.NHWC if is_moved else Format.NCHW)
        if order == TO_NHWC and found == Format.NHWC:
            scope.builder.warn(
                f"input {quoted(info.name)} seems to be NHWC in the source already; "
                "to leave its axes as they are, give the input format NCHW"
            )
        x = scope.builder.input(dtype, tuple(shape[axis] for axis in order), info.name)
        is_channels_last = is_moved or (layout is None and found == Format.NHWC)
        x.value.format = Format.NHWC if is_channels_last or len(shape) != 4 else Format.NCHW
        is_int32 = info.type.tensor_type.elem_type == onnx.TensorProto.INT32
        scope.tensors[info.name] = x.viewed(order).declared_int32(is_int32)


def _order(rank: int, layout: Format) -> Shape:
    return TO_NHWC if rank == 4 and layout == Format.NHWC else tuple(range(rank))


def _sizes(name: str, given: Iterable[int]) -> Shape:
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise InputError(f"input {quoted(name)}: {given!r} is not a shape") from None


def _input_shape(declared: onnx.TypeProto.Tensor, given: Iterable[int] | None) -> Shape:
    """Sizes of one name get symbols of their own, because models reuse names carelessly."""
    shape = [max(d.dim_value, -1) if d.HasField("dim_value") else -1 for d in declared.shape.dim]
    if given is not None:
        wanted = list(given)
        fits = len(wanted) == len(shape) and all(
            old == new or -1 in (old, new) for old, new in zip(shape, wanted, strict=True)
        )
        if min(wanted, default=0) < -1 or (declared.HasField("shape") and not fits):
            raise InputError(f"the shape {dims(wanted)} does not fit the source's {dims(shape)}")
        shape = wanted
    elif not declared.HasField("shape"):
        raise ModelError("the source does not give its rank; give its shape, with -1 for any size")
    return tuple(map(symbols.as_dimension, shape))


def _held(x: Tensor) -> Held:
    return Held(x.value, None if x.is_plain else x.order)


def _add_output(scope: Scope, name: str, layout: Format) -> Held:
    builder, graph = scope.builder, scope.builder.graph
    builder.label = name
    try:
        x = scope.tensor(name)
        order = _order(x.rank, layout) if x.has_rank else ()
        x = x.transpose(order).plain() if order else x
        value = x.value
    except Error as error:
        raise error.at(f"output {quoted(name)}") from None
    if graph.producer(value) is None or value in graph.outputs:
        value = copy_of(graph, value)
    value.name = name
    value.format = layout if len(order) == 4 else Format.NHWC
    graph.outputs.append(value)
    return Held(value, order if order == TO_NHWC else None)


def _make_names_unique(graph: Graph) -> None:
    """The inputs and outputs keep their names, and after them the results."""
    parts = [graph, *graph.subgraphs]
    fixed = {*graph.inputs, *graph.outputs}
    values = dict.fromkeys(v for part in parts for v in part.values() if v not in fixed)
    _number_repeats(sorted(values, key=lambda v: v.data is not None), {v.name for v in fixed})
    _number_repeats([node for part in parts for node in part.nodes], set())


def _number_repeats(items: Iterable[Node | Value], taken: set[str]) -> None:
    counts: dict[str, int] = {}
    for item in items:
        stem = item.name
        while item.name in taken:
            counts[stem] = counts.get(stem, 0) + 1
            item.name = f"{stem}:{counts[stem]}"
        taken.add(item.name)
