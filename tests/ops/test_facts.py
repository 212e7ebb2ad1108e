"""What an operator says of itself, for training, cost counts and rewrites: none may be left out."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
from helpers.single_node import normal

from ohai import ops
from ohai.graph import Operator, TensorType, dtypes
from ohai.ops.arithmetic import AddFusion
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.fused import Chain, Fused, Pointwise, ScaledAttention
from ohai.ops.matmul import Affine, FullConnection, MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Flatten

FAMILIES = {
    module.name: importlib.import_module(f"{ops.__name__}.{module.name}")
    for module in pkgutil.iter_modules(ops.__path__)
}
# Families that hold no layer and whose work is not counted: they move, make or select data, or
# serve a training step. The operators of any other family, a new one too, must give their facts.
UNCOUNTED = """clamped_norms composites control detection dropout elementwise_gradients expanding
    generation guards image indexing joining layout lists losses movement_gradients
    normalization_gradients optimizers quantization random recurrent_gradients registry reshaping
    scatter selection slicing sparse third_party window_gradients"""
WEIGHT_NAMES = {"w", "r", "weights", "bias", "w_bias", "r_bias", "gamma", "beta", "slope", "offset"}


def operators(*families):
    found = (
        cls
        for family in families
        for _, cls in inspect.getmembers(FAMILIES[family], inspect.isclass)
        if issubclass(cls, Operator) and inspect.getmodule(cls) is FAMILIES[family]
    )
    return [cls for cls in found if cls.infer is not Operator.infer]


COUNTED = operators(*sorted(FAMILIES.keys() - UNCOUNTED.split()))


def input_names(cls):
    return list(inspect.signature(cls.infer).parameters)[1:]


def test_every_operator_that_computes_has_a_cost():
    def has_cost(cls):
        is_free = cls.only_moves or cls.always_runs
        return is_free or cls.flops_per_result or cls.flops is not Operator.flops

    assert [cls.__name__ for cls in COUNTED if not has_cost(cls)] == []


def test_every_layer_that_a_file_may_hold_names_its_weights():
    stored = {*ops.registry.PRIMITIVES.values(), *ops.registry.CUSTOM_TYPES.values()}
    left_out = [
        f"{cls.__name__}.{name}"
        for cls in stored.intersection(COUNTED)
        for position, name in enumerate(input_names(cls))
        if name in WEIGHT_NAMES and position not in cls.weight_inputs
    ]
    assert left_out == []


def test_every_operator_on_images_says_that_its_channels_are_last():
    assert all(cls.is_channels_last for cls in operators("convolution", "image", "pooling"))


def test_an_elementwise_operator_commutes_with_a_transpose():
    claimed = [cls for cls in operators(*FAMILIES) if cls.is_elementwise]
    concrete = [cls for cls in claimed if not cls.__subclasses__()]
    assert AddFusion in concrete
    for cls in concrete:
        arrays = [np.abs(normal(3, 3, seed=seed)) + 1 for seed in range(len(input_names(cls)))]
        arrays = [array > 1.5 for array in arrays] if "f" not in cls.kinds else arrays
        op = Pointwise(stages=((AddFusion(), (0, 0)),)) if cls is Pointwise else cls()
        moved = op.reference(*(array.T for array in arrays))
        np.testing.assert_allclose(moved.T, op.reference(*arrays), 1e-6, err_msg=cls.__name__)


IMAGE, FILTERS = (1, 6, 6, 2), (4, 3, 3, 2)
PRODUCTS = {"score": MatMulFusion(transpose_b=True), "mix": MatMulFusion()}
POOL = MaxPoolFusion(kernel_size=(2, 2), strides=(2, 2))
CONVOLUTION = 2 * (4 * 4 * 4) * (3 * 3 * 2)
COSTS = [
    (Flatten(), [IMAGE], (1, 72), 0),
    (AddFusion(), [(5, 1), (3,)], (5, 3), 15),
    (ReduceFusion(), [(5, 3)], (), 15),
    (POOL, [IMAGE], (1, 3, 3, 2), 18 * 4),
    (Conv2DFusion(), [IMAGE, FILTERS], (1, 4, 4, 4), CONVOLUTION),
    (Conv2dTransposeFusion(), [(1, 4, 4, 4), FILTERS], IMAGE, CONVOLUTION),
    (MatMulFusion(transpose_a=True), [(2, 7, 5), (7, 3)], (2, 5, 3), 2 * 30 * 7),
    (FullConnection(), [(5, 7), (3, 7)], (5, 3), 2 * 15 * 7),
    (Affine(context=(0, 1), output_dim=6), [(1, 5, 3), (6, 2)], (1, 4, 2), 2 * 8 * 6),
    (GRU(), [(5, 2, 4), (1, 9, 4), (1, 9, 3)], (5, 1, 2, 3), 2 * 10 * 9 * 7),
    (LSTM(), [(5, 2, 4), (1, 2, 3), (1, 2, 3), (84,)], (5, 2, 3), 2 * 10 * 12 * 7),
    (ScaledAttention(**PRODUCTS), [(5, 4), (6, 4), (6, 3)], (5, 3), 2 * 30 * 4 + 2 * 15 * 6),
    (
        Chain(links=((Fused(core=Conv2DFusion()), 1), (POOL, 0))),
        [IMAGE, FILTERS],
        (1, 2, 2, 4),
        CONVOLUTION + 16 * 4,
    ),
]


@pytest.mark.parametrize(("op", "inputs", "result", "expected"), COSTS)
def test_costs(op, inputs, result, expected):
    *types, result_type = (TensorType(dtypes.FLOAT32, shape) for shape in (*inputs, result))
    assert op.flops(types, result_type) == expected
