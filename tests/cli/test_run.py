import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers.command_line import HOSTILE, ohai, refusal, write_node
from PIL import Image

from ohai.ops.arithmetic import SubFusion
from ohai.ops.unary import Neg

NAMES = ["cat", "café au lait", "[red]dog", "x, y", "emu"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["x.npy"],
        ["x.bin"],
        ["image=x.npy"],
        ["named.npz"],
        ["plain.npz"],
        ["nchw.npy", "--layout", "NCHW"],
    ],
)
def test_each_kind_of_input(net, arguments):
    x = np.load("x.npy")
    np.savez("named.npz", image=x.astype(np.float64), label=3)
    np.savez("plain.npz", x)
    np.save("nchw.npy", x.transpose(0, 3, 1, 2))
    ohai("run", "net.ms", *arguments, "-o", "y.npz")
    np.testing.assert_allclose(np.load("y.npz")["scores"], net, atol=1e-5)


def test_named_inputs_mix_with_ordered_ones_and_raw_files_set_an_open_size():
    write_node("m.ms", SubFusion(), (-1, 2), (-1, 2))
    np.float32([1, 2, 3, 4]).tofile("a.bin")
    np.float32([10, 10, 20, 20]).tofile("b.bin")
    assert ohai("run", "m.ms", "a.bin", "x0=b.bin").row("y")[2:] == ["[2,2]", "9", "8", "17", "16"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "0 inputs were given"),
        (["short.bin"], "has 4 bytes, and float32[1,8,8,3] takes 768"),
        (["nchw.npy"], "add --layout NCHW"),
        (["pickled.npy"], "cannot read arrays"),
        (["imag=x.npy"], "none of the inputs 'image'"),
        (["broken.png"], "not an image"),
        (["x.npy", "--labels", "two.txt"], "2 labels, and there are 5 classes"),
        (["x.npy", "-o", "y.txt"], "must end in .npz"),
    ],
)
def test_bad_inputs(net, arguments, words):
    for name in "short.bin", "broken.png", "two.txt":
        Path(name).write_text("a\nb\n")
    np.save("nchw.npy", np.zeros((1, 3, 8, 8)))
    np.save("pickled.npy", np.array([None]))
    assert words in refusal("run", "net.ms", *arguments)


@pytest.mark.parametrize(("shape", "order"), [((1, 2, 2, 3), (0, 1, 2)), ((1, 3, 2, 2), (2, 0, 1))])
def test_an_image_is_cropped_and_normalised(shape, order):
    write_node("m.ms", Neg(), shape)
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    Image.fromarray(pixels).save("a.PNG")
    ohai(
        "run",
        "m.ms",
        "a.PNG",
        "--resize",
        2,
        "--mean",
        "1,2,3",
        "--scale",
        "1/4",
        "--bgr",
        "-o",
        "y.npy",
    )
    expected = (pixels[:, 1:3, ::-1] - np.float32([1, 2, 3])) / 4
    np.testing.assert_allclose(-np.load("y.npy")[0], expected.transpose(order))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(NAMES).encode()),
        ("a.txt", ("\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n").encode()),
        ("a.txt", "\n".join(NAMES).encode("utf-16")),
        ("a.json", json.dumps(NAMES).encode()),
        ("config.json", json.dumps({"id2label": dict(reversed(list(enumerate(NAMES))))}).encode()),
    ],
)
def test_top_classes(net, name, content):
    Path(name).write_bytes(content)
    lines = ohai("run", "net.ms", "x.npy", "--labels", name, "--softmax").out.splitlines()[2:]
    shares = np.exp(net[0]) / np.exp(net[0]).sum()
    for line, index in zip(lines, np.argsort(-shares), strict=True):
        number, share, label = line.split(None, 2)
        assert (int(number), label) == (index, NAMES[index])
        assert float(share) == pytest.approx(shares[index], abs=1e-4)


def test_an_output_name_is_never_a_path_or_an_escape():
    write_node("m.ms", Neg(), (1,), name=f"../{HOSTILE}")
    np.save("x.npy", [1])
    assert "\x1b" not in ohai("run", "m.ms", "x.npy", "-o", "y.npz").out
    (member,) = zipfile.ZipFile("y.npz").namelist()
    assert ".." not in member.split("/")


@pytest.mark.parametrize(("label", "encoding"), [("金鱼", "gbk"), ("café", "cp1252")])
def test_labels_are_never_garbled(net, label, encoding):
    Path("a.txt").write_text("\n".join([label] * 5), encoding)
    assert "save it as UTF-8" in refusal("run", "net.ms", "x.npy", "--labels", "a.txt")
