"""Each TensorFlow Lite operator, against LiteRT's reference kernels."""

import re
import struct
from pathlib import Path

import pytest
from ai_edge_litert.interpreter import OpResolverType
from helpers.tflite_cases import CASES, floats, single, x
from helpers.tflite_sources import check

from ohai.converter.tflite.rules import CUSTOM_RULES, RULES


@pytest.mark.parametrize(("kind", "operands", "settings", "out"), CASES)
def test_an_operator_agrees_with_litert(kind, operands, settings, out):
    # The reference kernel's window lacks its last channel, unlike the one that models run on.
    is_plain = kind == "LOCAL_RESPONSE_NORMALIZATION"
    kernels = OpResolverType.BUILTIN if is_plain else OpResolverType.BUILTIN_REF
    check(*single(kind, operands, settings, out), kernels=kernels)


@pytest.mark.parametrize(("kernel", "padding", "plane"), [(2, 1, 8), (3, 1, 8), (3, 2, 9)])
def test_mediapipes_transposed_convolution(kernel, padding, plane):
    operands = x(1, 4, 4, 3), floats(2, kernel, kernel, 3), floats(2)
    settings, shape = struct.pack("<3i", padding, 2, 2), (1, plane, plane, 2)
    net, arrays = single("Convolution2DTransposeBias", operands, settings, "float32", shape)
    check(net, arrays, kernels=OpResolverType.AUTO)  # Only XNNPACK has it.


def test_every_rule_has_a_case():
    elsewhere = {"IF", "WHILE", "STABLEHLO_COMPOSITE", "UNIDIRECTIONAL_SEQUENCE_LSTM"}
    elsewhere |= {"QUANTIZE", "DEQUANTIZE", "Convolution2DTransposeBias"}
    assert {*RULES, *CUSTOM_RULES} - {each.values[0] for each in CASES} == elsewhere


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[3] / "docs/tflite.md").read_text()
    listed = re.search(r"## Operators\s+(.*?)\.", manual, re.DOTALL)[1]
    assert set(re.split(r",\s", listed)) == {*RULES, "DENSIFY"}
