"""The fields of each table in `tables`, parsed when first needed, and the format's constants."""

from __future__ import annotations

import functools
import struct
from enum import IntEnum
from typing import Any, NamedTuple

from ohai.format import tables
from ohai.graph import Format
from ohai.ops import attributes

IDENTIFIER = b"MSL2"
PRIMITIVE_NAMES = tuple(tables.PRIMITIVES)
PRIMITIVE_IDS = {name: number for number, name in enumerate(PRIMITIVE_NAMES)}

# The values of `Tensor.nodeType` that mark a constant and a node's result.
VALUE_NODE, RESULT_NODE = 0, 2

# A table as Python holds it: each field's value by name.
Record = dict[str, Any]
# In a primitive's record: the first slot that holds something and that `tables` lacks, or None.
UNKNOWN_SLOT = "unknown slot"

_SCALAR_CODES = {
    "bool": "?",
    "i8": "b",
    "u8": "B",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "f32": "f",
    "f64": "d",
}


class Compression(IntEnum):
    """`Tensor.weightQuantCompressType`."""

    NONE = 0
    INDEXING = 1
    SPARSE = 2
    FSE = 3
    BITPACKING = 4
    FSE_INT = 5
    FSE_INFER = 6


class Framework(IntEnum):
    """`MetaGraph.fmkType`: where the model came from. It changes no result."""

    TF = 0
    CAFFE = 1
    ONNX = 2
    MINDIR = 3
    TFLITE = 4
    PYTORCH = 5
    THIRD_PARTY = 6


class Field(NamedTuple):
    name: str
    kind: str  # scalar, scalars, string, bytes, table, tables, columns, union or mark
    of: str  # The struct code of a scalar, or the name of a table.
    default: Any
    enum: type[IntEnum] | None = None


@functools.cache
def fields(table: str) -> tuple[Field, ...]:
    """The table's fields; the index of each is its slot."""
    description = tables.CONTAINERS.get(table) or tables.PRIMITIVES[table]
    return tuple(map(parse_field, description.split()))


@functools.cache
def defaults(table: str) -> Record:
    """What each field means when it is absent. Copy it before editing."""
    return {field.name: field.default for field in fields(table)}


def rounded(code: str, value: Any) -> Any:
    """`value` as it comes back from a scalar with this struct code."""
    return struct.unpack("<" + code, struct.pack("<" + code, value))[0]


def parse_field(description: str) -> Field:
    """From the notation of `tables`."""
    name, _, rest = description.partition(":")
    kind, _, given = rest.partition("=")
    element = kind[1:-1]
    if code := _SCALAR_CODES.get(kind):
        default = float(given or 0) if code in "fd" else int(given or 0)
        return Field(name, "scalar", code, rounded(code, default))
    if kind == "Format":
        return Field(name, "scalar", "i", Format(int(given or 0)), Format)
    if enum := getattr(attributes, kind, None):
        return Field(name, "scalar", "b", enum(int(given or 0)), enum)
    if kind[0] == "[":
        code = _SCALAR_CODES.get(element)
        return Field(name, "scalars" if code else "tables", code or element, ())
    if kind[0] == "{":
        return Field(name, "columns", element, None)
    if kind[0].isupper():
        return Field(name, "table", kind, None)
    return Field(name, kind, "", {"string": "", "bytes": b"", "union": None, "mark": False}[kind])
