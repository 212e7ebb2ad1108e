"""A small language model, as ONNX Runtime's model builder writes it, generating a reply."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

import ohai
from benchmarks.contest import Failure
from benchmarks.measures.applications import Predict, onnxruntime_predictor
from benchmarks.measures.bench import Bench, output_of
from benchmarks.results import Row, threads_text
from ohai.converter.deviation import relative_error
from ohai.graph import Array

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROMPT_TOKENS, _NEW_TOKENS = 16, 64
# The builder lets ONNX Runtime round the input of each product to 8 bits.
_TOLERANCE = 0.15


def four_bit_weights(bench: Bench) -> Iterator[Row]:
    """The prompt counts too. Every engine is fed the same tokens, and its best reply is taken."""
    source, real = _built(bench, "int4"), _built(bench, "fp32")
    four, eight = source.with_suffix(".ms"), real.with_suffix(".ms")
    ohai.convert(source, four, warn=lambda message: None)
    ohai.convert(real, eight, quantize="weights", warn=lambda message: None)
    empty = _empty_caches(source)
    for threads in (1, 2):
        engines = {
            "onnxruntime": onnxruntime_predictor(source, threads),
            "4 bits": _predictor(four, threads),
            "8 bits": _predictor(eight, threads),
        }
        seconds, scores = dict.fromkeys(engines, np.inf), {}
        for _ in range(bench.rounds):
            for name, predict in engines.items():
                start = time.perf_counter()
                scores[name] = _reply(predict, empty)
                seconds[name] = min(seconds[name], time.perf_counter() - start)
        if not relative_error(scores["4 bits"], scores["onnxruntime"]) <= _TOLERANCE:
            raise Failure("ohai on SmolLM2: its scores differ from ONNX Runtime's")
        times = ", ".join(f"{name} {each * 1e3:.0f}" for name, each in seconds.items())
        print(f"  SmolLM2, {threads}T, ms: {times}", file=sys.stderr)
        ours, setting = seconds["4 bits"], f"4-bit weights, {threads_text(threads)}"
        yield Row(
            f"SmolLM2-135M generating {_NEW_TOKENS} tokens, {setting}, against ONNX Runtime",
            seconds["onnxruntime"] / ours,
            f"{_NEW_TOKENS / ours:.0f} tokens/s",
        )
        yield Row("The same against ohai's 8-bit weights", seconds["8 bits"] / ours)


def _built(bench: Bench, precision: str) -> Path:
    folder = bench.store.folder / "published" / _MODEL / precision
    if not folder.exists():
        weights = snapshot_download(_MODEL, local_dir=folder.parent / "weights")
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, precision)
            builder = [bench.peers_python, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
            output_of([*builder, "-p", precision, "-i", weights, "-o", draft, "-c", scratch])
            draft.replace(folder)
    return folder / "model.onnx"


def _predictor(path: Path, threads: int) -> Predict:
    model = ohai.Model(path, threads)
    return lambda inputs: model.predict(**inputs)


def _empty_caches(source: Path) -> dict[str, Array]:
    """In the order of the outputs that follow the scores."""
    decoder = json.loads(source.with_name("genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    layers = range(decoder["num_hidden_layers"])
    return {f"past_key_values.{i}.{kind}": empty for kind in ("key", "value") for i in layers}


def _reply(predict: Predict, caches: dict[str, Array]) -> Array:
    """The scores of the last step."""
    tokens = np.random.default_rng(0).integers(1000, 20000, (1, _PROMPT_TOKENS + _NEW_TOKENS))
    done = 0
    for length in range(_PROMPT_TOKENS, _PROMPT_TOKENS + _NEW_TOKENS):
        new, mask = tokens[:, done:length], np.ones((1, length), np.int64)
        scores, *kept = predict({"input_ids": new, "attention_mask": mask, **caches})
        caches, done = dict(zip(caches, kept, strict=True)), length
    return scores
