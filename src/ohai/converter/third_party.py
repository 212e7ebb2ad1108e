"""Wraps a vendor's compiled model, unread, in a `.ms` file that an NNRT device can be given."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ohai.errors import ConfigError, Error, ModelError
from ohai.format.encryption import Key, KeyLike
from ohai.format.schema import Framework
from ohai.format.writer import write_model
from ohai.graph import Format, Graph, Node, Shape, TensorType, Value
from ohai.graph.evaluation import checked_type
from ohai.ops.third_party import ThirdPartyModel
from ohai.support.files import Path, read_bytes, spare_inputs, write_atomically
from ohai.support.ini import read_ini, settings
from ohai.support.text import encode, quoted

_T = TypeVar("_T")

_SECTION = "third_party_model"
_KEYS = (
    *(
        f"{side}_{part}"
        for side in ("input", "output")
        for part in ("shapes", "dtypes", "names", "formats")
    ),
    "extended_parameters",
)
_DTYPES = {
    name: np.dtype(name)
    for name in "float64 float32 float16 int64 int32 int16 int8 uint8 bool".split()  # noqa: SIM905
}
_FORMATS = {f.name: f for f in Format if f not in (Format.NUM_OF_FORMAT, Format.NC8HW8)}


def convert_third_party(
    source: Path, config: Path, destination: Path | None = None, key: KeyLike | None = None
) -> bytes:
    """The `.ms` form of `source`, as the `[third_party_model]` section of `config` describes it."""
    spare_inputs([destination], [source, config])
    sections, blob = read_ini(config), read_bytes(source)
    if not blob:
        raise ModelError(f"{quoted(os.fspath(source))} is empty")
    try:
        if _SECTION not in sections:
            raise ConfigError(f"it has no [{_SECTION}] section")
        graph = wrap(blob, settings(sections, _SECTION, _KEYS))
    except Error as error:
        raise error.at(quoted(os.fspath(config))) from None
    content = write_model(
        graph, framework=Framework.THIRD_PARTY, entry_name="subgraph_0_third_party"
    )
    if key is not None:
        content = Key(key).encrypt(content)
    if destination is not None:
        write_atomically(destination, content)
    return content


def wrap(blob: bytes, section: Mapping[str, str]) -> Graph:
    inputs, outputs = _tensors(section, "input", "in"), _tensors(section, "output", "out")
    stored = Value("ThirdPartyModel", data=np.frombuffer(blob, np.uint8))
    op = ThirdPartyModel(attr=_parameters(section))
    return Graph(inputs, outputs, [Node(op, [*inputs, stored], outputs, "Custom")])


def _tensors(section: Mapping[str, str], side: str, default_name: str) -> list[Value]:
    shapes = [_shape(f"{side}_shapes", text) for text in _items(section, f"{side}_shapes")]

    def column(part: str, defaults: list[str] | None = None) -> list[str]:
        key = f"{side}_{part}"
        items = defaults if defaults and not section.get(key) else _items(section, key)
        if len(items) != len(shapes):
            raise ConfigError(f"{key} has {len(items)} items, and {side}_shapes has {len(shapes)}")
        return items

    names = column("names", [f"{default_name}_{index}" for index in range(len(shapes))])
    types = [_choose(f"{side}_dtypes", text.lower(), _DTYPES) for text in column("dtypes")]
    labels = column("formats", ["NHWC"] * len(shapes))
    formats = [_choose(f"{side}_formats", text.upper(), _FORMATS) for text in labels]
    return [
        Value(name, checked_type(TensorType(dtype, shape)), format=label)
        for name, dtype, shape, label in zip(names, types, shapes, formats, strict=True)
    ]


def _items(section: Mapping[str, str], key: str) -> list[str]:
    if not section.get(key):
        raise ConfigError(f"[{_SECTION}] needs {key}")
    items = [item.strip() for item in section[key].removesuffix(";").split(";")]
    if not all(items):
        raise ConfigError(f"{key} has an empty item")
    return items


def _shape(key: str, text: str) -> Shape:
    sizes = [size.strip() for size in text.split(",")]
    if not all(s.isascii() and s.isdigit() and len(s) < 11 and 0 < int(s) < 1 << 31 for s in sizes):
        raise ConfigError(f"{key} must be sizes above 0 joined by commas, not {quoted(text)}")
    return tuple(map(int, sizes))


def _choose(key: str, text: str, choices: Mapping[str, _T]) -> _T:
    if text not in choices:
        raise ConfigError(f"{key} holds {quoted(text)}, which is not one of {', '.join(choices)}")
    return choices[text]


def _parameters(section: Mapping[str, str]) -> dict[str, bytes]:
    parameters: dict[str, bytes] = {}
    for item in (
        _items(section, "extended_parameters") if section.get("extended_parameters") else ()
    ):
        key, *values = (part.strip() for part in item.split(":"))
        if not key or len(values) != 1:
            raise ConfigError(f"extended_parameters must be key:value pairs, not {quoted(item)}")
        if key in parameters:
            raise ConfigError(f"extended_parameters has the key {quoted(key)} twice")
        parameters[key] = encode(values[0])
    return parameters
