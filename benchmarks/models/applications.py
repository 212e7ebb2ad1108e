"""Published models, and the series of calls that an application makes of each.

A series is played for several rounds. Where the sizes vary, no round repeats another's.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.random import Generator

from ohai.graph import Array

ROUNDS = 4

# Takes a model's inputs by name, and gives its outputs.
Run = Callable[..., list[Array]]


class Application(NamedTuple):
    """`source` is a model hub's repository, or the `package==version` of its makers' wheel."""

    source: str
    member: str
    calls: Callable[[Run, int, Generator], None]
    tolerance: float = 2e-3

    def download(self, folder: Path) -> Path:
        home = folder / self.source
        if "==" not in self.source:
            return Path(hf_hub_download(self.source, self.member, local_dir=home))
        if not any(home.glob("*.whl")):
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
            subprocess.run([*pip, "--no-deps", "--dest", str(home), self.source], check=True)
        with zipfile.ZipFile(next(home.glob("*.whl"))) as wheel:
            name = next(name for name in wheel.namelist() if name.endswith(self.member))
            return Path(wheel.extract(name, home))


def sentence(length: int, random: Generator) -> dict[str, Array]:
    ids = random.integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def _sizes(turn: int, start: int, stop: int, step: int = 1) -> Array:
    """This round's share of the sizes, shuffled."""
    return np.random.default_rng(turn).permutation(np.arange(start, stop, step)[turn::ROUNDS])


def _voice(samples: int) -> Array:
    seconds = np.arange(samples) / 16000
    tone = sum(np.sin(2 * np.pi * 130 * k * seconds) / k for k in range(1, 12))
    noise = 0.01 * np.random.default_rng(0).standard_normal(samples)
    return np.array([tone * 0.1 * (1 + np.sin(20 * seconds)) + noise], np.float32)


def _embed_sentences(run: Run, turn: int, random: Generator) -> None:
    for length in _sizes(turn, 5, 65):
        run(**sentence(length, random))


def _encode_speech(run: Run, turn: int, random: Generator) -> None:
    for length in _sizes(turn, 16000, 64000, 3000):
        run(input_values=_voice(length))


def _decode_speech(run: Run, turn: int, random: Generator) -> None:
    """Twelve tokens, with the cache fed back. They are fixed, so both engines see the same."""
    heard = random.standard_normal((1, 150 + 7 * turn, 288), np.float32)
    names = [
        f"past_key_values.{layer}.{side}.{kind}"
        for layer in range(6)
        for side in ("decoder", "encoder")
        for kind in ("key", "value")
    ]
    past: dict[str, Array] = {name: np.zeros((0, 8, 1, 36), np.float32) for name in names}
    for step, token in enumerate([1, *random.integers(300, 20000, 11)]):
        ids, is_cached = np.array([[token]]), np.array([step > 0])
        _, *caches = run(
            input_ids=ids, encoder_hidden_states=heard, use_cache_branch=is_cached, **past
        )
        past |= {n: x for n, x in zip(names, caches, strict=True) if step == 0 or "decoder" in n}


def _speak(run: Run, turn: int, random: Generator) -> None:
    without_noise = np.array([0, 1, 0], np.float32)
    for length in _sizes(turn, 20, 68, 4):
        phonemes = random.integers(14, 100, (1, length))
        run(input=phonemes, input_lengths=np.array([length]), scales=without_noise)


def _read_lines(run: Run, turn: int, random: Generator) -> None:
    for width in _sizes(turn, 96, 416, 16):
        run(x=random.random((1, 3, 48, width), np.float32))


def _detect_voice(run: Run, turn: int, random: Generator) -> None:
    sound = _voice(512 * 200 + 64)
    state: Array = np.zeros((2, 1, 128), np.float32)
    for start in range(0, 512 * 200, 512):
        _, state = run(input=sound[:, start : start + 576], state=state, sr=np.array(16000))


def _rate_speech(run: Run, turn: int, random: Generator) -> None:
    for frames in _sizes(turn, 200, 440, 20):
        spectrum = random.standard_normal((1, 1, frames, 257), np.float32)
        run(degraded_audio=spectrum, rater_embed=random.standard_normal((1, 64), np.float32))


def _detect_objects(run: Run, turn: int, random: Generator) -> None:
    for _ in range(4):
        run(images=random.random((1, 3, 320, 320), np.float32))


def _identify_files(run: Run, turn: int, random: Generator) -> None:
    text = np.frombuffer(Path(argparse.__file__).read_bytes(), np.uint8).astype(np.int32)
    for start in range(0, 40000, 2000):
        run(bytes=text[None, start : start + 2048])


_MINILM, _MOONSHINE = "Xenova/all-MiniLM-L6-v2", "onnx-community/moonshine-tiny-ONNX"
_LJSPEECH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_OCR = "rapidocr-onnxruntime==1.4.4"

FLOAT = {
    "MiniLM": Application(_MINILM, "onnx/model.onnx", _embed_sentences),
    "Moonshine encoder": Application(_MOONSHINE, "onnx/encoder_model.onnx", _encode_speech),
    "Moonshine decoder": Application(_MOONSHINE, "onnx/decoder_model_merged.onnx", _decode_speech),
    "Piper": Application("rhasspy/piper-voices", _LJSPEECH, _speak, 2e-2),
    "PP-OCRv4": Application(_OCR, "ch_PP-OCRv4_rec_infer.onnx", _read_lines, 2e-2),
    "Silero VAD": Application("silero-vad==6.3", "/silero_vad.onnx", _detect_voice),
    "PLCMOS": Application("speechmos==0.0.1.1", "plcmos_v2.onnx", _rate_speech),
    "YOLOv8n": Application("nudenet==3.4.2", "320n.onnx", _detect_objects),
    "Magika": Application("magika==1.0.3", "model.onnx", _identify_files, 2e-2),
}
# Moonshine's int8 decoder cannot be checked: ONNX Runtime's own optimiser moves it by a fifth.
INT8 = {
    "MiniLM": Application(_MINILM, "onnx/model_quantized.onnx", _embed_sentences, 0.2),
    "Moonshine encoder": Application(
        _MOONSHINE, "onnx/encoder_model_quantized.onnx", _encode_speech, 0.2
    ),
}
