import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import c_models
from helpers.c_programs import ROOT, compile_c, run
from numpy.testing import assert_allclose, assert_array_equal

import ohai
from ohai import limits
from ohai.diagnostics import Probe, read_dump_config, replay
from ohai.errors import ConfigError, RunError
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion
from ohai.ops.unary import Neg, Sqrt
from ohai.passes.quantizer import quantize_dynamic
from ohai.train import Trainer, make_trainable

DIGITS = ROOT / "examples" / "digits"
FEATURES = np.float32([[1, 2, 3, 4]])


def chain(*steps):
    graph = Graph()
    x = graph.input("x", (-1,))
    for name, op in steps:
        x = graph.add(op, x, name=name)
    graph.outputs = [x]
    return ohai.Model(graph)


def names(dump):
    return sorted(path.name for path in Path(dump.directory).iterdir())


def test_no_node_is_planned_on_its_own_time(monkeypatch):
    class ForbidPlanning(Probe):
        def before(self, node, inputs):
            monkeypatch.setattr(limits.working_bytes, "value", 0)

    model, image = ohai.Model(DIGITS / "digits.ms"), np.ones((1, 8, 8, 1))
    expected = model.predict(image)
    model.attach(ForbidPlanning())
    assert_allclose(model.predict(image), expected, rtol=1e-5, atol=1e-5)


def test_a_probe_sees_training_steps():
    trainer = Trainer(
        make_trainable(c_models.dense(with_shares=False), loss="mse", optimizer="sgd")
    )
    profile = trainer.attach(ohai.Profile())
    trainer.step(FEATURES, np.zeros((1, 3)))
    assert "SGD" in [timing.name for timing in profile.by_type()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"nodes": ["shares"]}, ["shares_input_0_shape_1_3", "shares_output_0_shape_1_3"]),
        ({"tensors": "outputs"}, ["scores_output_0_shape_1_3", "shares_output_0_shape_1_3"]),
        (
            {"nodes": "scores", "tensors": "inputs"},
            ["scores_input_0_shape_1_4", "scores_input_1_shape_4_3", "scores_input_2_shape_3"],
        ),
        ({"tensors": "none"}, []),
    ],
)
def test_a_dump_holds_the_chosen_tensors_of_the_latest_run(options, expected, tmp_path):
    model = ohai.Model(c_models.dense())
    dump = model.attach(ohai.Dump(tmp_path, **options))
    model.predict(np.ones((5, 4)))
    model.predict(FEATURES)
    assert names(dump) == [f"{stem}_Float32_NHWC.bin" for stem in expected]
    for path in tmp_path.glob("0/scores_output*"):
        assert_array_equal(np.fromfile(path, np.float32), [21, 12, 3])


@pytest.mark.parametrize("kind", [ohai.Profile, ohai.Dump])
def test_clearing_the_output_does_not_fail_later_runs(kind, tmp_path):
    model = chain(("a", Neg()))
    probe = model.attach(kind(tmp_path / "out"))
    model.predict([1])
    written = names(probe)
    for clear in shutil.rmtree, lambda out: [path.unlink() for path in out.glob("0/*")]:
        clear(tmp_path / "out")
        assert_array_equal(model.predict([1])[0], [-1])
        assert names(probe) == written


def test_a_probe_that_cannot_write_does_not_hide_why_a_run_failed(tmp_path, capfd):
    class Failing(Probe):
        def before(self, node, inputs):
            raise RunError("the real reason")

    model = chain(("a", Neg()))
    model.attach(Failing())
    model.attach(ohai.Profile(tmp_path / "out"))
    (tmp_path / "out").rmdir()
    (tmp_path / "out").touch()
    with pytest.raises(RunError, match="the real reason"):
        model.predict([1])
    assert "cannot create the folder" in capfd.readouterr().err


def test_any_node_names_give_distinct_files_inside_the_folder(tmp_path):
    odd = ["../../up", "/root", "a/b", "a.b", "a.b", "..", "é" * 300, "line\nbreak\0", "\udcff"]
    model = chain(*((name, Neg()) for name in odd))
    dump = model.attach(ohai.Dump(tmp_path / "deep" / "er", tensors="outputs"))
    model.predict([1])
    assert len(names(dump)) == len(list(tmp_path.rglob("*.bin"))) == len(odd)
    assert all(name.isprintable() and not name.startswith(".") for name in names(dump))


