"""Writes a graph as a `.ms` file that MindSpore Lite also runs."""

from __future__ import annotations

import numpy as np

from ohai.errors import Error, LimitError, UnsupportedError
from ohai.format import control_flow, objects
from ohai.format.encoder import Piece, encode_root
from ohai.format.encryption import Key, KeyLike
from ohai.format.parameters import Release, release_of, stored_axis, to_columns
from ohai.format.primitives import operator_record
from ohai.format.schema import RESULT_NODE, VALUE_NODE, Compression, Framework, Record
from ohai.format.weights import external, packing
from ohai.graph import Array, Graph, Node, QuantType, TensorType, Value, dtypes
from ohai.ops.lists import TensorList
from ohai.support.files import Path, write_atomically
from ohai.support.text import dims, quoted

# From 1.8 on, every release finds the channels of quantised weights on the same axes.
VERSION = "MindSpore Lite 2.0.0"
# A flatbuffer's offsets are signed 32-bit numbers.
_SIZE_LIMIT = 2 << 30
_ENTRY_NAME = "subgraph_0_main_graph"


def write_model(
    graph: Graph,
    *,
    version: str = VERSION,
    framework: int = Framework.MINDIR,
    entry_name: str = _ENTRY_NAME,
) -> bytes:
    """The file's content. Variables are written as constants, with their present data."""
    return _joined(encode_root(_meta_graph(graph, version, framework, entry_name)))


def save_model(
    graph: Graph,
    path: Path,
    *,
    version: str = VERSION,
    framework: int = Framework.MINDIR,
    external_from: int = _SIZE_LIMIT,
    mode: int = 0o666,
    key: KeyLike | None = None,
) -> None:
    """Write to `path`; a failure or a kill leaves the old model or the new one, whole.

    The weights of a model of `external_from` bytes or more go to a `.msw` file beside it.
    `mode` is for files that do not exist yet. `key` encrypts the model, which must fit one file.
    """
    root = _meta_graph(graph, version, framework, _ENTRY_NAME)
    pieces = encode_root(root)
    if sum(map(len, pieces)) < external_from:
        content = _joined(pieces)
        write_atomically(path, content if key is None else Key(key).encrypt(content), mode)
    elif key is not None:
        raise LimitError("the model needs a second file for its weights, which cannot be encrypted")
    else:
        weights = external.move_data_out(root["allTensors"], path)
        external.save_pair(path, _joined(encode_root(root)), weights, mode)


def _joined(pieces: list[Piece]) -> bytes:
    if (size := sum(map(len, pieces))) >= _SIZE_LIMIT:
        raise LimitError(
            f"the model takes {size} bytes and a .ms file must be under 2 GiB; "
            "save it to a path, so that its weights can go to a second file"
        )
    return b"".join(pieces)


def _meta_graph(graph: Graph, version: str, framework: int, entry_name: str) -> Record:
    entry, last, moved = control_flow.send_outputs_away(graph)
    tables = _Tables(release_of(version))
    subgraphs = [tables.add_graph(entry, entry_name)]
    subgraphs += [tables.add_graph(each, each.name) for each in graph.subgraphs]
    outputs = []
    for value in graph.outputs:
        if last is not None and value in moved:
            outputs.append(tables.index(last, moved[value]))
            tables.tensors[outputs[-1]]["name"] = value.name
        else:
            outputs.append(tables.index(entry, value))
    return {
        "name": graph.name,
        "version": version or None,
        "fmkType": framework,
        "inputIndex": subgraphs[0]["inputIndices"],
        "outputIndex": outputs,
        "nodes": tables.nodes,
        "allTensors": tables.tensors,
        "subGraph": subgraphs,
    }


