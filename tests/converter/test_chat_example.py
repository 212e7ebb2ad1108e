"""The example's loop, on a tiny model with the inputs and operators of a real one."""

import itertools
import runpy
from pathlib import Path

import numpy as np
from helpers.onnx_sources import reference, source

import ohai

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat" / "generate.py"
MODEL = """(int64[B,S] input_ids, int64[B,T] attention_mask,
    float[B,1,P,D] "past_key_values.0.key", float[B,1,P,D] "past_key_values.0.value")
    => (float[] logits, float[] "present.0.key", float[] "present.0.value") {
    count = ReduceSum<keepdims=0>(attention_mask, one) last = Sub(count, one)
    shape = Shape<start=1>(attention_mask) length = Squeeze(shape)
    lasts = Cast<to=6>(last) total = Cast<to=6>(length)
    x = Gather(words, input_ids)
    qkv = com.microsoft.MatMulNBits<K=32, N=64, block_size=32>(x, levels, scales)
    y, "present.0.key", "present.0.value" =
        com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>
        (qkv, , , "past_key_values.0.key", "past_key_values.0.value", lasts, total, cos, sin)
    z = com.microsoft.SkipSimplifiedLayerNormalization(x, y, gamma)
    logits = MatMul(z, head) }"""


def test_steps_with_a_cache_give_what_the_whole_text_gives():
    random = np.random.default_rng(0)
    shapes = {"words": (50, 32), "scales": (64, 1), "gamma": (32,), "head": (32, 50)}
    turns = np.arange(32, dtype="float32")[:, None] / np.arange(1, 9, dtype="float32")
    model = source(
        MODEL,
        **{name: random.standard_normal(shape, "float32") / 8 for name, shape in shapes.items()},
        levels=random.integers(0, 256, (64, 1, 16), np.uint8),
        cos=np.cos(turns),
        sin=np.sin(turns),
        one=np.int64([1]),
    )
    generate, prompt = runpy.run_path(str(EXAMPLE))["generate"], [3, 1, 4]
    tokens = generate(ohai.Model(ohai.convert(model).to_bytes()), prompt, 1, 16)
    answer = list(itertools.islice(tokens, 12))

    text, empty = np.int64([prompt + answer[:-1]]), np.zeros((1, 1, 0, 16), np.float32)
    names = [info.name for info in model.graph.input]
    feeds = dict(zip(names, [text, np.ones_like(text), empty, empty], strict=True))
    assert reference(model).run(None, feeds)[0][0, 2:].argmax(1).tolist() == answer
    assert len(set(answer)) > 3
