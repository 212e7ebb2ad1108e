import re
import sys

from helpers.c_programs import ROOT, run

EXAMPLES = ROOT / "examples" / "python"
DIGITS = ROOT / "examples" / "digits"


def accuracy(script, *arguments):
    printed = run(sys.executable, EXAMPLES / script, *arguments).stdout
    return int(re.search(r"accuracy: (\d+) of 360", printed)[1])


def test_serve():
    assert accuracy("serve.py") > 350


def test_dask_on_its_own_cluster():
    assert accuracy("dask_evaluate.py", "--workers=2") > 350


def test_dask_at_an_address(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from dask_evaluate import local_cluster

    with local_cluster(1) as cluster:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        assert accuracy("dask_evaluate.py", "--address", cluster.scheduler_address) > 350
        assert cluster.scheduler.n_tasks > 0


def test_the_throughput_benchmark_runs():
    script = ROOT / "benchmarks" / "throughput.py"
    printed = run(sys.executable, script, DIGITS / "digits.ms", "--seconds=0.05", "--rounds=1")
    assert re.findall(r"(\w+): .* \d+\.\d\dx", printed.stdout) == ["threads", "manager"]
