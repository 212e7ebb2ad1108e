"""On random operands, a shape rule refuses clearly or predicts exactly what the reference gives.

Native kernels trust these rules, and the engine reshapes and casts results to them, which would
hide a disagreement from the tests that go through a model.
"""

import enum
import inspect
import random

import numpy as np
import pytest

from ohai import ops
from ohai.errors import Error
from ohai.graph import Operand, TensorType, dtypes
from ohai.ops.registry import CUSTOM_TYPES, PRIMITIVES

# Random operands hardly ever suit the other families, such as convolutions and scatters.
FAMILIES = (
    ops.activation,
    ops.arithmetic,
    ops.comparison,
    ops.expanding,
    ops.generation,
    ops.indexing,
    ops.joining,
    ops.layout,
    ops.reduction,
    ops.reshaping,
    ops.selection,
    ops.slicing,
    ops.softmax,
    ops.unary,
)
OPERATORS = {
    name: cls
    for name, cls in (PRIMITIVES | CUSTOM_TYPES).items()
    if inspect.getmodule(cls) in FAMILIES
}
DTYPES = ("float32", "float32", "int32", "int32", "float64", "int8", "uint8", "bool")
TYPE_IDS = [dtypes.to_id(np.dtype(name)) for name in DTYPES]


def random_array(rng, shape, values, dtype):
    return np.array(rng.choices(values, k=int(np.prod(shape)))).reshape(shape).astype(dtype)


def random_data(rng):
    shape = rng.choices([0, 1, 1, 2, 2, 3, 4], k=rng.randint(0, 4))
    return random_array(rng, shape, range(-4, 5), rng.choice(DTYPES))


def random_inputs(rng, cls):
    """Data, then copies of it, other data, or what may pass for axes, sizes and indices."""
    parameters = list(inspect.signature(cls.infer).parameters.values())[1:]
    least = sum(p.default is p.empty and p.kind != p.VAR_POSITIONAL for p in parameters)
    most = len(parameters) + sum(p.kind == p.VAR_POSITIONAL for p in parameters)
    first = random_data(rng)
    shapes = [(), (0,), (1,), (2,), (2, 1), (first.ndim,), (2 * first.ndim,)]
    inputs = [first]
    for _ in range(rng.randint(max(least, 1), most) - 1):
        small = random_array(rng, rng.choice(shapes), range(-1, 3), rng.choice(["int32", "int64"]))
        inputs.append(rng.choice([first, random_data(rng), small, small]))
    if cls.primitive == "Cast":
        return [first, np.array(rng.choice(TYPE_IDS))]
    return inputs


def random_attribute(rng, name, default):
    if name == "data_type":
        return rng.choice(TYPE_IDS)
    if name in ("paddings", "crops", "pieces") or rng.random() < 0.3:
        return default
    if isinstance(default, enum.Enum):
        return rng.choice(list(type(default)))
    if isinstance(default, tuple):
        return tuple(rng.choices(range(-1, 3), k=rng.randint(0, 2)))
    if isinstance(default, int | float):
        return type(default)(rng.randint(-1, 2))
    return default


@pytest.mark.parametrize("name", OPERATORS)
def test_rule_and_reference_agree(name):
    cls, rng = OPERATORS[name], random.Random(name)
    accepted = 0
    for _ in range(4000):
        op = cls(**{a: random_attribute(rng, a, getattr(cls, a)) for a in cls.attribute_names})
        inputs = random_inputs(rng, cls)
        if cls.kinds and inputs[0].dtype.kind not in cls.kinds:
            continue
        try:
            types = op.infer(*map(Operand.of, inputs))
            types = [types] if isinstance(types, TensorType) else types
            if not all(t.is_known and t.size < 10**6 for t in types):
                continue  # The engine refuses negative and excessive sizes for every operator.
            with np.errstate(all="ignore"):
                results = op.reference(*inputs)
        except Error:
            continue
        results = results if isinstance(results, list) else [results]
        assert [TensorType(r.dtype, r.shape) for r in results] == types, (op, inputs)
        accepted += 1
        if accepted == 20:
            break
    assert accepted
