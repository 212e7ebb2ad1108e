"""How a file stores its constants, which the graph that it is read into no longer tells."""

from __future__ import annotations

import math
from typing import NamedTuple

from ohai.format.decoder import decode_root
from ohai.format.parameters import Parameters
from ohai.format.schema import VALUE_NODE, Compression, Record
from ohai.format.weights import packing
from ohai.graph import dtypes
from ohai.support.files import Content

_COMPRESSIONS: dict[int, str] = {
    Compression.INDEXING: "indexed",
    Compression.SPARSE: "sparse",
    Compression.FSE_INT: "FSE",
}


class Encoding(NamedTuple):
    name: str
    tensors: int
    elements: int
    stored_bytes: int


def encodings(content: Content) -> list[Encoding]:
    """Totals for each encoding in a file that the reader has accepted, largest first."""
    totals: dict[str, Encoding] = {}
    for record in decode_root(content)["allTensors"]:
        size = len(record["data"] or b"") or sum(part["length"] for part in record["externalData"])
        if size > 0 and record["nodeType"] == VALUE_NODE and record["dataType"]:
            name = _name(record)
            _, tensors, elements, stored = totals.get(name, Encoding(name, 0, 0, 0))
            elements += math.prod(record["dims"])
            totals[name] = Encoding(name, tensors + 1, elements, stored + size)
    return sorted(totals.values(), key=lambda encoding: -encoding.stored_bytes)


def _name(record: Record) -> str:
    dtype, compression = dtypes.from_id(record["dataType"]), record["weightQuantCompressType"]
    if compression in (Compression.FSE, Compression.FSE_INFER):
        return "mixed-bit FSE"
    words = [dtypes.name(dtype)]
    if record["quantParams"] and dtype.kind in "iu":
        parameters = Parameters.read(record["quantParams"])
        if packing.is_bit_packed(dtype, parameters.bits):
            words = [f"{parameters.bits}-bit"]
        if not parameters.is_placeholder:
            words.append("per channel" if parameters.scale.size > 1 else "per tensor")
    if compression in _COMPRESSIONS:
        words.append(_COMPRESSIONS[compression])
    if record["enableHuffmanCode"]:
        words.append("Huffman")
    if record["quantClusters"]:
        words.append("k-means")
    if not record["data"]:
        words.append("external")
    return ", ".join(words)
