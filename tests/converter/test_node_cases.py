"""The cases that ship with onnx: each converts and is right, or is refused by name."""

import os
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import ohai
from ohai.converter import fixed_sizes
from ohai.converter.refusals import Unconvertible

TYPES = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    return [
        case
        for case in found
        if not re.search("_expanded|bernoulli", case.name)
        and all(not node.domain for node in case.model.graph.node)
        and all(
            info.type.tensor_type.elem_type in TYPES
            for info in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def check(case, with_constants):
    """`with_constants` makes all inputs but the first weights, and that one's sizes dynamic."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    if with_constants and inputs:
        for info, array in zip(model.graph.input[1:], inputs[1:], strict=False):
            model.graph.initializer.append(numpy_helper.from_array(array, info.name))
        inputs = inputs[:1]
        if inputs[0].dtype == np.float32:
            for size in model.graph.input[0].type.tensor_type.shape.dim:
                size.dim_param = "any"
        inputs = [x.transpose(0, 2, 3, 1) if x.ndim == 4 else x for x in inputs]
    conversion = ohai.convert(model, None, "NHWC" if with_constants else "NCHW", warn=[].append)
    results = ohai.Model(conversion.to_bytes(), threads=1).predict(*inputs)
    for got, expected, value in zip(results, outputs, conversion.graph.outputs, strict=True):
        assert got.shape == expected.shape
        assert got.dtype == value.type.dtype
        assert got.dtype == expected.dtype or (got.dtype, expected.dtype) == (np.int32, np.int64)
        np.testing.assert_allclose(got, expected, rtol=case.rtol, atol=max(case.atol, 1e-6))


def refusals(cases, with_constants=False):
    """The names of the cases that are refused. The others must be right."""
    refused, wrong = set(), {}
    for case in cases:
        try:
            check(case, with_constants)
        except Unconvertible as error:
            assert any(node.op_type in str(error) for node in case.model.graph.node)
            refused.add(case.name)
        except (AssertionError, ohai.Error) as error:
            wrong[case.name] = " ".join(str(error).split())[:200]
    assert not wrong
    return refused


def listed(file_name, cases):
    names = Path(__file__).with_name(file_name).read_text().split()
    return {case.name for case in cases}.intersection(names)


def sample(cases, step):
    """By name, so that a new case in onnx changes nothing for the others."""
    return [case for case in cases if zlib.crc32(case.name.encode()) % step == 0]


def test_every_case_with_its_sizes_built_in(cases, monkeypatch):
    # The search for axes that may stay open converts a model up to ten times.
    monkeypatch.setattr(fixed_sizes, "most_resizable", lambda convert: convert(()).result)
    assert refusals(cases) == listed("refused_cases.txt", cases)


def test_cases_with_their_axes_left_open(cases):
    cases = sample(cases, int(os.environ.get("OHAI_NODE_CASE_STEP", 23)))
    assert refusals(cases) == listed("refused_cases.txt", cases)


def test_cases_with_dynamic_sizes_and_weights(cases):
    cases = sample(cases, 8)
    assert refusals(cases, with_constants=True) == listed("refused_dynamic_cases.txt", cases)
