"""Download the pretrained models and export them to ONNX, with sample inputs.

    python benchmarks/pretrained/export.py CACHE [NAME ...]

Needs torch, transformers and onnxscript, but not ohai. For each model this writes
NAME.onnx and NAME.0.npz, NAME.1.npz, ...: inputs by name, at each shape to check.
"""

from __future__ import annotations

import argparse
import os
import shutil
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

DYNAMIC = torch.export.Dim.DYNAMIC


def save_samples(path: Path, samples: list[dict[str, torch.Tensor]]) -> None:
    for index, sample in enumerate(samples):
        arrays = {name: tensor.numpy() for name, tensor in sample.items()}
        np.savez(path.with_suffix(f".{index}.npz"), **arrays)


def export(module, path, samples, outputs, dynamic_shapes=None) -> None:
    """Trace on the last sample, which must have no dynamic dimension of 0 or 1."""
    torch.onnx.export(
        module.eval(),
        tuple(samples[-1].values()),
        path,
        input_names=list(samples[-1]),
        output_names=outputs,
        dynamic_shapes=dynamic_shapes,
        dynamo=True,
    )
    save_samples(path, samples)


def minilm(path: Path) -> None:
    def sample(batch, length):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[1:, length // 2 :] = 0
        return {
            "input_ids": torch.randint(1000, 30000, (batch, length)),
            "attention_mask": mask,
            "token_type_ids": torch.zeros_like(mask),
        }

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    save_samples(path, [sample(1, 128), sample(1, 16), sample(8, 37)])


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the parameter names of timm's, which needs a torchvision built for this very torch."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet18(path: Path) -> None:
    model = ResNet18()
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(load_file(weights))
    samples = [{"image": torch.randn(batch, 3, 224, 224)} for batch in (1, 3)]
    export(model, path, samples, ["logits"], ({0: DYNAMIC},))


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    samples = [{"pixel_values": torch.randn(batch, 3, 224, 224)} for batch in (1, 2)]
    export(model, path, samples, ["logits"], ({0: DYNAMIC},))


class CachedLanguageModel(nn.Module):
    """Tokens and each layer's past keys and values in; logits and the longer cache out."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, *past):
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))


def distilgpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]

    def sample(batch, length, past):
        shape = (batch, config.n_head, past, config.n_embd // config.n_head)
        return {
            "input_ids": torch.randint(0, config.vocab_size, (batch, length)),
            "attention_mask": torch.ones(batch, past + length, dtype=torch.int64),
            **{f"past.{part}": torch.randn(shape) for part in parts},
        }

    tokens, cache = {0: DYNAMIC, 1: DYNAMIC}, {0: DYNAMIC, 2: DYNAMIC}
    export(
        CachedLanguageModel(model),
        path,
        [sample(1, 1, 64), sample(1, 32, 0), sample(2, 3, 5)],
        ["logits", *(f"present.{part}" for part in parts)],
        (tokens, tokens, (cache,) * len(parts)),
    )


class Transcriber(nn.Module):
    """A spectrogram and the tokens so far in; logits out."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, features, tokens):
        return self.model(features, decoder_input_ids=tokens, use_cache=False).logits


def whisper(path: Path) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    samples = [
        {"features": torch.randn(1, 80, 3000) / 2, "tokens": torch.randint(0, 50000, (1, length))}
        for length in (4, 1, 19)
    ]
    export(Transcriber(model), path, samples, ["logits"], (None, {1: DYNAMIC}))


MODELS = {make.__name__: make for make in (minilm, resnet18, vit, distilgpt2, whisper)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path, help="the folder to write to")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or MODELS:
        torch.manual_seed(0)
        MODELS[name](arguments.cache / f"{name}.onnx")


if __name__ == "__main__":
    main()
