"""A conversion, as both `convert` and `converter-lite` carry it out."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ohai.cli import output
from ohai.cli.files.calibration import Folders
from ohai.cli.options import parse_shapes
from ohai.conversion import Conversion, convert
from ohai.converter.formats import read_source
from ohai.converter.quantization import Calibrated, Scheme
from ohai.errors import UnsupportedError
from ohai.format.encryption import Key
from ohai.format.reader import read_file
from ohai.support.files import spare_inputs, write_atomically

_OTHER_SOURCES = {
    ".caffemodel": "Caffe",
    ".mindir": "MindIR",
    ".pb": "TensorFlow",
    ".prototxt": "Caffe",
    ".pt": "PyTorch",
    ".pth": "PyTorch",
}


class Quantizing(NamedTuple):
    """A `Calibrated` scheme has no samples yet: they come from `folders`."""

    scheme: Scheme | None = None
    folders: Folders | None = None


def to_ms(
    path: str,
    destination: str,
    shape_texts: Sequence[str] | None,
    quantizing: Quantizing,
    input_format: str | None,
    **options: Any,
) -> Conversion:
    """`options` go to `ohai.convert`."""
    if framework := _OTHER_SOURCES.get(os.path.splitext(path)[1].lower()):
        raise UnsupportedError(f"ohai does not convert {framework} models; export it to ONNX first")
    source = read_source(path)
    shapes = parse_shapes(shape_texts, [info.name for info in source.inputs])
    scheme, folders = quantizing
    if folders and os.path.exists(destination) and not destination.endswith(".ms"):
        spare_inputs([destination], folders.paths())
    warnings: list[str] = []
    with output.progress() as report:
        if isinstance(scheme, Calibrated) and folders:
            scheme = scheme._replace(samples=functools.partial(folders.read, report=report))
        options |= {"input_shapes": shapes, "quantize": scheme, "warn": warnings.append}
        conversion = convert(source, destination, input_format, progress=report, **options)
    for warning in warnings:
        output.warn(warning)
    return conversion


def encrypt(source: str, destination: str, key: str) -> None:
    secret = Key(key)
    spare_inputs([destination], [source])
    content, model = read_file(source)
    if model.has_external_data:
        raise UnsupportedError(
            "the model's weights are in a second file, which cannot be encrypted"
        )
    write_atomically(destination, secret.encrypt(bytes(content)))


def to_onnx(source: str, destination: str, shape_texts: Sequence[str] | None) -> None:
    from ohai.format.onnx import save_onnx

    model = read_file(source)[1]
    spare_inputs([destination], [source, *model.weight_files])
    graph = model.graph
    save_onnx(graph, destination, parse_shapes(shape_texts, [v.name for v in graph.inputs]))
