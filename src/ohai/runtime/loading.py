"""From a path, bytes or a graph to a program, shared by all instances of one model."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ohai.cpu import Program
from ohai.cpu.memory import address
from ohai.cpu.weights import WeightStore
from ohai.errors import Error, InputError
from ohai.format.reader import read_model
from ohai.graph import Array, Graph
from ohai.ops.registry import CUSTOM_TYPES
from ohai.runtime.state import drop_updates, make_variables
from ohai.support.files import Content, Path, is_same_content, read_content
from ohai.support.locks import Lock
from ohai.support.text import quoted

Source = Path | bytes | bytearray | memoryview | Graph


class _Origin(NamedTuple):
    """All that decides what a program is."""

    block: int | None  # The address of the caller's weight block.
    content: Content
    custom_types: Mapping[str, type]

    def matches(self, other: _Origin) -> bool:
        alike = (self.block, self.custom_types) == (other.block, other.custom_types)
        return alike and is_same_content(self.content, other.content)


_lock = Lock()
_origins: weakref.WeakKeyDictionary[Program, _Origin] = weakref.WeakKeyDictionary()
_blocks: weakref.WeakKeyDictionary[Program, Array] = weakref.WeakKeyDictionary()


def load(source: Source, weights_dir: Path | None = None, block: Array | None = None) -> Program:
    """`weights_dir` is where external weights lie; by default, beside the model's file.

    `block` is the caller's memory for the packed weights.
    """
    if isinstance(source, Graph):
        return _new_program(source, block)
    if isinstance(source, bytes | bytearray | memoryview):
        return _shared(bytes(source), weights_dir, block)
    content = read_content(source)
    try:
        return _shared(content, weights_dir or os.path.dirname(os.path.abspath(source)), block)
    except Error as error:
        raise error.at(quoted(os.fspath(source))) from None


def source_of(program: Program) -> bytes | Graph:
    """What makes the same program in another process."""
    with _lock:
        return bytes(_origins[program].content) if program in _origins else program.source


def name_of(source: Source) -> str:
    """What to call a model in the name of a folder."""
    if isinstance(source, str | os.PathLike):
        return os.path.splitext(os.path.basename(source))[0]
    return "model"


def forget(program: Program) -> None:
    """After a failed build. Its traceback holds the program, which must not hold on to a block."""
    with _lock:
        if program in _blocks and not program.weights.filled_bytes:
            del _blocks[program]
            _origins.pop(program, None)


def _shared(content: Content, weights_dir: Path | None, block: Array | None) -> Program:
    origin = _Origin(None if block is None else address(block), content, dict(CUSTOM_TYPES))
    with _lock:
        # Comparing is exact, and quicker than hashing: files of other sizes cost nothing.
        for program, known in _origins.items():
            if known.matches(origin):
                return program
        model = read_model(content, weights_dir)
        drop_updates(model.graph)
        has_state = make_variables(model.graph)
        program = _new_program(model.graph, block)
        if not (model.has_external_data or has_state):
            _origins[program] = origin
        return program


def _new_program(graph: Graph, block: Array | None) -> Program:
    program = Program(graph, WeightStore(block))
    if block is not None:
        with _lock:
            if any(np.may_share_memory(block, taken) for taken in _blocks.values()):
                raise InputError("the weight block holds another model's weights; use a new one")
            _blocks[program] = block
    return program
