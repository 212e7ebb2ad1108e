import itertools

import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, SPECIALS, WIDTHS, Case, Placed
from helpers.single_node import normal


def choices(case, x, axis, length):
    results = []
    for name, count in itertools.product(["ArgMaxFusion", "ArgMinFusion"], {1, min(3, length)}):
        results += case(name, x, axis=axis, top_k=count, outputs=2)
    results.append(case("ArgMinFusion", x, axis=axis, top_k=1, out_max_value=True))
    for count, ranked in ((length, True), ((length + 1) // 2, False)):
        results += case("TopKFusion", x, count, axis=axis, sorted=ranked, outputs=2)
    return results


def test_ties_and_special_values_at_every_width(engine):
    random = np.random.default_rng(0)
    for width in [*WIDTHS[::2], 1000]:
        case = Case()
        values = random.choice(SPECIALS, (5, width))
        values[0], values[1] = np.nan, random.choice([0.0, -0.0], width)
        x = case.place(values)
        outputs = *choices(case, x, 0, 5), *choices(case, x, -1, width)
        case.check(engine, *outputs, tolerance=0, wide=False)


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8", "bool"])
def test_every_axis_and_layout(engine, dtype):
    for layout, axis in zip(LAYOUTS, itertools.cycle(range(3))):
        case, values = Case(), normal(3, 21, 19, dtype=dtype)
        if dtype == "int32":
            values[1:] = np.iinfo(dtype).min
        x = case.place(Placed(values, layout))
        case.check(engine, *choices(case, x, axis, values.shape[axis]), tolerance=0, wide=False)
