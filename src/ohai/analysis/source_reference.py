"""A source as the reference for the model that was converted from it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ohai.analysis.references import Expected, in_their_order, positions
from ohai.analysis.tracing import Counter
from ohai.converter.importer import Held, import_source
from ohai.converter.source import Source, SourceStep
from ohai.errors import Error
from ohai.graph import Array, Format, Graph, Node, Shape, Value
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.ops.shapes import inverse

# A converter may fuse a layer with this many nodes after it, and keep the name of any of them.
_LONGEST_FUSION = 4
_MOST_PREFIXES = 2
# What takes a tensor of four axes from a source's layout to the other one.
_TO_OTHER = {Format.NCHW: TO_NHWC, Format.NHWC: TO_NCHW}


class SourceReference:
    """ohai's converter says which source tensor each value holds, and in which order of axes.

    In a file from another converter, a value may hold the result of the source's node of its
    name, or of one fused into it, in either layout.
    """

    def __init__(
        self, source: Source, graph: Graph, inputs: Sequence[Array], progress: Counter
    ) -> None:
        self._to_other = _TO_OTHER[source.layout]
        names = [info.name for info in source.inputs]
        ours = dict(zip(positions(graph.inputs, names, "inputs"), graph.inputs, strict=True))
        feeds, shapes, formats = {}, {}, set()
        for index, array in enumerate(in_their_order(graph.inputs, names, inputs)):
            info, value = source.inputs[index], ours[index]
            is_moved = _is_transposed(array, value, info.shape, source.layout)
            if array.ndim == 4:
                # An input format moves exactly those inputs that it labels unlike the source.
                formats.add(value.format if is_moved == (value.format != source.layout) else None)
            order = inverse(self._to_other) if is_moved else tuple(range(array.ndim))
            feeds[info.name] = array.transpose(order)
            if value.type and value.type.rank == array.ndim:
                shapes[info.name] = [value.type.shape[axis] for axis in order]

        outputs = source.outputs
        self._outputs = [outputs[at] for at in positions(graph.outputs, outputs, "outputs")]
        input_format = formats.pop() if len(formats) == 1 else None
        self._held = _conversion_map(source, graph, input_format, shapes, progress)
        self._results: dict[str, Sequence[str]] = {}
        self._users: dict[str, list[SourceStep]] = {}
        for step in source.steps():
            self._results[step.name] = step.outputs
            for name in dict.fromkeys(step.inputs):
                self._users.setdefault(name, []).append(step)
        self._arrays = source.trace(feeds)

    def tensor(self, node: Node, value: Value) -> Expected:
        if self._held is not None:
            name, held = self._held.get(value.name, ("", None))
            array = self._arrays.get(name)
            return Expected(
                [] if held is None or array is None else [held.from_source(array)], True
            )
        # A fused pattern is named after one of its nodes, behind a prefix: layer_norm_Add_9.
        stems = (node.name.split("_", cut)[-1] for cut in range(_MOST_PREFIXES + 1))
        names = [value.name, *next(filter(None, map(self._results.get, stems)), ())]
        fused = (later for name in names for later in self._chain(name))
        return Expected([array for name in fused for array in self._layouts(name)])

    def output(self, position: int, value: Value) -> list[Array]:
        held = (self._held or {}).get(value.name)
        if held is not None and held[0] == self._outputs[position]:
            return [held[1].from_source(self._arrays[held[0]])]
        return self._layouts(self._outputs[position])

    def _chain(self, name: str) -> Iterator[str]:
        for _ in range(_LONGEST_FUSION + 1):
            yield name
            users = self._users.get(name, ())
            if len(users) != 1 or not users[0].outputs:
                return
            name = users[0].outputs[0]

    def _layouts(self, name: str) -> list[Array]:
        array = self._arrays.get(name)
        if array is None:
            return []
        return [array, array.transpose(self._to_other)] if array.ndim == 4 else [array]


def _is_transposed(array: Array, value: Value, sizes: Shape | None, layout: Format) -> bool:
    """Whether an input is not in the source's `layout`. The `sizes` there say more than a label."""
    is_labelled_so = value.format != layout and value.format in _TO_OTHER
    if array.ndim != 4 or sizes is None or len(sizes) != 4:
        return array.ndim == 4 and is_labelled_so
    as_is, moved = (
        all(size <= 0 or size == ours for size, ours in zip(sizes[1:], shape[1:], strict=True))
        for shape in (array.shape, array.transpose(inverse(_TO_OTHER[layout])).shape)
    )
    return is_labelled_so if as_is == moved else moved


def _conversion_map(
    source: Source,
    graph: Graph,
    input_format: Format | None,
    shapes: dict[str, list[int]],
    progress: Counter,
) -> dict[str, tuple[str, Held]] | None:
    """By value name, the source's tensor that it holds; None unless ohai converted `graph`."""
    images = (value for value in graph.outputs if value.type and value.type.rank == 4)
    output_format = "NHWC" if any(value.format == Format.NHWC for value in images) else "NCHW"
    present = {value.name for value in graph.values()}
    with contextlib.suppress(Error):
        layout = None if input_format is None else input_format.name
        imported = import_source(source, layout, output_format, shapes, progress)
        if all(value.name in present for node in imported.graph.nodes for value in node.outputs):
            # Where several tensors are views of one value, the one of its name goes last and wins.
            pairs = sorted(imported.tensors.items(), key=lambda pair: pair[0] == pair[1].value.name)
            return {held.value.name: (name, held) for name, held in pairs}
    return None
