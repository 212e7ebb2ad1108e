"""A folder of models and their inputs. Each file is made when it is first asked for."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import ohai
from benchmarks.models import operators, sequences, vision
from benchmarks.models.applications import Application
from benchmarks.models.net import Net
from ohai.converter.quantization import Calibrated, Scheme, Weights
from ohai.format.writer import save_model
from ohai.graph import Array

NETWORKS = {
    build.__name__: build
    for build in (
        *(vision.mobilenet_v2, vision.mobilenet_v3_small, vision.resnet18, vision.resnet50),
        *(vision.squeezenet1_1, vision.unet_small, vision.mobilenet_v3_192),
        *(vision.odd_inception, vision.odd_mobilenet, vision.odd_resnet),
        *(sequences.minilm_l6, sequences.odd_encoder, sequences.decoder, sequences.lstm),
        sequences.mlp_tiny,
    )
}
PAST_TOKENS = 32
_CALIBRATION_SEEDS = range(1, 5)  # The measured input has seed 0.
_UPSTREAM_CONVERTER = """
import sys
import mindspore_lite as lite
converter = lite.Converter()
converter.save_type = lite.ModelType.MINDIR_LITE
converter.convert(lite.FmkType.ONNX, sys.argv[1], sys.argv[2])
"""


class Store:
    def __init__(self, folder: Path, mslite_python: str | None) -> None:
        self.folder = folder
        self._mslite_python = mslite_python

    def source(self, name: str) -> Path:
        net = Net(name)
        return self._file(
            f"{name}.onnx", lambda path: onnx.save(net.finish(NETWORKS[name](net)), path)
        )

    def inputs(self, name: str) -> Path:
        """Arrays by name, in the order and layout of the source."""

        def write(path: Path) -> None:
            _save(path, self._sample(name, 0) if name in NETWORKS else operators.case(name).arrays)

        return self._file(f"{name}.npz", write)

    def operator(self, name: str) -> Path:
        return self._file(f"{name}.ms", lambda path: save_model(operators.case(name).graph(), path))

    def converted_upstream(self, name: str) -> Path:
        """By MindSpore Lite's converter, if it is at hand, and otherwise by ohai's."""
        python = self._mslite_python
        if python is None:
            return self.converted(name)

        def write(path: Path) -> None:
            paths = self.source(name), path.with_suffix("")
            subprocess.run([python, "-c", _UPSTREAM_CONVERTER, *paths], check=True)

        return self._file(f"{name}.ms", write)

    def converted(self, name: str) -> Path:
        return self._file(f"{name}.float.ms", lambda path: self._convert(name, path, None))

    def with_int8_weights(self, name: str) -> Path:
        return self._file(f"{name}.weights.ms", lambda path: self._convert(name, path, Weights()))

    def in_int8(self, name: str) -> Path:
        """For a network that takes images."""
        samples = (
            [image.transpose(0, 2, 3, 1) for image in self._sample(name, seed).values()]
            for seed in _CALIBRATION_SEEDS
        )
        scheme = Calibrated(samples)
        return self._file(f"{name}.int8.ms", lambda path: self._convert(name, path, scheme))

    def published(self, application: Application) -> tuple[Path, Path]:
        """The ONNX file, and what ohai makes of it today, with its own layout."""
        source = application.download(self.folder / "published")
        ohai.convert(source, source.with_suffix(".ms"), "NCHW", warn=lambda message: None)
        return source, source.with_suffix(".ms")

    def _convert(self, name: str, path: Path, scheme: Scheme | None) -> None:
        layout = "NCHW" if name == "decoder" else "NHWC"  # Its caches are no images.
        ohai.convert(self.source(name), path, layout, quantize=scheme)

    def _sample(self, name: str, seed: int) -> dict[str, Array]:
        random = np.random.RandomState(seed)
        arrays: dict[str, Array] = {}
        for value in onnx.load(self.source(name)).graph.input:
            tensor = value.type.tensor_type
            shape = [size.dim_value or PAST_TOKENS for size in tensor.shape.dim]
            if tensor.elem_type == onnx.TensorProto.FLOAT:
                arrays[value.name] = random.standard_normal(shape).astype(np.float32)
            else:
                arrays[value.name] = random.randint(sequences.TOKENS, size=shape).astype(np.int32)
        return arrays

    def _file(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self.folder / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            self.folder.mkdir(parents=True, exist_ok=True)
            # An interruption must not leave half a file in the cache.
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                write(Path(scratch, name))
                Path(scratch, name).replace(path)
        return path


def _save(path: Path, arrays: dict[str, Array]) -> None:
    np.savez(path, **arrays)  # type: ignore[arg-type]
