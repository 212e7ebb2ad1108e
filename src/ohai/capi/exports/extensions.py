"""What ohai.h adds for a single model: keys, memory, placement, diagnostics and custom kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import ohai
from ohai.capi import handles, importing
from ohai.capi.arguments import read_content, read_path, read_shapes
from ohai.capi.boundary import Refusal, Status, export, read_string, required
from ohai.capi.model import Inspected, Model
from ohai.capi.native import CData, address_of, can_read, ffi, lib, read_items
from ohai.capi.settings import Context
from ohai.errors import InputError
from ohai.support.text import decode, encode

if TYPE_CHECKING:
    from ohai.diagnostics import Profile
    from ohai.format.encryption import Key
    from ohai.runtime.model import Model as Engine

_DUMPED_TENSORS = ("none", "inputs", "outputs", "both")


@export
def OHAI_ContextSetKey(handle: int, key: CData, size: int) -> None:
    def read() -> Key:
        from ohai.format.encryption import Key

        return Key(read_items(ffi.cast("char *", key), size, "the key"))

    context = handles.get(handle, Context)
    try:
        context.key = importing.call(read) if key else None
    except InputError as error:
        raise Refusal(Status.PARAM_INVALID, str(error)) from None


@export
def OHAI_QueryMemory(
    data: CData, size: int, context: int, shapes: CData, count: int, memory: CData
) -> None:
    _query(read_content(data, size), context, shapes, count, memory)


@export
def OHAI_QueryMemoryFromFile(
    path: CData, context: int, shapes: CData, count: int, memory: CData
) -> None:
    _query(read_path(path), context, shapes, count, memory)


def _query(
    source: str | memoryview, context: int, shapes: CData, count: int, memory: CData
) -> None:
    required(memory, "the place for the sizes")
    settings = handles.get(context, Context) if context else None
    threads, key = (settings.threads, settings.key) if settings else (0, None)
    asked = read_shapes(shapes, count) if count else None
    query = importing.imported(lambda: ohai.memory_needs)
    memory[0] = importing.call(lambda: query(source, threads, shapes=asked, key=key))


@export
def OHAI_ModelGetMemory(handle: int, memory: CData) -> None:
    model = handles.get(handle, Inspected).engine
    required(memory, "the place for the sizes")[0] = model.memory


@export
def OHAI_ModelSetWeightBlock(handle: int, block: CData, size: int) -> None:
    model = handles.get(handle, Model)
    with model.turn():
        if model.instance:
            raise InputError("the model is already built; give it the block first")
        model.weight_block = ffi.buffer(ffi.cast("char *", block), size) if block else None


@export
def OHAI_ModelSetWorkspace(handle: int, workspace: CData, size: int) -> None:
    model = handles.get(handle, Model)
    with model.turn():
        model.built().set_workspace(address_of(workspace), size)


@export
def OHAI_ModelGetPlacement(handle: int, count: CData) -> CData:
    model = handles.get(handle, Inspected)
    required(count, "the place for the count")
    rows = [tuple(map(_text, place)) for place in importing.call(lambda: model.engine.placement)]
    return _shown(model, "OHAI_Placement", rows, count)


@export
def OHAI_ModelStartProfile(handle: int) -> None:
    with _turn(handle) as model:
        kind = importing.imported(lambda: ohai.Profile)
        _detach(model.engine, kind)
        model.profile = model.engine.attach(kind())


@export
def OHAI_ModelStopProfile(handle: int) -> None:
    with _turn(handle) as model:
        _detach(model.engine, importing.imported(lambda: ohai.Profile))


@export
def OHAI_ModelGetProfile(handle: int, by_type: bool, count: CData) -> CData:
    model = handles.get(handle, Inspected)
    required(count, "the place for the count")
    timings = _profile(model).by_type() if by_type else _profile(model).by_node()
    rows = [(_text(name), _text(kind), calls, seconds) for name, kind, calls, seconds in timings]
    return _shown(model, "OHAI_Timing", rows, count)


@export
def OHAI_ModelSaveTrace(handle: int, path: CData) -> None:
    _profile(handles.get(handle, Inspected)).save_trace(read_path(path))


@export
def OHAI_ModelStartDump(handle: int, folder: CData, flags: int, nodes: CData, count: int) -> None:
    path = read_path(folder)
    if flags >= 2 * lib.OHAI_DUMP_FIRST_NAN:
        raise Refusal(Status.PARAM_INVALID, f"{flags} is not a combination of OHAI_DUMP_ flags")
    if count and not can_read(required(nodes, "the list of nodes"), count):
        raise Refusal(Status.PARAM_INVALID, f"there are not {count} node names to read")
    names = [decode(read_string(nodes[index], f"node name {index}")) for index in range(count)]
    tensors = _DUMPED_TENSORS[flags & (lib.OHAI_DUMP_INPUTS | lib.OHAI_DUMP_OUTPUTS)]
    with _turn(handle) as model:
        built, kind = model.engine, importing.imported(lambda: ohai.Dump)
        dump = kind(path, names, tensors, nan=bool(flags & lib.OHAI_DUMP_FIRST_NAN))
        _detach(built, kind)
        built.attach(dump)


@export
def OHAI_ModelStopDump(handle: int) -> None:
    with _turn(handle) as model:
        _detach(model.engine, importing.imported(lambda: ohai.Dump))


@export
def OHAI_RegisterKernel(custom_type: CData, library: CData, rule: CData, kernel: CData) -> None:
    name, path = decode(read_string(custom_type, "the type")), read_path(library)
    symbols = [decode(read_string(symbol, "a function's name")) for symbol in (rule, kernel)]
    register = importing.imported(lambda: ohai.register_kernel)
    importing.call(lambda: register(name, path, *symbols))


@contextlib.contextmanager
def _turn(handle: int) -> Iterator[Inspected]:
    """At its end the front learns whether it may still run the model by itself."""
    model = handles.get(handle, Inspected)
    with model.turn():
        yield model


def _detach(model: Engine, kind: type) -> None:
    for probe in model.probes:
        if isinstance(probe, kind):
            model.detach(probe)


def _profile(model: Inspected) -> Profile:
    if model.profile is None:
        raise InputError("the model has no profile; call OHAI_ModelStartProfile, then run it")
    return model.profile


def _shown(model: Inspected, row_type: str, rows: Sequence[object], count: CData) -> CData:
    array = ffi.new(f"{row_type}[]", max(len(rows), 1))  # Never NULL, which means failure.
    array[0 : len(rows)] = rows
    model.shown[row_type] = array, rows
    count[0] = len(rows)
    return array


def _text(text: str) -> CData:
    return ffi.new("char[]", encode(text))
