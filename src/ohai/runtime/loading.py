"""From a path, bytes or a graph to a program, shared by all instances of one model."""

from __future__ import annotations

import os
import weakref

from ohai.cpu import Program
from ohai.errors import Error
from ohai.format.reader import read_model
from ohai.graph import Graph
from ohai.support.files import Path, read_bytes
from ohai.support.locks import Lock
from ohai.support.text import quoted

Source = Path | bytes | bytearray | memoryview | Graph

_lock = Lock()
_contents: weakref.WeakKeyDictionary[Program, bytes] = weakref.WeakKeyDictionary()


def load(source: Source, weights_dir: Path | None = None) -> Program:
    """`weights_dir` is where external weights lie; by default, beside the model's file."""
    if isinstance(source, Graph):
        return Program(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _shared(bytes(source), weights_dir)
    content = read_bytes(source)
    try:
        return _shared(content, weights_dir or os.path.dirname(os.path.abspath(source)))
    except Error as error:
        raise error.at(quoted(os.fspath(source))) from None


def _shared(content: bytes, weights_dir: Path | None) -> Program:
    with _lock:
        # Comparing is exact, and quicker than hashing: files of other sizes cost nothing.
        for program, known in _contents.items():
            if known == content:
                return program
        model = read_model(content, weights_dir)
        program = Program(model.graph)
        if not model.has_external_data:
            _contents[program] = content
        return program