def test_a_name_that_no_node_has_is_reported_once(tmp_path, capfd):
    model = chain(("a", Neg()))
    model.attach(ohai.Dump(tmp_path, ["a", "typo"]))
    model.predict([1]), model.predict([1])
    assert capfd.readouterr().err.count("nothing was dumped for 'typo'") == 1


def test_a_failed_node_is_saved_as_a_model_that_fails_alike(tmp_path):
    model = ohai.Model(c_models.scatter())
    dump = model.attach(ohai.Dump(tmp_path, tensors="none"))
    with pytest.raises(RunError) as original:
        model.predict([[9]])
    (saved,) = dump.faults
    with pytest.raises(RunError) as again:
        replay(Path(saved.model).parent)
    assert str(again.value) == str(original.value)


@pytest.mark.parametrize("nan", [False, True])
def test_the_first_nan_is_saved_on_request(nan, tmp_path):
    graph = Graph()
    x = graph.add(Neg(), graph.input("x", (2,)))
    root = graph.add(Sqrt(), x, name="net/root")
    graph.outputs = [graph.add(AddFusion(), root, root)]
    model = ohai.Model(graph)
    dump = model.attach(ohai.Dump(tmp_path, tensors="none", nan=nan))
    for values in [-1, -4], [-4, 1], [1, 1]:
        model.predict(values)
    assert names(dump) == ["nan_net.root"] * nan
    if nan:
        assert_array_equal(replay(tmp_path / "0" / "nan_net.root")[0], [2, np.nan])


def test_a_node_that_cannot_stand_alone_is_only_named(tmp_path, capfd):
    class Spoil(Probe):
        def after(self, node, inputs, outputs):
            if node.name == "scores":
                outputs[0][...] = np.nan

    model = ohai.Model(quantize_dynamic(c_models.dense()))
    dump = model.attach(ohai.Dump(tmp_path, tensors="none", nan=True))
    model.attach(Spoil())
    model.predict(FEATURES)
    assert dump.faults == []
    assert "(MatMulFusion) gave the first NaN, and cannot be saved" in capfd.readouterr().err


def upstream_config(folder, **changes):
    settings = {"dump_mode": 1, "path": str(folder), "kernels": ["shares"], "input_output": 2}
    path = folder / "dump.json"
    path.write_text(json.dumps({"common_dump_settings": settings | changes}), "utf-8-sig")
    return path


def test_upstreams_configuration_numbers_a_folder_for_each_model(tmp_path, monkeypatch):
    monkeypatch.setenv("MINDSPORE_DUMP_CONFIG", str(upstream_config(tmp_path)))
    for _ in range(2):
        ohai.Model(c_models.dense()).predict(FEATURES)
    found = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.bin"))
    assert found == [f"default/{n}/shares_output_0_shape_1_3_Float32_NHWC.bin" for n in (0, 1)]


@pytest.mark.parametrize(
    "changes",
    [{"dump_mode": 0}, {"dump_mode": 2}, {"path": None}, {"input_output": 3}, {"kernels": [1]}],
    ids=str,
)
def test_a_bad_configuration_names_the_file_and_the_key(changes, tmp_path):
    with pytest.raises(ConfigError, match=rf"dump\.json.*'{next(iter(changes))}'"):
        read_dump_config(upstream_config(tmp_path, **changes))


def test_the_environment_probes_an_unchanged_c_program(tmp_path):
    program = compile_c(ROOT / "examples" / "c" / "classify.c", tmp_path)
    (tmp_path / "three.bin").write_bytes((DIGITS / "test.bin").read_bytes()[: 3 * 65])
    environment = {"OHAI_PROFILE": "times", "OHAI_DUMP": "tensors", "OHAI_DUMP_TENSORS": "Outputs"}
    done = run(program, DIGITS / "digits.ms", "three.bin", cwd=tmp_path, env=environment)
    assert " of 3 held-out" in done.stdout
    events = json.loads((tmp_path / "times/digits/0/trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("run") == 3
    events = [event for event in events if event["cat"] not in ("run", "planning")]
    assert (tmp_path / "times/digits/0/profile.txt").read_text().startswith("runs: 3\n")
    assert len(list(tmp_path.glob("tensors/digits/0/*_output_0_*"))) == len(events) / 3


def test_a_plain_run_imports_none_of_this():
    script = f"import sys, ohai; ohai.Model({str(DIGITS / 'digits.ms')!r}); print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).stdout.split()
    assert "ohai.runtime.model" in loaded
    assert not [name for name in loaded if name.startswith(("ohai.diagnostics", "ohai.serving"))]
