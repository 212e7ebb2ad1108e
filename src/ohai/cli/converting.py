"""A conversion, as both `convert` and `converter-lite` carry it out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ohai.cli import output
from ohai.cli.files.calibration import Folders
from ohai.cli.options import parse_shapes
from ohai.conversion import Conversion, convert
from ohai.converter.quantization import Calibrated, Scheme
from ohai.errors import UnsupportedError
from ohai.format.reader import read_file
from ohai.graph import Array
from ohai.support.files import spare_inputs

_OTHER_SOURCES = {
    ".caffemodel": "Caffe",
    ".mindir": "MindIR",
    ".pb": "TensorFlow",
    ".prototxt": "Caffe",
    ".pt": "PyTorch",
    ".pth": "PyTorch",
    ".tflite": "TensorFlow Lite",
}


class Quantizing(NamedTuple):
    """A `Calibrated` scheme has no samples yet: they come from `folders`."""

    scheme: Scheme | None = None
    folders: Folders | None = None


def from_onnx(
    source: str,
    destination: str,
    shape_texts: Sequence[str] | None,
    quantizing: Quantizing,
    input_format: str | None,
    **options: Any,
) -> Conversion:
    """`options` go to `ohai.convert`."""
    if framework := _OTHER_SOURCES.get(os.path.splitext(source)[1].lower()):
        raise UnsupportedError(f"ohai does not convert {framework} models; export it to ONNX first")
    shapes = parse_shapes(shape_texts, _input_names(source) if shape_texts else [])
    scheme, folders = quantizing
    if os.path.exists(destination) and not destination.endswith(".ms"):
        spare_inputs([destination], [*_data_files(source), *(folders.paths() if folders else ())])
    warnings: list[str] = []
    with output.progress() as report:

        def samples(calibration: Folders) -> Iterator[list[Array]]:
            """Reading them takes the converted inputs' types and layouts."""
            from ohai.converter.importer import import_onnx

            inputs = import_onnx(source, input_format, input_shapes=shapes).graph.inputs
            yield from calibration.read(inputs, report)

        if isinstance(scheme, Calibrated) and folders:
            scheme = scheme._replace(samples=samples(folders))
        options |= {"input_shapes": shapes, "quantize": scheme, "warn": warnings.append}
        conversion = convert(source, destination, input_format, progress=report, **options)
    for warning in warnings:
        output.warn(warning)
    return conversion


def to_onnx(source: str, destination: str, shape_texts: Sequence[str] | None) -> None:
    from ohai.format.onnx import save_onnx

    model = read_file(source)[1]
    spare_inputs([destination], [source, *model.weight_files])
    graph = model.graph
    save_onnx(graph, destination, parse_shapes(shape_texts, [v.name for v in graph.inputs]))


def _data_files(source: str) -> list[str]:
    """Those that hold the weights of an ONNX model."""
    from ohai.converter.onnx.source import load
    from ohai.format.onnx.wrapped import stored_tensors

    entries = (e for tensor in stored_tensors(load(source)[0]) for e in tensor.external_data)
    locations = {entry.value for entry in entries if entry.key == "location"}
    return [os.path.join(os.path.dirname(source), location) for location in locations]


def _input_names(source: str) -> list[str]:
    from ohai.converter.onnx.source import load

    graph = load(source)[0].graph
    weights = {tensor.name for tensor in graph.initializer}
    return [info.name for info in graph.input if info.name not in weights]
