import math

import numpy as np
import pytest
from helpers.single_node import (
    floats,
)

from ohai.ops.erf import erf


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_is_within_a_few_rounding_errors(dtype):
    x = np.concatenate([np.linspace(-7, 7, 20001), np.geomspace(1e-4, 1, 500)]).astype(dtype)
    expected = [math.erf(value) for value in x.tolist()]
    assert erf(x).dtype == dtype
    np.testing.assert_allclose(erf(x).astype(float), expected, rtol=3 * float(np.finfo(dtype).eps))


def test_special_values():
    result = erf(floats([np.inf, -np.inf, np.nan, 1e-30, -0.0]))
    np.testing.assert_allclose(result, [1, -1, np.nan, 2e-30 / math.sqrt(math.pi), 0], rtol=1e-6)
    assert np.signbit(result[-1])
