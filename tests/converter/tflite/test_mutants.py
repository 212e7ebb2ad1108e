"""Valid flatbuffers with senseless contents are converted or refused, and never crash."""

import contextlib
import copy
import os
from random import Random

import numpy as np
import pytest
from helpers.tflite_cases import CASES, single

import ohai

COUNT = int(os.environ.get("OHAI_RANDOM_MODELS", 150))
NUMBERS = (-(2**31), -2, -1, 0, 0, 1, 1, 2, 3, 7, 65536, 2**31 - 1)


def spoil(random, net):
    (node,), tensor = net.graph.operators, random.choice(net.graph.tensors)
    data, settings = net.model.buffers[tensor.buffer].data, node.builtinOptions
    match random.randrange(7):
        case 0:
            tensor.shape = random.choices((0, 1, 2, 3, 4, 5), k=random.randrange(6))
        case 1:
            tensor.shapeSignature = [random.choice((-1, size)) for size in tensor.shape]
        case 2:
            tensor.type = random.randrange(20)
        case 3:
            indices = range(-1, len(net.graph.tensors))
            node.inputs = random.choices(indices, k=len(node.inputs) + random.randrange(-1, 2))
        case 4 if data is not None and data.size >= 4:
            words = data[: data.size // 4 * 4].view(np.int32).copy()
            words[random.randrange(words.size)] = random.choice(NUMBERS)
            net.model.buffers[tensor.buffer].data = words.view(np.uint8)
        case 5 if settings is not None:
            name = random.choice(list(vars(settings)))
            if type(getattr(settings, name)) in (int, float):
                is_byte = name.endswith(("Function", "Type", "Format", "padding", "mode"))
                setattr(settings, name, random.choice(NUMBERS[1:-2] if is_byte else NUMBERS))
        case 6:
            quantized = net.tensor("int8", grid=(random.choice((0, 1e-40, 0.1, 1e38)), 3))
            tensor.quantization = net.graph.tensors[quantized].quantization
            tensor.type = random.choice((3, 7, 9))


@pytest.mark.filterwarnings("error")
def test_mutants_are_converted_or_refused():
    converted = 0
    for number in range(COUNT):
        random = Random(number)
        net, _ = single(*copy.deepcopy(random.choice(CASES).values))
        for _ in range(random.choice((1, 1, 2, 3))):
            spoil(random, net)
        with contextlib.suppress(ohai.Error):
            ohai.Model(ohai.convert(net.to_bytes(), warn=lambda message: None).to_bytes(), 1)
            converted += 1
    assert COUNT / 5 < converted < COUNT
