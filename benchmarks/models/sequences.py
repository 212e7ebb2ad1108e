"""Transformers, an LSTM, and a network so small that only the call costs time."""

from __future__ import annotations

import math

from benchmarks.models.net import Net

# Every integer input is drawn from below this, which all the tables of embeddings exceed or meet.
TOKENS = 1024
_SPLIT_HEADS = (0, 2, 1, 3)


def _attend(net: Net, queries: str, keys: str, values: str, size: int) -> str:
    """The keys come transposed."""
    scores = net.op("Div", net.op("MatMul", queries, keys), net.constant(math.sqrt(size)))
    y = net.op("MatMul", net.op("Softmax", scores, axis=-1), values)
    return net.transpose(y, *_SPLIT_HEADS)


def _encoder(net: Net, length: int, width: int, heads: int, layers: int) -> list[str]:
    ids, size = net.input("ids", (1, length), "int32"), width // heads
    x = net.op("Gather", net.random((2048, width), 1), ids, axis=0, width=width)
    x = net.layer_norm(net.op("Add", x, net.random((1, length, width), 0.5)))
    for _ in range(layers):
        queries, keys, values = (
            net.transpose(net.reshape(net.linear(x, width), 1, length, heads, size), *order)
            for order in (_SPLIT_HEADS, (0, 2, 3, 1), _SPLIT_HEADS)
        )
        y = net.reshape(_attend(net, queries, keys, values, size), 1, length, width)
        x = net.layer_norm(net.op("Add", net.linear(y, width), x))
        y = net.linear(net.linear(x, width * 4, "gelu"), width)
        x = net.layer_norm(net.op("Add", y, x))
    return [x]


def minilm_l6(net: Net) -> list[str]:
    return _encoder(net, length=128, width=384, heads=12, layers=6)


def odd_encoder(net: Net) -> list[str]:
    return _encoder(net, length=77, width=203, heads=7, layers=4)


def decoder(net: Net) -> list[str]:
    """One token of GPT-2's smallest size. Gives the scores, then the caches for the next step."""
    width, heads, size = 768, 12, 64
    words, places = net.random((50257, width), 0.05), net.random((1024, width), 0.05)
    word = net.op("Gather", words, net.input("token", (1, 1), "int32"), axis=0, width=width)
    x = net.op("Add", word, net.op("Gather", places, net.input("position", (1, 1), "int32")))
    caches = []
    for layer in range(12):
        y = net.layer_norm(x)
        queries, *fresh = (
            net.transpose(net.reshape(net.linear(y, width), 1, 1, heads, size), *_SPLIT_HEADS)
            for _ in range(3)
        )
        keys, values = (
            net.op("Concat", net.input(f"{name}{layer}", (1, heads, "past", size)), new, axis=2)
            for name, new in zip(("keys", "values"), fresh, strict=True)
        )
        caches += [keys, values]
        y = _attend(net, queries, net.transpose(keys, 0, 1, 3, 2), values, size)
        x = net.op("Add", x, net.linear(net.reshape(y, 1, 1, width), width))
        x = net.op("Add", x, net.linear(net.linear(net.layer_norm(x), width * 4, "gelu"), width))
    return [net.op("MatMul", net.layer_norm(x), net.transpose(words, 1, 0)), *caches]


def lstm(net: Net) -> list[str]:
    steps, hidden = 100, 256
    x = net.input("features", (steps, 1, hidden))
    for _ in range(2):
        weights = [net.random((1, 4 * hidden, hidden), hidden**-0.5) for _ in range(2)]
        y = net.op("LSTM", x, *weights, net.random((1, 8 * hidden), 0.05), hidden_size=hidden)
        x = net.op("Squeeze", y, net.constant([1], "int64"))
    return [x]


def mlp_tiny(net: Net) -> list[str]:
    x = net.dense(net.dense(net.input("features", (1, 32)), 64, "relu"), 64, "relu")
    return [net.op("Softmax", net.dense(x, 10), axis=-1)]
