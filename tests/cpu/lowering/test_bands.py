import random

import pytest
from helpers.engines import all_values, types_of
from helpers.native_cases import LAYOUTS, Case, Placed, constant
from helpers.single_node import normal

from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.fused import Chain
from ohai.passes.optimize import fuse

KINDS = ["Conv2DFusion", "Conv2DFusion", "Conv2dTransposeFusion", "MaxPoolFusion", "AvgPoolFusion"]


def add_layer(case, x, shape, pick):
    kind, channels = pick(KINDS), shape[3]
    kernel, stride = (pick([1, 2, 3, 3, 5]), pick([1, 3, 3])), (pick([1, 1, 1, 2, 3]), 1)
    if "Pool" in kind:
        return case(kind, x, kernel_size=kernel, strides=stride, pad_mode=PadMode.SAME)
    groups = pick([1, 1, channels])
    outputs = pick([3, 8, 17]) if groups == 1 else 1
    filters = (groups * outputs, *kernel, channels // groups)
    if kind == "Conv2dTransposeFusion":
        filters = (channels, *kernel, outputs)
    pads = (pick([0, 1, 6]), pick([0, 1, 6]), 1, 1)
    attributes = {
        "group": groups,
        "stride": stride,
        "dilation": (pick([1, 1, 2]), 1),
        "pad_mode": PadMode.PAD if shape[1] > 12 and pick([True, False]) else PadMode.SAME,
        "pad_list": pads if kind == "Conv2DFusion" else (1, 0, 0, 0),
        "activation_type": ActivationType[pick(["NO_ACTIVATION", "NO_ACTIVATION", "TANH"])],
    }
    w, bias = constant(normal(*filters) / 4), constant(normal(groups * outputs))
    return case(kind, x, w, bias, **attributes)


@pytest.mark.usefixtures("small_cache", "checked_arena")
def test_random_chains_of_layers(engine):
    chained = 0
    for seed in range(24):
        pick, case = random.Random(seed).choice, Case()
        shape = (pick([1, 1, 2]), pick([13, 31, 50]), pick([4, 9]), pick([1, 3, 8]))
        x = case.place(Placed(normal(*shape), pick(LAYOUTS)))
        for _ in range(pick([2, 3, 5])):
            x = add_layer(case, x, shape, pick)
            shape = all_values(case.returning(x), case.arrays)[x].shape
            if pick([True, False, False]):
                x = case("AddFusion", x, Placed(normal(*shape), pick(LAYOUTS)))
        if seed % 3 == 0:
            x = case("PReLUFusion", x, constant(normal(shape[3])))
        case.check(engine, x)
        nodes = fuse(case.graph, types_of(case.arrays)).nodes
        chained += any(isinstance(node.op, Chain) for node in nodes)
    assert chained > 12
