"""Answers a question with a small language model. README.md tells how to make its folder."""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

import ohai


def generate(model, prompt, heads, head_size):
    """Yields the likeliest next token, without end."""
    names = [info.name for info in model.outputs]
    empty = np.zeros((1, heads, 0, head_size), np.float32)
    caches = {name.replace("present", "past_key_values"): empty for name in names[1:]}
    new, length = prompt, 0
    while True:
        length += len(new)
        mask = np.ones((1, length), np.int32)
        scores, *kept = model.predict(input_ids=np.int32([new]), attention_mask=mask, **caches)
        caches = dict(zip(caches, kept, strict=True))
        new = [int(scores[0, -1].argmax())]
        yield new[0]


def main():
    from transformers import AutoTokenizer, TextStreamer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=200, help="the longest answer")
    arguments = parser.parse_args()

    config = json.loads((arguments.folder / "genai_config.json").read_text())["model"]
    decoder, ends = config["decoder"], np.ravel(config["eos_token_id"])
    tokenizer = AutoTokenizer.from_pretrained(arguments.folder)
    model = ohai.Model(arguments.folder / "model.ms")

    chat = [{"role": "user", "content": arguments.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    tokens = generate(model, prompt, decoder["num_key_value_heads"], decoder["head_size"])
    printer = TextStreamer(tokenizer)
    for token in itertools.islice(tokens, arguments.tokens):
        if token in ends:
            break
        printer.put(np.array([token]))
    printer.end()


if __name__ == "__main__":
    main()
