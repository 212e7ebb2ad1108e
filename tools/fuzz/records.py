"""A model as plain records that can be edited freely, and still make a valid flatbuffer."""

from __future__ import annotations

from ohai.format import schema
from ohai.format.decoder import decode_root
from ohai.format.encoder import encode_root
from ohai.format.schema import Record

_PARAMETERS = ("scale", "zeroPoint", "numBits", "inited", "varCorr", "meanCorr")


def decode(content: bytes) -> Record:
    root = _without_marks("MetaGraph", decode_root(content))
    root["nodes"] = [_without_marks("CNode", node) for node in root["nodes"]]
    for tensor in root["allTensors"]:
        if columns := tensor["quantParams"]:
            tensor["quantParams"] = dict(zip(_PARAMETERS, columns.read(*_PARAMETERS), strict=True))
    return root


def encode(root: Record) -> bytes:
    tensors = [_without_defaults("Tensor", tensor) for tensor in root["allTensors"]]
    nodes = [_without_defaults("CNode", node) for node in root["nodes"]]
    return b"".join(encode_root(root | {"allTensors": tensors, "nodes": nodes}))


def editable(root: Record) -> Record:
    """A copy whose lists, tensors, nodes and subgraphs may be changed. What they hold is shared."""
    return root | {key: list(map(dict, root[key])) for key in ("allTensors", "nodes", "subGraph")}


def _without_marks(table: str, record: Record) -> Record:
    return {f.name: record[f.name] for f in schema.fields(table) if f.kind != "mark"}


def _without_defaults(table: str, record: Record) -> Record:
    """Empty vectors mean nothing, and writing them takes time."""
    defaults = schema.defaults(table)
    return {name: value for name, value in record.items() if value != defaults[name]}
