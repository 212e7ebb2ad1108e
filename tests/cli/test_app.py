import os
import pty
import subprocess
import sys

import pytest
from helpers.command_line import HOSTILE, ohai, refusal, write_node

from ohai import __version__
from ohai.ops.arithmetic import AddFusion
from ohai.ops.unary import Abs

COMMANDS = [
    "convert",
    "inspect",
    "run",
    "compare",
    "check",
    "benchmark",
    "benchmark-train",
    "devices",
]


def process(*arguments, before="", **options):
    code = f"import runpy, sys; {before}\nrunpy.run_module('ohai', run_name='__main__')"
    return subprocess.run([sys.executable, "-c", code, *arguments], timeout=120, **options)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_plain_when_piped(command):
    assert command in ohai().out
    text = ohai(command, "--help").out
    assert f"Usage: ohai {command}" in text and text.isascii() and "\x1b" not in text


def test_version():
    assert ohai("--version").out == f"ohai {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["frobnicate"], 2, "frobnicate"),
        (["inspect"], 2, "ohai inspect --help"),
        (["inspect", "absent.ms"], 1, "cannot read 'absent.ms'"),
        (["inspect", "net.onnx"], 1, "an ONNX model"),
        (["check", "."], 2, "cannot read '.'"),
        (["inspect", "net.ms", "--shape", "image:1,a"], 1, "'1,a' is not a shape"),
        (["run", "net.ms", "x.bin", "--shape", f"0,{10**20},8,3"], 1, "must be at most"),
        (["convert", "--fmk=ONNX", "net.onnx", "--outputFile=./"], 255, "names a folder"),
        (["inspect", "net.ms", "--shape", "other:1"], 1, "no input 'other'"),
    ],
)
def test_a_failure_is_one_line(net, arguments, status, words):
    assert words in refusal(*arguments, status=status)


def test_an_empty_file_is_not_an_empty_batch(folder):
    (folder / "x.bin").touch()
    assert "is empty" in refusal("run", write_node("m.ms", Abs(), (-1, 2)), "x.bin")


def test_a_scalar_has_a_place_among_the_shapes():
    ohai("benchmark", write_node("m.ms", AddFusion(), (), (-1,)), "--inputShapes=:3")


def test_a_missing_extra_is_named(net):
    done = process(
        "convert",
        "net.onnx",
        "--shape",
        "1,3,8,8",
        before="sys.modules['onnx'] = None",
        capture_output=True,
    )
    assert done.returncode == 1
    assert done.stderr == b"ohai: this needs the package onnx: pip install onnx\n"


def test_a_terminal_shows_names_as_they_are():
    write_node("m.ms", Abs(), (2,), name=HOSTILE)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    assert process("inspect", "m.ms", stdout=theirs, env=environment).returncode == 0
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "─" in shown and HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\n") in shown


def test_a_closed_pipe_ends_the_command_quietly(net):
    reading, writing = os.pipe()
    os.close(reading)
    done = process("inspect", "net.ms", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_devices(folder, monkeypatch):
    (folder / "sim.ini").write_text("[device]\nname = NPU_sim\n")
    monkeypatch.setenv("OHAI_SIM_DEVICE", "sim.ini")
    first = ohai("devices", "--json").json[0]
    assert (first["name"], first["type"]) == ("NPU_sim", "ACCELERATOR")
    assert ohai("devices").row("NPU_sim")[1] == str(first["id"])
