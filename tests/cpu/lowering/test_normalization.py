import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, WIDTHS, Case, Placed, check, constant
from helpers.patterns import rms_norm
from helpers.single_node import normal

from ohai.graph import Format

ROWS = {"begin_norm_axis": -1, "begin_params_axis": -1}


def test_rows_of_every_length(engine):
    for length in [*WIDTHS, 2049, 8200]:
        case = Case()
        x, gamma = case.place(normal(7, length) * 3), case.place(constant(normal(length)))
        results = [
            case("Softmax", case("Neg", x), axis=(-1,)),
            case("LogSoftmax", x, axis=-1),
            *case("LayerNormFusion", x, gamma, normal(length, seed=1), **ROWS, outputs=3),
            case("MulFusion", rms_norm(case, x), gamma),
        ]
        softmax, *_ = case.check(engine, *results)
        np.testing.assert_allclose(softmax.sum(-1, np.float64), 1, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_axis(engine, layout):
    case, shape = Case(), (3, 5, 9)
    x = case.place(Placed(normal(*shape), layout))
    results = [case("Softmax", x, axis=(axis,)) for axis in range(3)]
    for norm, parameters in np.ndindex(3, 3):
        axes = {"begin_norm_axis": norm, "begin_params_axis": parameters, "epsilon": 0.1}
        gamma, beta = (Placed(normal(*shape[parameters:], seed=n), layout) for n in (1, 2))
        results.append(case("LayerNormFusion", x, gamma, beta, **axes))
    case.check(engine, *results)


def test_softmax_of_extreme_values(engine):
    x = np.tile(normal(11), (6, 1))
    x[0] += 1e4
    x[1, :10], x[2], x[3, 10], x[4, 0], x[5, 1:] = -np.inf, -np.inf, np.nan, np.inf, -3e38
    check(engine, "Softmax", x, axis=(1,))
    check(engine, "LogSoftmax", x[:5], axis=1)


def test_a_large_mean_does_not_swamp_the_variance(engine):
    check(engine, "LayerNormFusion", normal(3, 777) + 1000, **ROWS, tolerance=2e-4)


@pytest.mark.parametrize("label", [Format.NHWC, Format.NCHW])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_channel_norms(engine, layout, label):
    case = Case()
    x = case.place(Placed(normal(2, 18, 5, 18), layout))
    gamma, beta, mean = (case.place(normal(18, seed=seed)) for seed in range(3))
    variance, shared = case.place(1 + normal(18) ** 2), {"epsilon": 0.1, "layout": label}
    results = [
        case("InstanceNorm", x, gamma, beta, **shared),
        case("InstanceNorm", x, **shared),
        *(case("GroupNormFusion", x, gamma, beta, num_groups=n, **shared) for n in (1, 2, 6)),
        case("BatchNorm", x, mean, variance),
        *case("FusedBatchNorm", x, gamma, beta, mean, variance, outputs=5),
    ]
    case.check(engine, *results)
