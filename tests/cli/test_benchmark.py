import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers.command_line import HOSTILE, ohai, refusal, write_node
from helpers.single_node import normal

from ohai import Model
from ohai.ops.arithmetic import AddFusion
from ohai.ops.slicing import Unstack
from ohai.ops.unary import Abs
from ohai.train import Trainer, make_trainable

TIMES = (
    r"Model = \w+\.ms, NumThreads = 1, "
    r"MinRunTime = [\d.]+ ms, MaxRuntime = [\d.]+ ms, AvgRunTime = [\d.]+ ms"
)


def test_the_lines_that_scripts_match(net, folder):
    flags = "--numThreads=1", "--modelType=MindIR", "--enableFp16=false", "--inputShapes=2,8,8,3"
    lines = ohai("benchmark", f"--modelFile={folder}/net.ms", *flags).out.splitlines()
    assert re.fullmatch(r"PrepareTime = [\d.]+ ms", lines[0]) and re.fullmatch(TIMES, lines[1])
    assert lines[2:] == ["Run Benchmark net.ms Success."]


def test_a_profile_counts_the_timed_runs(net):
    done = ohai("benchmark", "--modelFile=net.ms", "--timeProfiling=true", "--loopCount=4")
    assert done.row("opName") == ["opName", "avg(ms)", "percent", "calledTimes", "opTotalTime"]
    assert (done.row("conv1")[3], done.row("Conv2DFusion")[3]) == ("4", "8")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--device=GPU", "--device=GPU"),
        ("--device=typo", "no device 'typo'"),
        ("--perfProfiling=true", "--perfProfiling"),
        ("--cpuCoreList=0,4096", "no core '4096'"),
        ("--provider=tensorrt", "--provider"),
        ("--nnrtPerformanceMode=5", "--nnrtPerformanceMode"),
        ("--loopCount=0", "--loopCount"),
        ("--inputShapes=1,8,8,3:1", "2 shapes, for 1 inputs"),
        ("--inDataFile=absent.bin", "absent.bin"),
    ],
)
def test_any_failure_is_255(net, flag, words):
    done = ohai("benchmark", "--modelFile=net.ms", flag, status=255)
    assert words in done.err and done.err.endswith("Run Benchmark net.ms Failed : -1\n")


def check(text, *flags, status):
    """Against the outputs 1, 2, 4 and 0."""
    write_node("m.ms", Abs(), (2, 2), name="my output")
    np.float32([1, -2, 4, 0]).tofile("x.bin")
    Path("y.txt").write_bytes(text.encode())
    files = "--inDataFile=x.bin", "--benchmarkDataFile=y.txt"
    return ohai("benchmark", "--modelFile=m.ms", *files, *flags, status=status)


@pytest.mark.parametrize(
    ("values", "flag", "status", "words"),
    [
        ("1 2 4 0", "--cosineDistanceThreshold=0.999", 0, "node/tensor my output : 0%"),
        ("1 2.5 4 0", "--accuracyThreshold=21", 0, "all nodes/tensors: 20%"),
        ("2 2.5 4 0", "--accuracyThreshold=21", 255, "is too big: 35%"),
        ("1 2 4 nan", "--accuracyThreshold=99", 255, "NaN"),
        (
            "4 2 1 0",
            "--accuracyThreshold=999 --cosineDistanceThreshold=0.9",
            255,
            "0.571429 is below",
        ),
        ("1 2 4", "", 255, "line 2: 'my output' is [2,2,1], and has 3 values"),
        ("1 2 4,5 0", "", 255, "'4,5' is not a number"),
    ],
)
def test_accuracy(values, flag, status, words):
    done = check(f"\ufeffmy output 3 2 2 1 \r\n{values}\r\n\r\n", *flag.split(), status=status)
    assert words in done.out + done.err


