"""An ONNX source as the reference for the model that was converted from it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import onnx

from ohai.analysis.references import Expected, in_their_order, positions
from ohai.analysis.tracing import Counter
from ohai.converter.importer import Held, import_onnx
from ohai.converter.onnx import source
from ohai.converter.onnx.source_runs import source_runner
from ohai.errors import Error, FileError
from ohai.graph import Array, Format, Graph, Node, Value
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.support.files import Path
from ohai.support.text import printable

# A converter may fuse a layer with this many nodes after it, and keep the name of any of them.
_LONGEST_FUSION = 4
_MOST_PREFIXES = 2
# What each input format makes of every input of four axes: whether it is moved, and its label.
_UNIFORM_INPUTS = {
    frozenset({(True, Format.NHWC)}): "NHWC",
    frozenset({(False, Format.NCHW)}): "NCHW",
}


class OnnxReference:
    """ohai's converter says which ONNX tensor each value holds, and in which order of axes.

    In a file from another converter, a value may hold the result of the ONNX node of its name, or
    of one fused into it, in either layout.
    """

    def __init__(
        self, path: Path, graph: Graph, inputs: Sequence[Array], progress: Counter
    ) -> None:
        proto, folder = source.load(path)
        weights = {tensor.name for tensor in proto.graph.initializer}
        declared = [info for info in proto.graph.input if info.name not in weights]
        names = [info.name for info in declared]
        ours = dict(zip(positions(graph.inputs, names, "inputs"), graph.inputs, strict=True))
        feeds, shapes, layouts = {}, {}, set()
        for index, array in enumerate(in_their_order(graph.inputs, names, inputs)):
            info, value = declared[index], ours[index]
            is_moved = _is_transposed(array, value, info)
            if array.ndim == 4:
                layouts.add((is_moved, value.format))
            order = TO_NCHW if is_moved else tuple(range(array.ndim))
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            feeds[info.name] = array.transpose(order).astype(dtype, order="C")
            if value.type and value.type.rank == array.ndim:
                shapes[info.name] = [value.type.shape[axis] for axis in order]

        outputs = [info.name for info in proto.graph.output]
        self._outputs = [outputs[at] for at in positions(graph.outputs, outputs, "outputs")]
        input_format = _UNIFORM_INPUTS.get(frozenset(layouts))
        self._held = _conversion_map(path, graph, input_format, shapes, progress)
        self._results: dict[str, list[str]] = {}
        self._users: dict[str, list[onnx.NodeProto]] = {}
        for node in proto.graph.node:
            self._results[node.name] = list(node.output)
            for name in dict.fromkeys(node.input):
                self._users.setdefault(name, []).append(node)
        self._arrays = _run(proto, folder, feeds)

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
            if len(users) != 1 or not users[0].output:
                return
            name = users[0].output[0]

    def _layouts(self, name: str) -> list[Array]:
        array = self._arrays.get(name)
        if array is None:
            return []
        return [array, array.transpose(TO_NHWC)] if array.ndim == 4 else [array]


def _is_transposed(array: Array, value: Value, info: onnx.ValueInfoProto) -> bool:
    """Whether an input is NHWC here and NCHW in the source. Sizes say more than a label does."""
    sizes = [dimension.dim_value for dimension in info.type.tensor_type.shape.dim]
    if array.ndim != 4 or len(sizes) != 4:
        return array.ndim == 4 and value.format == Format.NHWC
    as_is, moved = (
        all(size <= 0 or size == ours for size, ours in zip(sizes[1:], shape[1:], strict=True))
        for shape in (array.shape, array.transpose(TO_NCHW).shape)
    )
    return value.format == Format.NHWC if as_is == moved else moved


def _conversion_map(
    path: Path,
    graph: Graph,
    input_format: str | None,
    shapes: dict[str, list[int]],
    progress: Counter,
) -> dict[str, tuple[str, Held]] | None:
    """By value name, the ONNX tensor that it holds; None unless ohai converted `graph`."""
    images = (value for value in graph.outputs if value.type and value.type.rank == 4)
    output_format = "NHWC" if any(value.format == Format.NHWC for value in images) else "NCHW"
    present = {value.name for value in graph.values()}
    with contextlib.suppress(Error):
        imported = import_onnx(path, input_format, output_format, shapes, progress)
        if all(value.name in present for node in imported.graph.nodes for value in node.outputs):
            # Where several tensors are views of one value, the one of its name goes last and wins.
            pairs = sorted(imported.tensors.items(), key=lambda pair: pair[0] == pair[1].value.name)
            return {held.value.name: (name, held) for name, held in pairs}
    return None


def _run(proto: onnx.ModelProto, folder: str | None, feeds: dict[str, Array]) -> dict[str, Array]:
    """Every tensor of the main graph."""
    try:
        onnx.load_external_data_for_model(proto, folder or "")
    except Exception as error:  # Its errors have no common base.
        raise FileError(
            f"cannot read the source's external data: {printable(str(error))}"
        ) from None
    listed = {info.name for info in proto.graph.output}
    for node in proto.graph.node:
        if "Sequence" not in node.op_type and "Optional" not in node.op_type:
            extra = [name for name in node.output if name and name not in listed]
            proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra)
    names = [info.name for info in proto.graph.output]
    return dict(zip(names, source_runner(proto)(feeds), strict=True))
