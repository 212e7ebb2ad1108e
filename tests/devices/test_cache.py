"""The compilation cache, and its files as a stored format."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.simulation import NAME, assert_computes_chain, build, chain, int32s
from helpers.single_node import normal

from ohai.devices.cache import Cache
from ohai.errors import DeviceError
from ohai.format.writer import save_model

# Format 1, CacheVersion 7, the digest "abc", and the executables "first" and "second".
FORMAT_1 = Path(__file__).with_name("format1cache.nncache")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cache é").mkdir()
    return tmp_path / "cache é"


@pytest.fixture
def compiles(simulate, folder):
    """Builds and checks a model of two partitions, and tells how many were compiled."""
    device = simulate(except_operators="Abs")

    def count(seed=0, **arguments):
        before = device.counts["compile"]
        model = build(chain(seed=seed), CachePath=str(folder), **arguments)
        assert model.device is device
        assert_computes_chain(model, seed=seed)
        return device.counts["compile"] - before

    return count


def test_a_second_build_does_not_compile(compiles):
    assert [compiles(), compiles()] == [2, 0]


def test_an_empty_path_means_no_cache(simulate, folder, monkeypatch):
    device = simulate()
    monkeypatch.chdir(folder)
    build(CachePath="")
    assert device.counts["compile"] == 1
    assert not list(folder.iterdir())


def test_versions_only_go_up(compiles, simulate, folder):
    assert [compiles(CacheVersion=text) for text in ("2", " +2.9", "3", "4294967299")] == [
        2,
        0,
        2,
        0,
    ]
    simulate()
    for older in ("2", "none"):
        with pytest.raises(DeviceError, match="CacheVersion 3, which is newer"):
            build(cpu=False, CachePath=str(folder), CacheVersion=older)


def test_another_model_or_option_under_the_same_name_is_compiled_again(compiles):
    assert [compiles(seed, ModelName="net") for seed in (0, 1, 1, 0)] == [2, 2, 0, 2]
    assert compiles(ModelName="net", options={"priority": 2}) == 2


def test_models_without_names_share_a_directory(compiles):
    for expected in (2, 0):
        assert [compiles(0, CacheVersion="5"), compiles(1), compiles(2)] == [expected] * 3


def test_updates_of_a_model_without_a_name_do_not_pile_up(compiles, folder):
    for seed in range(20):
        compiles(seed)
    assert len(list(folder.iterdir())) == 17


def test_the_first_releases_cache_is_loaded(compiles, folder, monkeypatch):
    monkeypatch.setattr("ohai.devices.compiler.__version__", "0.1.0")
    shutil.copy(FORMAT_1.with_name("chaincache.nncache"), folder / "cache.nncache")
    assert compiles() == 0


def test_names_share_a_directory_and_cannot_leave_it(compiles, folder):
    names = ["a", "../b", "c" * 300, b"\xff\0x"]
    for expected in (2, 0):
        for seed, name in enumerate(names):
            assert compiles(seed, ModelName=name) == expected
    assert len(list(folder.iterdir())) == len(names)


def test_damage_costs_only_a_compilation(compiles, folder):
    compiles()
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-30], whole.replace(b"simulated", b"stimulate"), b"PK" * 99):
        file.write_bytes(damaged)
        assert [compiles(), compiles()] == [2, 0]


def test_no_changed_byte_is_believed(folder):
    whole, cache = FORMAT_1.read_bytes(), Cache(str(folder), "", 7, "abc")
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 8
        (folder / "cache.nncache").write_bytes(damaged)
        assert cache.read().items() <= {"first": b"\0\1", "second": b"two"}.items()


def test_files_of_the_first_format_are_read_and_written_alike(folder, simulate):
    saved = {"first": b"\0\1", "second": b"two"}
    Cache(str(folder), "new", 7, "abc").add(saved)
    assert (folder / "newcache.nncache").read_bytes() == FORMAT_1.read_bytes()
    shutil.copy(FORMAT_1, folder)
    assert Cache(str(folder), "format1", 7, "abc").read() == saved
    simulate()
    with pytest.raises(DeviceError, match="CacheVersion 7"):
        build(cpu=False, CachePath=str(folder), ModelName="format1")


def test_a_slow_writer_does_not_replace_a_newer_version(folder):
    older, newer = (Cache(str(folder), "", version, "abc") for version in (1, 2))
    assert older.read() == {}
    newer.add({"piece": b"new"})
    older.add({"piece": b"old"})
    assert newer.read() == {"piece": b"new"}


def test_a_cache_that_cannot_be_written_is_only_a_warning(compiles, folder, capfd):
    (folder / "cache.nncache").mkdir()
    assert compiles() == 2
    assert "was not cached" in capfd.readouterr().err


def test_each_listed_shape_is_cached(simulate, folder):
    device = simulate()
    for _ in range(2):
        model = build(CachePath=str(folder), InputDims=int32s(-1, 4), DynamicDims=int32s(2, 5))
        assert_computes_chain(model, normal(5, 4))
    assert (device.counts["compile"], device.counts["load"]) == (2, 2)


def test_two_processes_can_fight_over_one_file(compiles, folder, tmp_path):
    script = """if True:
        import sys, ohai
        from ohai.devices import DeviceOptions
        extensions = [("CachePath", sys.argv[3]), ("ModelName", "net")]
        for priority in [0, 1] * 10:
            options = DeviceOptions(sys.argv[1], 0, priority, False, extensions)
            assert ohai.Model(sys.argv[2], 1, device=options).device
    """
    save_model(chain(), tmp_path / "chain.ms")
    command = [sys.executable, "-c", script, NAME, tmp_path / "chain.ms", folder]
    rivals = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(2)]
    assert [(rival.communicate()[1], rival.returncode) for rival in rivals] == [(b"", 0)] * 2
    assert [file.name for file in folder.iterdir()] == ["netcache.nncache"]
    last = build(
        tmp_path / "chain.ms", CachePath=str(folder), ModelName="net", options={"priority": 1}
    )
    assert last.device.counts["compile"] == 0
