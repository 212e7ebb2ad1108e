"""One node and its inputs as a model of its own, small enough to attach to a bug report."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ohai.cpu import CpuExecutor, Program
from ohai.diagnostics.folders import make_folder
from ohai.errors import Error, FileError, UnsupportedError
from ohai.format.reader import read_graph
from ohai.format.writer import save_model
from ohai.graph import Array, Graph, Node, QuantType, TensorType, Value, dtypes
from ohai.support.files import Path, read_bytes, write_atomically
from ohai.support.text import quoted

# `ohai compare` adds the last.
_OWN_NAMES = re.compile(r"model\.msw?|input_\d+\.bin|expected\.bin")


class Reproducer(NamedTuple):
    """The paths of a model, and of the raw bytes of each of its inputs."""

    model: str
    inputs: list[str]


def save_node(node: Node, inputs: Sequence[Array], folder: Path) -> Reproducer:
    """Write `model.ms` and `input_K.bin`, given what an observer's `before` gets.

    Weights go into the model. The rest stay inputs, or the node would be folded when the model is
    built, and never meet the kernel that ran it. Only a node that was saved before is replaced.
    """
    computed = [x for value, x in zip(node.inputs, inputs, strict=True) if value.data is None]
    if node.quant_type == QuantType.DYNAMIC and any(x.dtype == dtypes.INT8 for x in computed):
        raise UnsupportedError("its input's scale comes from the DynamicQuant node before it")
    copies: dict[Value, Value] = {}
    fed: dict[Value, Array] = {}
    for value, array in dict(zip(node.inputs, inputs, strict=True)).items():
        if value.data is None:
            copies[value] = value.replace(type=TensorType(array.dtype, array.shape))
            fed[copies[value]] = array
        else:
            copies[value] = value.replace(data=array) if value.is_variable else value
    alone = node.replace(inputs=[copies[value] for value in node.inputs])
    files = _files(make_folder(folder), len(fed))
    if replaced_files(folder) and not _is_one_node(files.model):
        raise FileError(
            f"cannot save the node in {quoted(os.fspath(folder))}: it holds "
            f"{quoted(os.path.basename(replaced_files(folder)[0]))}; choose a new folder"
        )
    save_model(Graph(fed, alone.outputs, [alone], node.name), files.model)
    for path, array in zip(files.inputs, fed.values(), strict=True):
        write_atomically(path, array.tobytes())
    return files


def replaced_files(folder: Path) -> list[str]:
    """The files there whose names a saved node may take."""
    names = []
    with contextlib.suppress(OSError, ValueError):
        names = sorted(os.listdir(folder))
    return [os.path.join(folder, name) for name in filter(_OWN_NAMES.fullmatch, names)]


def replay(folder: Path) -> list[Array]:
    """Run what `save_node` wrote. Gives the node's outputs, or raises its error."""
    program = Program(read_graph(_files(folder, 0).model))
    types = program.input_types
    inputs = list(map(_read_input, _files(folder, len(types)).inputs, types))
    executor = CpuExecutor(program)
    executor.prepare(types)
    return executor.run(inputs)


def _is_one_node(model: str) -> bool:
    """Whether `save_node` wrote it, which names the graph after the node."""
    try:
        graph = read_graph(model)
    except Error:
        return False
    return [node.name for node in graph.nodes] == [graph.name]


def _files(folder: Path, input_count: int) -> Reproducer:
    inputs = [os.path.join(folder, f"input_{index}.bin") for index in range(input_count)]
    return Reproducer(os.path.join(folder, "model.ms"), inputs)


def _read_input(path: str, wanted: TensorType) -> Array:
    content = read_bytes(path)
    if len(content) != wanted.nbytes:
        raise FileError(f"{quoted(path)} has {len(content)} bytes, which do not make {wanted}")
    return np.frombuffer(content, wanted.dtype).reshape(wanted.shape)
