import functools
import itertools
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import ms_wire as wire
from helpers.processes import in_child
from numpy.testing import assert_array_equal

import ohai
from ohai.errors import FileError, ModelError
from ohai.format.reader import read_model
from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.registry import create

# Written by the first release, from `adding(3)`.
UNMARKED = Path(__file__).parents[1] / "fixtures" / "unmarked_pair"


def pointing_at(location, offset=4, length=8):
    entry = {1: str(location), 2: np.int64(offset), 3: np.int64(length)}
    return wire.with_weight(wire.tensor("w", data=b"", slots={12: [entry]}), wire.ADD, quant_type=0)


@pytest.fixture
def folder(tmp_path):
    inner = tmp_path / "model"
    inner.mkdir()
    for path in (inner / "net.msw", tmp_path / "model.msw"):
        np.float32([0, 1, 2]).tofile(path)
    (inner / "inside").symlink_to("net.msw")
    (inner / "outside").symlink_to(tmp_path / "model.msw")
    (inner / "up").symlink_to(tmp_path)
    os.mkfifo(inner / "pipe")
    return inner


@pytest.mark.parametrize("location", ["net.msw", "./net.msw", "inside"])
def test_weights_beside_the_model(folder, location):
    model = read_model(pointing_at(location), folder)
    assert model.has_external_data
    assert_array_equal(model.graph.nodes[0].inputs[1].data, [1, 2])


def test_weights_must_lie_in_the_models_folder(folder):
    for location in ("../model.msw", "outside", "up/model.msw", folder.parent / "model.msw"):
        with pytest.raises(ModelError, match="outside the model's folder"):
            read_model(pointing_at(location), folder)


@pytest.mark.parametrize("location", ["missing.msw", "pipe", "", "nul\0"])
def test_weights_must_be_a_regular_file(folder, location):
    with pytest.raises(FileError, match="tensor 'w': cannot read its weights"):
        read_model(pointing_at(location), folder)


@pytest.mark.parametrize(("offset", "length"), [(8, 8), (-4, 8), (0, -1), (0, 1 << 60)])
def test_weights_must_lie_within_their_file(folder, offset, length):
    with pytest.raises(ModelError, match="which has 12"):
        read_model(pointing_at("net.msw", offset, length), folder)


def test_a_model_in_memory_has_no_folder():
    with pytest.raises(FileError, match="load the model from its file"):
        read_model(pointing_at("net.msw"))


def adding(amount):
    graph = Graph()
    addend = graph.constant(np.full(500, amount, np.float32))
    graph.outputs = [graph.add(create("AddFusion", {}), graph.input("x", (500,)), addend)]
    return graph


@pytest.mark.parametrize(
    ("threshold", "files"), [(1 << 20, ["né t.ms"]), (2000, ["né t.ms", "né t.msw"])]
)
def test_large_models_spill_into_a_second_file(tmp_path, threshold, files):
    save_model(adding(3), tmp_path / "né t.ms", external_from=threshold)
    assert sorted(os.listdir(tmp_path)) == files
    (y,) = ohai.Model(tmp_path / "né t.ms").predict(np.ones(500, np.float32))
    assert_array_equal(y, np.full(500, 4))


def test_a_failed_save_leaves_the_old_weights(tmp_path):
    (tmp_path / "net.msw").write_bytes(b"old")
    (tmp_path / "net.ms").mkdir()
    with pytest.raises(FileError, match=r"net\.ms'"):
        save_model(adding(3), tmp_path / "net.ms", external_from=0)
    assert sorted(os.listdir(tmp_path)) == ["net.ms", "net.msw"]
    assert (tmp_path / "net.msw").read_bytes() == b"old"


def amount_added(path):
    return ohai.Model(path, 1).predict(np.zeros(500, np.float32))[0][0]


@pytest.fixture(params=["marked", "unmarked"])
def pair(request, tmp_path):
    """The path of a model that adds 3, with its weights beside it."""
    if request.param == "marked":
        save_model(adding(3), tmp_path / "net.ms", external_from=0)
    else:
        shutil.copytree(UNMARKED, tmp_path, dirs_exist_ok=True)
    assert amount_added(tmp_path / "net.ms") == 3
    return tmp_path / "net.ms"


@pytest.mark.parametrize("stale", ["net.ms", "net.msw"])
def test_a_mix_of_two_versions_is_refused(pair, stale):
    old = pair.with_name(stale).read_bytes()
    save_model(adding(4), pair, external_from=0)
    pair.with_name(stale).write_bytes(old)
    with pytest.raises(ModelError, match="weights of another model or version"):
        ohai.Model(pair)


def save_and_die(graph, path, steps):
    calls = itertools.count()

    def dying(real):
        def call(*arguments, **options):
            if next(calls) == steps:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        return call

    for name in ("fsync", "link", "replace", "unlink"):
        setattr(os, name, dying(getattr(os, name)))
    save_model(graph, path, external_from=0)


def test_a_save_that_is_killed_at_any_step_leaves_one_whole_version(pair):
    present = 3
    for steps in itertools.count():
        wanted = 4 + steps
        status = in_child(functools.partial(save_and_die, adding(wanted), pair, steps))
        assert amount_added(pair) in (present, wanted)
        present = amount_added(pair)
        if status != -signal.SIGKILL:
            break
    assert (status, present) == (0, wanted) and steps > 5
    assert sorted(os.listdir(pair.parent)) == ["net.ms", "net.msw"]


def test_saves_at_the_same_time_leave_one_whole_version(pair):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: save_model(adding(n), pair, external_from=0), range(10, 42)))
    assert amount_added(pair) in range(10, 42)
    assert sorted(os.listdir(pair.parent)) == ["net.ms", "net.msw"]


def test_a_load_that_a_save_overtakes_gives_the_new_version(pair, monkeypatch):
    real = os.open

    def overtaken(path, *more, **options):
        if str(path).endswith(".msw"):
            monkeypatch.undo()
            save_model(adding(4), pair, external_from=0)
        return real(path, *more, **options)

    monkeypatch.setattr(os, "open", overtaken)
    assert amount_added(pair) == 4


def test_the_weights_of_a_private_model_are_private(tmp_path):
    save_model(adding(3), tmp_path / "net.ms", mode=0o600)
    save_model(adding(4), tmp_path / "net.ms", external_from=0)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]
