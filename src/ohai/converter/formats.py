"""Tells a source model's format by its content, and parses it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

from ohai.converter.source import Source
from ohai.converter.tflite import schema
from ohai.converter.tflite.source import TfliteSource
from ohai.errors import ModelError, UnsupportedError
from ohai.format.schema import IDENTIFIER
from ohai.support.files import Path, read_bytes
from ohai.support.text import quoted

if TYPE_CHECKING:
    import onnx

SourceLike: TypeAlias = "Path | bytes | onnx.ModelProto | Source"

_LOOK_ALIKES = {
    (4, IDENTIFIER): "it is a .ms model already",
    (0, b"PK"): "it is a zip archive, such as a PyTorch checkpoint; export it to ONNX first",
    (0, b"version https:"): "it is a Git LFS pointer; download the model itself",
}


def read_source(model: SourceLike) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike):
        return parse_source(read_bytes(model), os.fspath(model))
    return _parsed(model, None)


def parse_source(content: bytes, path: str) -> Source:
    """`content` is that of the file at `path`."""
    try:
        return _parsed(content, path)
    except ModelError as error:
        raise error.at(quoted(path)) from None


def _parsed(content: bytes | onnx.ModelProto, path: str | None) -> Source:
    if isinstance(content, bytes):
        if content.startswith(schema.IDENTIFIER, 4):
            return TfliteSource(content, path)
        for (offset, mark), what in _LOOK_ALIKES.items():
            if content.startswith(mark, offset):
                raise ModelError(f"not an ONNX or TensorFlow Lite model: {what}")
        if path is not None and path.lower().endswith(".tflite"):
            raise ModelError(f"not a TensorFlow Lite model: it starts with {content[:8]!r}")
    try:
        from ohai.converter.onnx.source import OnnxSource
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"this needs the package {error.name}: pip install onnx") from None
    return OnnxSource(content, path)
