"""Reads a `.ms` file into a graph, verifying as it goes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from ohai import limits
from ohai.errors import Error, InputError, ModelError
from ohai.format import control_flow, identify, quantized
from ohai.format.decoder import decode_root
from ohai.format.encryption import Key, KeyLike
from ohai.format.parameters import Release, release_of
from ohai.format.primitives import read_operator
from ohai.format.schema import Record
from ohai.format.tensors import Tensors, check_size
from ohai.format.weights.budget import Budget
from ohai.format.weights.external import WeightsReader
from ohai.graph import Graph, Node, Value, dtypes
from ohai.support.files import Content, Path, is_same_content, read_content
from ohai.support.text import quoted

_T = TypeVar("_T")

Source = Path | bytes | bytearray | memoryview | Graph


class ModelFile(NamedTuple):
    graph: Graph
    version: str
    framework: int
    weight_files: frozenset[str]

    @property
    def has_external_data(self) -> bool:
        return bool(self.weight_files)


def read_graph(source: Source, weights_dir: Path | None = None) -> Graph:
    if isinstance(source, Graph):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return read_model(bytes(source), weights_dir).graph
    return read_file(source, weights_dir)[1].graph


def decrypted(source: Source, key: KeyLike | None) -> Source:
    """The plain model's bytes, in memory. Without a key, the source as it is."""
    if key is None:
        return source
    secret = Key(key)
    if isinstance(source, Graph):
        raise InputError("a key is for an encrypted file or its bytes, and this is a Graph")
    if isinstance(source, bytes | bytearray | memoryview):
        return secret.decrypt(bytes(source))
    return from_file(source, None, lambda content, _: secret.decrypt(content))


def read_file(
    path: Path, weights_dir: Path | None = None, key: KeyLike | None = None
) -> tuple[Content, ModelFile]:
    secret = None if key is None else Key(key)

    def load(content: Content, folder: Path) -> tuple[Content, ModelFile]:
        plain = secret.decrypt(content) if secret else content
        return plain, read_model(plain, folder)

    return from_file(path, weights_dir, load)


def from_file(path: Path, weights_dir: Path | None, load: Callable[[Content, Path], _T]) -> _T:
    """`load(content, weights_dir)`. It is done again if a save takes the weights away meanwhile."""
    content = read_content(path)
    while True:
        try:
            return load(content, weights_dir or os.path.dirname(os.path.abspath(path)))
        except Error as error:
            older, content = content, read_content(path)
            if is_same_content(older, content):
                raise error.at(quoted(os.fspath(path))) from None


def read_model(content: Content, weights_dir: Path | None = None) -> ModelFile:
    """Constants are read-only and unpacked, but not dequantised; raw ones are views of `content`.

    `weights_dir` is the only folder in which external weights may lie.
    """
    with contextlib.closing(WeightsReader(weights_dir)) as weights:
        return _read(content, weights)


def _read(content: Content, weights: WeightsReader) -> ModelFile:
    identify.require_model(content)
    root = decode_root(content)
    identify.require_unprotected(root)
    limits.node_count.check(len(root["nodes"]), "the model's node count")
    limits.node_count.check(len(root["subGraph"]), "the model's subgraph count")

    release = release_of(root["version"])
    budget = Budget(len(content))
    tensors = Tensors(root["allTensors"], budget, weights)
    inputs, outputs = _interface(root, tensors)
    nodes = [_node(record, tensors, release) for record in root["nodes"]]
    if tensors.parameters:
        quantized.attach_parameters(nodes, tensors.parameters, release, budget)

    entry, *others = _members(root["subGraph"], nodes)
    graph = _graph(root["name"], inputs, outputs, entry)
    for record, members in zip(root["subGraph"][1:], others, strict=True):
        graph.subgraphs.append(_subgraph(record, members, tensors))
    control_flow.check_closures(graph)
    control_flow.bring_outputs_home(graph)
    _check_sources(graph)
    return ModelFile(graph, root["version"], root["fmkType"], frozenset(weights.paths))


