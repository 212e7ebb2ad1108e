"""Each step of a write fails in turn. tests/capi/programs/faults.c does the same from C."""

import errno
import itertools
import os

import numpy as np
import pytest

import ohai
from ohai.errors import FileError
from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.arithmetic import MulFusion


def times(factor):
    graph = Graph()
    weights = graph.constant(np.full(4096, factor), "float32")
    graph.outputs = [graph.add(MulFusion(), graph.input("x", (1,)), weights)]
    return graph


def fail_nth_call(patch, n):
    calls = itertools.count()

    def failing(real):
        def call(*arguments, **options):
            if next(calls) == n:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    for name in ("open", "fsync", "replace"):
        patch.setattr(os, name, failing(getattr(os, name)))
    return calls


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("has_old", [False, True])
@pytest.mark.parametrize("external_from", [0, 1 << 30], ids=["two files", "one file"])
def test_a_failed_save_leaves_the_folder_as_it_was(tmp_path, monkeypatch, external_from, has_old):
    path = tmp_path / "model.ms"
    if has_old:
        save_model(times(2), path, external_from=external_from)
    before = contents(tmp_path)
    for n in itertools.count():
        with monkeypatch.context() as patch:
            calls = fail_nth_call(patch, n)
            try:
                save_model(times(3), path, external_from=external_from)
            except FileError as error:
                assert "No space left" in str(error)
                assert contents(tmp_path) == before
                continue
        if next(calls) <= n:
            break
        # A save does without some calls, such as those that sweep up after killed writers.
        assert ohai.Model(path).predict([1.0])[0][-1] == 3
        for written in tmp_path.iterdir():
            written.unlink()
        for name, content in before.items():
            (tmp_path / name).write_bytes(content)
    assert n >= 3
    assert set(contents(tmp_path)) == {"model.ms", "model.ms" if external_from else "model.msw"}
    assert ohai.Model(path).predict([1.0])[0][-1] == 3
