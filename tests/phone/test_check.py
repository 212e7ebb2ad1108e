import numpy as np
import pytest
from helpers.command_line import ohai, refusal
from helpers.phone_cases import (
    CASES,
    EVERY,
    IMAGE,
    PHONES,
    POOL,
    WHEEL,
    floats,
    ints,
    op,
    suppression,
)

from ohai import Error
from ohai.analysis import check
from ohai.format.writer import save_model, write_model
from ohai.ops.attributes import RoundMode
from ohai.shapes.survey import input_types

each_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def asked(case):
    return {"x0": case.shapes[-1]} if case.shapes else {}


def made_up(rng, given):
    data = rng.standard_normal(given.shape) if given.dtype.kind == "f" else np.ones(given.shape)
    return data.astype(given.dtype)


def saved(folder, step):
    save_model(step.graph(), folder / "m.ms")
    return folder / "m.ms"


@each_case
def test_a_rule_faults_one_form_for_some_releases(case):
    (finding,) = check(case.faulty.graph(), asked(case))
    assert (finding.severity, finding.releases) == (case.severity, case.releases)
    assert not check(case.faulty.graph(), asked(case), set(EVERY) - set(case.releases))
    assert not (case.sound and check(case.sound.graph(), asked(case)))


@each_case
def test_the_real_runtime_does_what_a_rule_claims_to_have_seen(real, case):
    for step in filter(None, (case.faulty, case.sound)):
        graph, rng = step.graph(), np.random.default_rng(0)
        findings = check(graph, asked(case), WHEEL)
        if findings and not findings[0].run_on:
            continue
        shapes = [{"x0": shape} for shape in case.shapes] or [{}]
        samples = [[made_up(rng, given) for given in input_types(graph, each)] for each in shapes]
        try:
            fault = real.fault(write_model(graph), samples)
        except Error:  # ohai cannot run it either.
            assert findings
        else:
            assert bool(fault) == bool(findings), fault


def test_each_release_gets_a_verdict(tmp_path):
    path = saved(tmp_path, CASES["slopes"].faulty)
    first, *verdicts = ohai("check", path, status=1).out.splitlines()
    assert first.startswith("refused: node 'PReLUFusion-op1' (PReLUFusion): ")
    assert first.endswith("(run on 2.0.0; read in 2.1-oh4.1)")
    assert ["will not run" in line for line in verdicts] == [True, True, False, False]
    assert "2.1 (OpenHarmony 5.0) should run it" in verdicts[2]


@pytest.mark.parametrize("name", ["2.1", "2.1.0", "2.7"])
def test_one_release_is_judged_alone(tmp_path, name):
    path = saved(tmp_path, CASES["slopes"].faulty)
    (line,) = ohai("check", path, "--release", name, "--strict").out.splitlines()
    assert "should run it" in line


def test_json_names_releases_and_evidence(tmp_path):
    path = saved(tmp_path, CASES["spoiled input"].faulty)
    report = ohai("check", path, "--json", "--release=2.0", "--release=2.7", status=1).json
    assert report["releases"] == {name: {"errors": 1, "warnings": 0} for name in ("2.0.0", "2.7")}
    (finding,) = report["findings"]
    assert (finding["releases"], finding["run_on"]) == (["2.0.0", "2.7"], ["2.0.0"])


def test_an_unknown_release_is_refused_with_the_known_ones(tmp_path):
    path = saved(tmp_path, op("Neg", (2,)))
    assert "2.1 (OpenHarmony 5.0)" in refusal("check", path, "--release", "5", status=2)


def test_a_warning_withholds_should_run(tmp_path):
    path = saved(tmp_path, CASES["outer maximum"].faulty)
    assert "should run" not in ohai("check", path).out
    ohai("check", path, "--strict", status=1)


def test_a_rule_sees_the_shapes_that_are_asked_for(tmp_path):
    pool = op("AvgPoolFusion", (1, -1, -1, 1), round_mode=RoundMode.CEIL, **POOL)
    ohai("check", saved(tmp_path, pool), "--shape", "1,5,5,1")
    ohai("check", saved(tmp_path, pool), "--shape", "1,6,5,1", status=1)


def test_a_fault_at_some_sizes_is_a_warning_until_they_are_given():
    (finding,) = check(CASES["narrow image"].faulty.graph())
    assert finding.severity == "warning"


@pytest.mark.parametrize(
    ("step", "severities"),
    [
        (op("Dropout", IMAGE), ["refused"]),
        (op("Dropout", IMAGE, outputs=2), ["wrong"]),
        (op("Dropout", IMAGE, outputs=2, used=(0,)), []),
    ],
)
def test_dropout_needs_a_mask_that_nothing_reads(step, severities):
    assert [finding.severity for finding in check(step.graph(), releases=PHONES)] == severities
    assert [finding.severity for finding in check(step.graph(), releases=WHEEL)] == ["refused"]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (op("Reshape", (1,), ints()), "empty constant"),
        (op("Range", floats(0), (1,), floats(1)), "keeps its first shape"),
        (op("Shape", op("Neg", suppression(classes=1))), "keep the count"),
    ],
)
def test_faults_of_sizes(step, words):
    (finding,) = check(step.graph())
    assert words in finding.message