@pytest.mark.parametrize(
    ("heading", "words"), [("other 2 2 2", "lists 'other'"), ("my output 1 4", "has [4]")]
)
def test_expected_values_must_be_the_models(heading, words):
    assert words in check(f"{heading}\n1 2 4 0\n", status=255).err


def test_dumps(net, monkeypatch):
    settings = {
        "dump_mode": 1,
        "path": "d",
        "net_name": "n",
        "input_output": 2,
        "kernels": ["head"],
    }
    Path("dump.json").write_text(json.dumps({"common_dump_settings": settings}))
    monkeypatch.setenv("MINDSPORE_DUMP_CONFIG", "dump.json")
    done = ohai("benchmark", "net.ms", "--input", "x.npy", "--loops", 1)
    (dumped,) = Path(re.search("Dumped file is saved to : (.*)", done.out)[1]).iterdir()
    np.testing.assert_allclose(np.fromfile(dumped, np.float32), net[0], atol=1e-5)
    assert "Dumped" not in ohai("benchmark", "net.ms", "--profile").out


@pytest.mark.parametrize("device", ["NNRT", "Auto", "NPU_sim"])
def test_on_a_device(net, monkeypatch, device):
    Path("sim.ini").write_text("[device]\nname = NPU_sim\nexcept_operators = MatMulFusion\n")
    monkeypatch.setenv("OHAI_SIM_DEVICE", "sim.ini")
    np.savez("y.npz", scores=net)
    done = ohai("benchmark", "net.ms", f"--device={device}", "--input=x.bin", "--expected=y.npz")
    assert "Device = NPU_sim, NodesOnDevice = 5 of 6" in done.out


def test_training_takes_each_batch_in_each_epoch(net):
    make_trainable("net.ms", "train.ms", batch_size=2, learning_rate=0.01)
    images, labels = normal(3, 2, 8, 8, 3), np.int32([[0, 1], [2, 3], [4, 0]])
    images.tofile("in1.bin"), labels.tofile("in2.bin")
    trainer = Trainer("train.ms")
    for batch in [*zip(images, labels, strict=True)] * 2:
        trainer.step(*batch)
    (scores,) = trainer.evaluate(images[0])
    scores.tofile("out1.bin")

    flags = "benchmark-train", "--modelFile=train.ms", "--inDataFile=in", "--expectedDataFile=out"
    done = ohai(*flags, "--epochs=2", "--exportFile=more", "--inferenceFile=tuned")
    assert re.search(TIMES, done.out) and done.out.count("Mean bias of all") == 5
    np.testing.assert_allclose(Model("tuned.ms").predict(images[0])[0], scores, atol=1e-4)
    assert "too big" in ohai(*flags, "--epochs=1", status=255).err
    labels[:2].tofile("in2.bin")
    assert "[3, 2] batches" in refusal(*flags, status=255)


def test_a_comma_may_be_part_of_a_path(folder):
    write_node("m.ms", AddFusion(), (2,), (2,))
    (folder / "a,b").mkdir()
    np.save("a,b/c,d.npy", [1, 2])
    np.save("y.npy", [2, 4])
    for given in ("a,b/c,d.npy,a,b/c,d.npy", "x1=a,b/c,d.npy, x0=a,b/c,d.npy"):
        ohai("benchmark", "m.ms", "--input", given, "--expected=y.npy")


@pytest.mark.parametrize("name", ["y", "../a\\b", HOSTILE])
@pytest.mark.parametrize("select", [False, True])
def test_what_run_saved_is_checked_against(name, select):
    write_node("m.ms", Unstack(), (2, 3), name=name, outputs=2)
    np.save("x.npy", normal(2, 3))
    np.save("other.npy", normal(2, 3, seed=1))
    ohai("run", "m.ms", "x.npy", "-o", "y.npz", *["--select", name] * select)
    ohai("benchmark", "m.ms", "--input=x.npy", "--expected=y.npz")
    ohai("benchmark", "m.ms", "--input=other.npy", "--expected=y.npz", status=255)
