import os

import numpy as np
import pytest
from helpers import ms_wire as wire
from numpy.testing import assert_array_equal

import ohai
from ohai.errors import FileError, ModelError
from ohai.format.reader import read_model
from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.registry import create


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
