"""What a model would take, found without building it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ohai.cpu import CpuExecutor, Memory, Program
from ohai.errors import InputError
from ohai.format.encryption import KeyLike
from ohai.format.reader import Source, decrypted
from ohai.runtime import cores
from ohai.runtime.context import Context
from ohai.runtime.loading import load
from ohai.runtime.tensor import describe, resized_types
from ohai.support.files import Path
from ohai.support.text import dims, quoted


def memory_needs(
    source: Source,
    threads: int | None = None,
    *,
    shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]] | None = None,
    weights_dir: Path | None = None,
    fp16: bool = False,
    key: KeyLike | None = None,
) -> Memory:
    """The memory of `Model(source, threads)` on this machine's CPU, once resized to `shapes`.

    The model is read and planned, but neither block is allocated and nothing is packed.
    `fp16` is as in a `Context`.
    """
    # A program of its own, because a shared one may have packed its weights already.
    program = Program(load(decrypted(source, key), weights_dir).source)
    declared = program.input_types
    inputs = describe(program.source.inputs, declared)
    types = declared if shapes is None else resized_types(inputs, shapes)
    for info, given in zip(inputs, types, strict=True):
        if not given.is_known:
            raise InputError(
                f"input {quoted(info.name)} has the shape {dims(given.shape)}; "
                "say which shapes the model is going to run at"
            )
    program.require_supported()
    executor = CpuExecutor(program, cores.thread_count(Context(threads or 0)), fp16=fp16)
    if all(given.is_known for given in declared):
        executor.reserve_weights(declared)  # A build packs for these first.
    return executor.needs(types)
