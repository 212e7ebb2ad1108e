"""A short seeded run of tools/fuzz, without the sanitizers. `make fuzz` is the long one."""

import contextlib
import signal
import subprocess
from random import Random

import pytest

import ohai
from tools.fuzz import campaign, seeds
from tools.fuzz.mutations import spoil_bytes
from tools.fuzz.parsers import PARSERS

MUTANTS = 400


def test_mutated_models_run_or_are_refused(tmp_path):
    seeds.write_own(tmp_path / "seeds")
    folders = [tmp_path / "seeds", campaign.ROOT / "tests/fixtures/exports"]
    entries = campaign.run(tmp_path / "journal.tsv", range(MUTANTS), folders, {})
    assert [entry for entry in entries if entry.is_finding] == []
    outcomes = [entry.outcome for entry in entries]
    assert len(outcomes) == MUTANTS
    assert min(outcomes.count("passed"), outcomes.count("refused")) > MUTANTS // 5


@pytest.mark.parametrize(
    ("stage", "status", "stderr", "is_finding"),
    [
        ("build", -signal.SIGPROF, "", True),
        ("run", -signal.SIGPROF, "", False),
        ("run", -signal.SIGSEGV, "", True),
        ("run", 1, "SUMMARY: AddressSanitizer: heap-buffer-overflow gemm.c:7", True),
    ],
)
def test_a_workers_death_is_noted_and_the_rest_go_on(
    tmp_path, monkeypatch, stage, status, stderr, is_finding
):
    journal = tmp_path / "journal.tsv"

    def dying_worker(command, **options):
        with journal.open("a") as file:
            file.write(f"{command[4]}\tseed.ms\t{stage} ")
        return subprocess.CompletedProcess(command, status, stderr=stderr)

    monkeypatch.setattr(subprocess, "run", dying_worker)
    entries = campaign.run(journal, range(3, 5), [], {})
    assert [(entry.number, entry.is_finding) for entry in entries] == [
        (3, is_finding),
        (4, is_finding),
    ]


@pytest.mark.parametrize("name", PARSERS)
def test_parsers_take_or_refuse_spoiled_input(name):
    (parse, examples), random = PARSERS[name], Random(0)
    for example in examples:
        parse(example)
        for _ in range(150):
            with contextlib.suppress(ohai.Error):
                parse(spoil_bytes(random, example))
