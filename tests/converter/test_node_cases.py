"""The cases that ship with onnx: each converts and is right, or is refused by name."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import ohai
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


@pytest.mark.parametrize(
    ("with_constants", "step"), [(False, 1), (True, 4)], ids=["as given", "dynamic, with weights"]
)
def test_cases_are_right_or_refused(cases, with_constants, step):
    cases = cases[::step]
    refused, wrong = [], {}
    for case in cases:
        try:
            check(case, with_constants)
        except Unconvertible as error:
            assert any(node.op_type in str(error) for node in case.model.graph.node)
            refused.append(case.name)
        except (AssertionError, ohai.Error) as error:
            wrong[case.name] = " ".join(str(error).split())[:200]
    assert not wrong
    assert len(refused) < 0.15 * len(cases), refused
