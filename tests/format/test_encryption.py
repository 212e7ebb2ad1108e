"""Encrypted models: upstream's container, and that nothing plain and no key gets out."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from helpers import command_line
from helpers.c_programs import ROOT
from helpers.simulation import X, assert_computes_chain, chain

import ohai
from ohai.devices import DeviceOptions
from ohai.errors import InputError, LimitError, ModelError, UnsupportedError
from ohai.format import encryption
from ohai.format.writer import save_model, write_model
from ohai.train import Trainer, make_trainable

KEY = "00112233445566778899aabbccddeeff"
WRONG = KEY[::-1]
# From MindSpore Lite 2.0.0's converter: x times the numbers 0 to 11, in four rows.
UPSTREAM = {"lower_case.ms": KEY, "upper_case.ms": "0A1B2C3D4E5FA0B1C2D3E4F5aBCdEF9F"}
FIXTURES = ROOT / "tests" / "fixtures" / "encrypted"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(chain(), "secret.ms", key=KEY)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def pieces(content):
    """Decrypted as the format's description says, with another of the library's interfaces."""
    while content:
        magic, tag, following, iv_size, iv, size = struct.unpack_from("<I16sII16sI", content)
        assert (magic, following, iv_size) == (0x7F3A5ED8, 24 + size, 16)
        reader = Cipher(algorithms.AES(bytes.fromhex(KEY)), modes.GCM(iv, tag)).decryptor()
        yield iv, reader.update(content[48 : 48 + size]) + reader.finalize()
        content = content[48 + size :]


@pytest.mark.parametrize(("name", "key"), UPSTREAM.items())
def test_the_real_converters_files_open(name, key):
    x = np.float32([[1, 2, 3, 4]])
    (y,) = ohai.Model(FIXTURES / name, key=key).predict(x)
    np.testing.assert_array_equal(y, x @ np.arange(12).reshape(4, 3))


def test_a_long_model_is_cut_into_blocks_that_share_no_iv(monkeypatch):
    monkeypatch.setattr(encryption, "PIECE_SIZE", 300)
    save_model(chain(), "long.ms", key=KEY.upper())
    ivs, parts = zip(*pieces(Path("long.ms").read_bytes()), strict=True)
    assert b"".join(parts) == write_model(chain()) and len(set(ivs)) == len(parts) > 2
    assert_computes_chain(ohai.Model("long.ms", key=KEY))


@pytest.mark.parametrize("key", [KEY, KEY.upper(), KEY.encode(), bytes.fromhex(KEY)])
def test_a_key_is_digits_or_bytes(key):
    assert_computes_chain(ohai.Model(Path("secret.ms").read_bytes(), key=key))


def test_the_manager_and_the_memory_query_take_a_key():
    with ohai.ModelManager() as manager:
        assert_computes_chain(manager.model(manager.load("secret.ms", key=KEY)))
    assert ohai.memory_needs("secret.ms", key=KEY) == ohai.memory_needs(write_model(chain()))


@pytest.mark.parametrize(
    ("key", "kind", "message"),
    [
        (None, ModelError, "an encrypted model.*give its key"),
        (WRONG, ModelError, "'secret.ms': cannot decrypt the model: the key is wrong"),
        (KEY[:-1], InputError, "16 bytes, or 32 hexadecimal digits"),
        (KEY[:-1] + "g", InputError, "16 bytes, or 32 hexadecimal digits"),
        ("", InputError, "16 bytes"),
    ],
)
def test_a_bad_key_is_one_error_that_does_not_show_it(key, kind, message):
    with pytest.raises(kind, match=message) as failure:
        ohai.Model("secret.ms", key=key)
    assert KEY[:8] not in str(failure.value) and WRONG[:8] not in str(failure.value)


def test_any_damage_is_found():
    content, key = (FIXTURES / "lower_case.ms").read_bytes(), encryption.Key(KEY)
    unused = range(40, 44)  # Of the IV, in a file of that release.
    flipped = (
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for at in range(len(content))
        if at not in unused
    )
    cut = (content[:size] for size in range(len(content)))
    for damaged in (*flipped, *cut, content + b"\0", write_model(chain())):
        with pytest.raises(ModelError):
            key.decrypt(damaged)


def test_nothing_plain_reaches_the_disk(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("OHAI_DUMP", "dump")
    device = DeviceOptions("onnxruntime-cpu", extensions=[("CachePath", ".")])
    model = ohai.Model("secret.ms", device=device, key=KEY)
    assert_computes_chain(model)
    assert model.device is not None
    with pytest.raises(UnsupportedError, match="not dumped"):
        model.attach(ohai.Dump("dump"))
    with pytest.raises(UnsupportedError, match="cannot be pickled"):
        pickle.dumps(model)
    with pytest.raises(LimitError, match="cannot be encrypted"):
        save_model(chain(), "large.ms", external_from=0, key=KEY)
    assert files_in(tmp_path) == ["secret.ms"]
    log = capfd.readouterr().err
    assert "not cached" in log and "not dumped" in log


def test_a_trainer_exports_with_the_key_that_it_was_given(monkeypatch, tmp_path):
    monkeypatch.setenv("OHAI_DUMP", "dump")
    content = encryption.Key(KEY).encrypt(make_trainable(chain(), loss="mse"))
    trainer = Trainer(content, key=KEY)
    trainer.step(X, np.zeros((2, 3), np.float32))
    trainer.export("tuned.ms")
    np.testing.assert_allclose(
        ohai.Model("tuned.ms", key=KEY).predict(X)[0].sum(-1), [1, 1], rtol=1e-5
    )
    Trainer(trainer.export_bytes(inference_only=False), key=KEY)
    with pytest.raises(UnsupportedError, match="encrypted"):
        trainer.export_micro_weights("weights.bin")
    assert files_in(tmp_path) == ["secret.ms", "tuned.ms"]


def test_an_encrypted_model_is_made_trainable_under_its_key():
    content = make_trainable(ohai.Model("secret.ms", key=KEY), "step.ms", loss="mse")
    assert content == Path("step.ms").read_bytes()
    assert Trainer("step.ms", key=KEY).step(X, np.zeros((2, 3), np.float32)) > 0


@pytest.mark.parametrize(
    "words",
    [
        ["net.onnx", "-o", "out.ms", "--encrypt-key", KEY],
        ["net.ms", "-o", "out.ms", f"--encryptKey={KEY}"],
        ["--fmk=ONNX", "net.onnx", "--outputFile=out", "--encryption=true", f"--encryptKey={KEY}"],
    ],
    ids=["a source", "a plain model", "upstream's flags"],
)
def test_the_commands_encrypt_and_decrypt(words):
    command_line.write_classifier("net.onnx")
    command_line.ohai("convert", "net.onnx")
    said = command_line.ohai("convert", *words)
    ((_, plain),) = pieces(Path("out.ms").read_bytes())
    assert plain == Path("net.ms").read_bytes() and KEY not in said.out + said.err
    command_line.ohai("benchmark", "--modelFile=out.ms", f"--decryptKey={KEY}", "--loopCount=1")
    np.save("x.npy", np.ones((1, 8, 8, 3), np.float32))
    ran = command_line.ohai("run", "out.ms", "x.npy", "--decrypt-key", KEY)
    assert ran.out == command_line.ohai("run", "net.ms", "x.npy").out
    assert "key is wrong" in command_line.refusal("run", "out.ms", "x.npy", "--decryptKey", WRONG)


def test_an_encrypted_model_is_inspected_with_its_key():
    shown = command_line.ohai("inspect", "secret.ms", "--decrypt-key", KEY, "--graph", "net.dot")
    assert "MatMulFusion" in shown.out and "MatMulFusion" in Path("net.dot").read_text()
    assert "a phone's NDK cannot load" in command_line.refusal("check", "secret.ms", status=2)


@pytest.mark.parametrize("flag", ["--encryptKey=", "--encryption=true"])
def test_a_missing_key_never_gives_a_plain_file(flag):
    command_line.write_classifier("net.onnx")
    words = "convert", "--fmk=ONNX", "--modelFile=net.onnx", "--outputFile=out", flag
    assert "key" in command_line.refusal(*words, status=255).lower()
    assert not Path("out.ms").exists()
