"""On random operands, a shape rule refuses clearly or predicts exactly what the reference gives.

Native kernels trust these rules, and the engine reshapes and casts results to them, which would
hide a disagreement from the tests that go through a model.
"""

import enum
import inspect
import random

import numpy as np
import pytest
from helpers.operator_forms import valid_forms

from ohai import ops
from ohai.errors import Error, RunError
from ohai.graph import Operand, TensorType, dtypes
from ohai.ops.registry import CUSTOM_TYPES, PRIMITIVES

# They work on closures, lists or a vendor's blob, and have no shape rule for tensors.
OPAQUE_FAMILIES = (ops.control, ops.lists, ops.third_party)
# Loading joins these two into an LSTMGrad: neither has a reference.
HALVES = ("LSTMGradData", "LSTMGradWeight")
# Only a run tells how many boxes it gives.
NO_RULE = ("NonMaxSuppression",)
OPERATORS = {
    name: cls
    for name, cls in (PRIMITIVES | CUSTOM_TYPES).items()
    if cls.__module__.startswith("ohai.")
    and inspect.getmodule(cls) not in OPAQUE_FAMILIES
    and name not in (*HALVES, *NO_RULE)
}
HAS_FORM = set(valid_forms(1, 1, 1, 1, 1))
ACCEPTED = 25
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


def random_node(rng, cls):
    op = cls(**{a: random_attribute(rng, a, getattr(cls, a)) for a in cls.attribute_names})
    return op, random_inputs(rng, cls)


def disturbed(rng, x):
    """With an axis longer, shorter, added or dropped; of another type; or with other values."""
    shape, dtype, axis = list(x.shape), x.dtype, rng.randrange(x.ndim + 1)
    match rng.choice(["size", "size", "rank", "dtype", "values"]):
        case "size" if axis < x.ndim:
            shape[axis] = rng.choice([0, 1, shape[axis] + 1])
        case "rank":
            shape[axis : axis + 1] = rng.choice([[], [1, *shape[axis : axis + 1]]])
        case "dtype":
            dtype = rng.choice(DTYPES)
        case "values":
            return random_array(rng, shape, range(-1, 4), dtype)
    return np.resize(x, shape).astype(dtype)


def nearly_valid_node(rng, name):
    operands, attributes = valid_forms(*rng.choices([1, 2, 3], k=5))[name]
    inputs = [
        random_array(rng, x, range(-4, 5), "float32") if isinstance(x, tuple) else np.array(x)
        for x in operands
    ]
    inputs = [x.astype("int32") if x.dtype == "int64" else x for x in inputs]
    if rng.random() < 0.7:
        position = rng.randrange(len(inputs))
        inputs[position] = disturbed(rng, inputs[position])
    op = OPERATORS[name](**attributes)
    for changed in rng.sample(op.attribute_names, min(rng.randint(0, 2), len(op.attribute_names))):
        op = op.replace(**{changed: random_attribute(rng, changed, getattr(op, changed))})
    return op, inputs


@pytest.mark.parametrize("name", OPERATORS)
def test_rule_and_reference_agree(name):
    cls, rng = OPERATORS[name], random.Random(name)
    accepted = 0
    for _ in range(20_000):
        op, inputs = nearly_valid_node(rng, name) if name in HAS_FORM else random_node(rng, cls)
        if cls.kinds and inputs[0].dtype.kind not in cls.kinds:
            continue
        try:
            with np.errstate(all="ignore"):
                types = op.infer(*map(Operand.of, inputs))
        except Error:
            continue
        types = [types] if isinstance(types, TensorType) else types
        if not all(t.is_known and t.size < 10**6 for t in types):
            continue  # The engine refuses negative and excessive sizes for every operator.
        try:
            with np.errstate(all="ignore"):
                results = op.reference(*map(np.copy, inputs))
        except RunError:  # The fault is in the values, such as an index. Any other is the rule's.
            continue
        results = results if isinstance(results, list) else [results]
        assert [TensorType(r.dtype, r.shape) for r in results] == list(types), (op, inputs)
        accepted += 1
        if accepted == ACCEPTED:
            break
    assert accepted == ACCEPTED