def _interface(root: Record, tensors: Tensors) -> tuple[list[Value], list[Value]]:
    inputs, outputs = tensors.read(root["inputIndex"]), tensors.read(root["outputIndex"])
    if not outputs:
        raise ModelError("the model has no outputs")
    for index, value in zip(root["outputIndex"], outputs, strict=True):
        value.name = value.name or str(index)
    for value in inputs:
        if value.type is None or value.type.dtype == dtypes.LIST:
            raise ModelError(f"input {quoted(value.name)} holds neither numbers nor strings")
        try:
            check_size(value.type)
        except Error as error:
            raise error.at(f"input {quoted(value.name)}") from None
    return inputs, outputs


def _node(record: Record, tensors: Tensors, release: Release) -> Node:
    try:
        op = read_operator(record["primitive"], release)
        inputs, outputs = tensors.read(record["inputIndex"]), tensors.read(record["outputIndex"])
        kind = quantized.quant_type(record["quantType"], inputs, tensors.parameters, release)
        return Node(op, inputs, outputs, record["name"], kind)
    except Error as error:
        raise error.at(f"node {quoted(record['name'])}") from None


def _members(subgraphs: list[Record], nodes: list[Node]) -> list[list[Node]]:
    """The nodes of each subgraph."""
    seen = set()
    for subgraph in subgraphs:
        for index in subgraph["nodeIndices"]:
            if index >= len(nodes):
                raise ModelError(f"there is no node {index}; the model has {len(nodes)}")
            if index in seen:
                raise ModelError(f"{nodes[index]} is listed twice in the model's subgraphs")
            seen.add(index)
    return [[nodes[index] for index in each["nodeIndices"]] for each in subgraphs] or [nodes]


def _subgraph(record: Record, nodes: list[Node], tensors: Tensors) -> Graph:
    try:
        inputs = tensors.read(record["inputIndices"])
        return _graph(record["name"], inputs, tensors.read(record["outputIndices"]), nodes)
    except Error as error:
        raise error.at(f"subgraph {quoted(record['name'])}") from None


def _graph(name: str, inputs: list[Value], outputs: list[Value], nodes: list[Node]) -> Graph:
    """A graph in which no value has two sources."""
    sources: dict[Value, Node | str] = {}

    def claim(values: Iterable[Value], source: Node | str) -> None:
        for value in values:
            if value in sources or value.data is not None:
                rival = sources.get(value, "the data that it holds")
                raise ModelError(
                    f"tensor {quoted(value.name)} comes both from {rival} and from {source}"
                )
            sources[value] = source

    claim(inputs, "the list of inputs")
    for node in nodes:
        claim(node.outputs, node)
    return Graph(inputs, outputs, nodes, name)


def _check_sources(model: Graph) -> None:
    """Every value has a source in each graph that reads it, and no node depends on itself."""
    computed = {
        graph: {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
        for graph in model.parts
    }
    anywhere = set().union(*computed.values())
    for graph, available in computed.items():
        for value in graph.values():
            if value.data is not None or value in available:
                continue
            if value not in anywhere and _fill_if_empty(value):
                continue
            place = "" if graph is model else f"subgraph {quoted(graph.name)}: "
            reader = next(iter(graph.users(value)), "the list of outputs")
            raise ModelError(
                f"{place}{reader} needs tensor {quoted(value.name)}, which has no data, "
                "is not an input, and is produced by no node"
            )


def _fill_if_empty(value: Value) -> bool:
    """A constant with no elements has no bytes to tell it by."""
    if value.type is None or min(value.type.shape, default=1) != 0:
        return False
    if value.type.dtype == dtypes.LIST:  # Even an empty list has bytes.
        return False
    check_size(value.type)
    value.data = np.empty(value.type.shape, value.type.dtype)
    value.data.flags.writeable = False
    return True
