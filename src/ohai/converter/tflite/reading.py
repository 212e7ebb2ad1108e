"""Reads an untrusted `.tflite` file into subgraphs whose every index is valid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai import limits
from ohai.converter.tflite import schema
from ohai.converter.tflite.tensors import Buffers, StoredTensor
from ohai.errors import ModelError, UnsupportedError
from ohai.format.decoder import damaged, decode_root
from ohai.format.schema import Record

_VERSION = 3
_ABSENT = -1


class StoredNode(NamedTuple):
    """`kind` is the name of a built-in or custom operator. An input that is left out is None."""

    kind: str
    is_custom: bool
    inputs: list[StoredTensor | None]
    outputs: list[StoredTensor]
    options: Record
    custom_options: bytes

    @property
    def name(self) -> str:
        """A file names only tensors."""
        return self.outputs[0].name if self.outputs else self.kind


class Subgraph(NamedTuple):
    name: str
    tensors: list[StoredTensor]
    inputs: list[StoredTensor]
    outputs: list[StoredTensor]
    nodes: list[StoredNode]


class StoredModel(NamedTuple):
    """The first subgraph is the main one. `other_signatures` name entries into the others."""

    subgraphs: list[Subgraph]
    other_signatures: list[str]


def read(content: bytes) -> StoredModel:
    root = decode_root(content, schema.SCHEMA)
    if root["version"] != _VERSION:
        raise UnsupportedError(f"its schema has version {root['version']}, and not {_VERSION}")
    count = sum(1 + len(record["operators"]) for record in root["subgraphs"])
    limits.node_count.check(count, "the number of nodes")
    buffers = Buffers(content, root["buffers"])
    subgraphs = [_subgraph(record, root["operator_codes"], buffers) for record in root["subgraphs"]]
    if not subgraphs or not subgraphs[0].outputs:
        raise ModelError("the model has no outputs")
    return StoredModel(subgraphs, [each["key"] for each in root["signatures"] if each["subgraph"]])


def _subgraph(record: Record, codes: Sequence[Record], buffers: Buffers) -> Subgraph:
    tensors = [StoredTensor(each, buffers) for each in record["tensors"]]

    def tensor(index: int) -> StoredTensor:
        if not 0 <= index < len(tensors):
            raise damaged(f"there is no tensor {index} among its {len(tensors)}")
        return tensors[index]

    def node(operator: Record) -> StoredNode:
        if operator["code_index"] >= len(codes):
            raise damaged(f"there is no operator {operator['code_index']} among its {len(codes)}")
        return StoredNode(
            *_kind(codes[operator["code_index"]]),
            [None if index == _ABSENT else tensor(index) for index in operator["inputs"]],
            list(map(tensor, operator["outputs"])),
            operator["options"] or operator["more_options"] or {},
            operator["custom_options"],
        )

    inputs, outputs = (list(map(tensor, record[side])) for side in ("inputs", "outputs"))
    _make_names_unique([*inputs, *outputs, *tensors])
    return Subgraph(record["name"], tensors, inputs, outputs, list(map(node, record["operators"])))


def _kind(record: Record) -> tuple[str, bool]:
    """The first field for the code has only seven bits, so later files use a second."""
    code = max(record["short_code"], record["code"])
    name = schema.OPERATORS[code] if 0 <= code < len(schema.OPERATORS) else f"operator {code}"
    return (record["custom_code"], True) if name == "CUSTOM" else (name, False)


def _make_names_unique(tensors: Sequence[StoredTensor]) -> None:
    """A file goes by indices, so its names may repeat or be missing. The first ones keep theirs."""
    taken: set[str] = set()
    for number, tensor in enumerate(dict.fromkeys(tensors)):
        while not tensor.name or tensor.name in taken:
            tensor.name = f"{tensor.name or 'tensor'}:{number}"
        taken.add(tensor.name)
