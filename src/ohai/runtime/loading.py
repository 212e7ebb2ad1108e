"""From a path, bytes or a graph to a program, shared by all instances of one model."""

from __future__ import annotations

import contextlib
import functools
import gc
import mmap
import os
import weakref

import numpy as np

from ohai.cpu import Program
from ohai.cpu.memory.blocks import MAPPED_FROM, address, mapped
from ohai.cpu.weights import WeightStore
from ohai.errors import InputError
from ohai.format.reader import Source, from_file, read_model
from ohai.graph import Array, Graph
from ohai.runtime.sharing import Origin, SharedPrograms
from ohai.runtime.state import drop_updates, make_variables
from ohai.support import collector
from ohai.support.files import Content, Path
from ohai.support.locks import Lock

_lock = Lock()
_shared = SharedPrograms()
_blocks: weakref.WeakKeyDictionary[Program, Array] = weakref.WeakKeyDictionary()


@collector.paused()
def load(source: Source, weights_dir: Path | None = None, block: Array | None = None) -> Program:
    """`weights_dir` is where external weights lie; by default, beside the model's file.

    `block` is the caller's memory for the packed weights.
    """
    if isinstance(source, Graph):
        return _new_program(source, block)
    if isinstance(source, bytes | bytearray | memoryview):
        return _program_of(_unchanging(source), weights_dir, block)
    return from_file(source, weights_dir, functools.partial(_program_of, block=block))


def source_of(program: Program) -> bytes | Graph:
    """What makes the same program in another process."""
    with _lock:
        content = _shared.content_of(program)
    return program.source if content is None else bytes(content)


def shown_graph(program: Program) -> Graph:
    """The file's graph, for a caller. Whatever is done to it reaches no later build of the file."""
    _shared.note_shown(program)
    return program.source


def name_of(source: Source) -> str:
    """What to call a model in the name of a folder."""
    if isinstance(source, str | os.PathLike):
        return os.path.splitext(os.path.basename(source))[0]
    return "model"


def forget(program: Program) -> None:
    """After a failed build. Its traceback holds the program, which must not hold on to a block."""
    with _lock:
        if program in _blocks and not program.weights.filled_bytes:
            _evict(program)


def _unchanging(source: bytes | bytearray | memoryview) -> Content:
    """A large copy is mapped, so that freeing the model returns it to the system."""
    view = memoryview(source)
    if isinstance(source, bytes) or view.nbytes < MAPPED_FROM or not view.c_contiguous:
        return bytes(source)
    pages = mapped(view.nbytes)
    with contextlib.suppress(OSError):  # Huge pages fill faster, where the kernel has them.
        pages.madvise(mmap.MADV_HUGEPAGE)
    pages.write(view)
    return pages


def _program_of(content: Content, weights_dir: Path | None, block: Array | None) -> Program:
    origin = Origin(content, None if block is None else address(block))
    with _lock:
        program = _shared.find(origin)
        if program and (block is None or not program.weights.was_overwritten(block)):
            return program
        model = read_model(content, weights_dir)
        drop_updates(model.graph)
        has_state = make_variables(model.graph)
        program = _new_program(model.graph, block)
        if not (model.has_external_data or has_state):
            _shared.add(program, origin)
        return program


def _new_program(graph: Graph, block: Array | None) -> Program:
    program = Program(graph, WeightStore(block))
    if block is not None:
        with _lock:
            if not _vacate(block):
                gc.collect()  # A model that was dropped may live on in a cycle.
                if not _vacate(block):
                    raise InputError(
                        "the weight block holds another model's weights; use a new one, or drop "
                        "that model and any exception that it raised"
                    )
            _blocks[program] = block
    return program


def _vacate(block: Array) -> bool:
    """Evict the programs whose weights the block's owner has written over. True if none is left.

    To its owner such a model is gone, although a kept exception, say, still refers to it.
    """
    tenants = [program for program, taken in _blocks.items() if np.may_share_memory(block, taken)]
    for program in tenants:
        if not program.weights.was_overwritten(block):
            return False
        _evict(program)
    return True


def _evict(program: Program) -> None:
    del _blocks[program]
    _shared.withdraw(program)