class _Tables:
    """The lists of nodes and tensors that all subgraphs share."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._indices: dict[tuple[Graph | None, Value], int] = {}
        self._list_hints: dict[Value, TensorList] = {}
        self.nodes: list[Record] = []
        self.tensors: list[Record] = []

    def add_graph(self, graph: Graph, name: str) -> Record:
        self._list_hints = objects.list_hints(graph)
        tensors = [self.index(graph, value) for value in graph.values()]
        first = len(self.nodes)
        for node in graph.nodes:
            try:
                self.nodes.append(self._node(graph, node))
            except Error as error:
                raise error.at(str(node)) from None
        return {
            "name": name,
            "inputIndices": [self.index(graph, value) for value in graph.inputs],
            "outputIndices": [self.index(graph, value) for value in graph.outputs],
            "nodeIndices": range(first, len(self.nodes)),
            "tensorIndices": tensors,
        }

    def index(self, graph: Graph, value: Value) -> int:
        """Subgraphs share constants and nothing else."""
        key = (graph if value.data is None else None, value)
        if key not in self._indices:
            try:
                self.tensors.append(_tensor(value, self._list_hints.get(value)))
            except Error as error:
                raise error.at(f"tensor {quoted(value.name)}") from None
            self._indices[key] = len(self.tensors) - 1
        return self._indices[key]

    def _node(self, graph: Graph, node: Node) -> Record:
        primitive = operator_record(node.op)
        for position, value in enumerate(node.inputs):
            # A reader that is marked as quantised decides for those that are not.
            others = graph.users(value) if value.quantization and not node.quant_type else ()
            if not any(other.quant_type for other in others):
                self._check_channels(node, position)
        return {
            "name": node.name,
            "primitive": primitive,
            "inputIndex": [self.index(graph, value) for value in node.inputs],
            "outputIndex": [self.index(graph, value) for value in node.outputs],
            "quantType": node.quant_type,
        }

    def _check_channels(self, node: Node, position: int) -> None:
        """A file has no field for the channel axis, so it must be the one that readers assume."""
        value = node.inputs[position]
        if value.data is None or value.quantization is None or not value.quantization.per_channel:
            return
        shape, quantization = value.data.shape, value.quantization
        axis = stored_axis(node, position, shape, self._release)
        if axis != quantization.axis % len(shape) or quantization.scale.size != shape[axis]:
            raise UnsupportedError(
                f"{quoted(value.name)} has {quantization.scale.size} scales along axis "
                f"{quantization.axis}, but a file can hold them only along axis {axis} of "
                f"{dims(shape)}"
            )
        if quantization.offset is not None and node.quant_type > QuantType.WEIGHT:
            raise UnsupportedError(f"a file cannot hold the offsets of {quoted(value.name)} here")


def _tensor(value: Value, list_hint: TensorList | None) -> Record:
    quantization = value.quantization
    likely = dtypes.LIST if list_hint else dtypes.INT8 if quantization else dtypes.FLOAT32
    declared = value.type or TensorType(likely, ())
    if max(declared.shape, default=0) >= 1 << 31:
        raise LimitError(f"a file cannot hold the shape {dims(declared.shape)}")
    record: Record = {
        "name": value.name,
        "nodeType": RESULT_NODE if value.data is None else VALUE_NODE,
        "dataType": dtypes.to_id(declared.dtype),
        "dims": declared.shape,
        "format": value.format,
    }
    data = value.data
    if declared.dtype == dtypes.LIST:
        tensors = (list_hint or TensorList()) if data is None else data.item()
        data = objects.list_words(tensors)
        if value.data is not None:
            record["dims"] = (tensors.length or data.size,)  # As upstream's converter has it.
    if quantization is not None:
        if quantization.per_channel and data is None:
            raise UnsupportedError("a file can hold scales per channel only for a constant")
        if quantization.offset is not None and not quantization.per_channel:
            raise UnsupportedError("a file can hold an offset only with scales per channel")
        record["quantParams"] = to_columns(quantization)
        if data is not None and packing.is_bit_packed(data.dtype, quantization.bits):
            data = packing.pack_bits(data, quantization.bits)
            record["weightQuantCompressType"] = Compression.BITPACKING
    if data is not None and data.size:
        record["data"] = _bytes_of(data)
    return record


def _bytes_of(data: Array) -> memoryview:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8).data
