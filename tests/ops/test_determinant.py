import numpy as np
import pytest
from helpers.single_node import check, check_refused, floats, normal, onnx_result

from ohai.errors import ShapeError
from ohai.ops.determinant import Det


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 3, 5, 5)])
def test_matches_onnxruntime(shape):
    check(Det(), [normal(*shape)], onnx_result("Det", normal(*shape)))


def test_empty_and_half_matrices():
    check(Det(), [normal(2, 0, 0)], floats([1, 1]))
    check(Det(), [normal(0, 2, 2)], floats([]))
    check(Det(), [np.float16([[1, 2], [3, 4]])], floats(-2))


@pytest.mark.parametrize("shape", [(), (3,), (2, 2, 3)])
def test_only_square_matrices(shape):
    check_refused(Det(), [np.ones(shape, np.float32)], ShapeError, "square matrices")
