import itertools

import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, SPECIALS, WIDTHS, Case, Placed, check, constant
from helpers.single_node import normal

from ohai.errors import RunError
from ohai.graph import Quantization, dtypes
from ohai.ops.attributes import ActivationType, EltwiseMode
from ohai.ops.quantization import Dequantize

PLAIN = "Abs Ceil Cos Erf Floor Log Neg Reciprocal Round Rsqrt Sin Sqrt Square IsInf IsFinite Log1p"
ACTIVATIONS = "RELU RELU6 RELU1 SIGMOID ELU LEAKY_RELU ABS SOFTPLUS TANH HSWISH HSIGMOID SWISH GELU"
FUNCTIONS = [
    *((name, {}) for name in PLAIN.split()),
    *(
        ("Activation", {"activation_type": ActivationType[name], "alpha": 0.25})
        for name in ACTIVATIONS.split()
    ),
    ("Activation", {"activation_type": ActivationType.GELU, "approximate": True}),
    ("ExpFusion", {}),
    ("ExpFusion", {"base": 2.0, "scale": 0.5, "shift": 1.0}),
    ("LeakyRelu", {"negative_slope": 0.1}),
    ("Elu", {"alpha": 2.0}),
    ("Clip", {"min": -1.0, "max": 2.0}),
    ("Clip", {"min": 2.0, "max": -1.0}),
]
COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
EXACT = ["AddFusion", "SubFusion", "MulFusion", "BiasAdd", *COMPARISONS]
BINARY = [*EXACT, "DivFusion", "RealDiv", "Maximum", "Minimum", "SquaredDifference", "PowFusion"]
BINARY += ["FloorDiv", "FloorMod", "Mod"]
DIVISIONS = ["DivFusion", "FloorDiv", "FloorMod", "Mod"]
CASTS = ["bool", "int8", "uint8", "int32", "int64", "float32"]


@pytest.mark.parametrize(("name", "attributes"), FUNCTIONS)
def test_a_function_is_accurate_at_every_magnitude(engine, name, attributes):
    magnitudes = np.geomspace(1e-20, 1e18, 400), np.arange(0, 100, 0.125), [2.0**23 - 0.5]
    x = np.concatenate([SPECIALS, *magnitudes, *map(np.negative, magnitudes)], dtype=np.float32)
    case = Case()
    (result,), (expected,) = case.compute(engine, case(name, x, **attributes))
    with np.errstate(over="ignore"):
        expected = expected.astype(result.dtype)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_special_values(engine, name):
    case = Case()
    results = case.compute(engine, case(name, SPECIALS[:, None], SPECIALS), wide=False)
    np.testing.assert_allclose(*results, rtol=1e-6)


@pytest.mark.parametrize("name", EXACT)
def test_integers_wrap(engine, name):
    x = np.int32([0, 1, -1, 7, 2**31 - 1, -(2**31), 0x7FC00000, 0x7F800001, 46341])
    check(engine, name, x[:, None], x)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integers_of_every_type(engine, dtype):
    case, extremes = Case(), np.iinfo(dtype)
    values = np.array([1, -1, 7, -7, 3, -3, 100, extremes.max, extremes.min + 1]).astype(dtype)
    a = case.place(np.append(values, np.array([0, extremes.min], dtype))[:, None])
    b = case.place(np.tile(values, 30))
    results = [case(name, a, b) for name in [*EXACT, *DIVISIONS, "Maximum", "Minimum"]]
    names = ["Abs", "Square", "Floor"] + ["Neg"] * (dtype != "uint8")
    results += [case(name, a) for name in names]
    results += [case("Where", case("Less", a, b), a, b)]
    results += [case("Clip", b, np.array(2, dtype), np.array(50, dtype))]
    with np.errstate(over="ignore"):
        case.check(engine, *results)


def test_bools_combine_and_compare(engine):
    case = Case()
    a, b = (case.place(normal(*shape, dtype="bool")) for shape in ((9, 1), (300,)))
    names = ["AddFusion", "MulFusion", "Maximum", "Minimum", *COMPARISONS]
    case.check(engine, *(case(name, a, b) for name in names), case("Where", b, a, b))


@pytest.mark.parametrize("name", DIVISIONS)
def test_an_integer_divisor_of_zero_is_named(engine, name):
    case = Case()
    divisor = case("Neg", np.arange(-500, 9, dtype="int32"))
    with pytest.raises(RunError, match=r"^node .*division by zero"):
        case.check(engine, case("Neg", case(name, np.int32([7]), divisor)))


def test_computed_bounds_and_integer_exponents(engine):
    check(engine, "Clip", normal(3, 9), np.float32([-0.5]), np.float32([0.25]))
    check(engine, "PowFusion", normal(3, 9), np.arange(9, dtype="int32") - 2)


def test_angles_far_from_zero(engine):
    x = np.linspace(-9000, 9000, 20_001, dtype="float32")
    for name in ("Sin", "Cos"):
        check(engine, name, x, tolerance=2e-7)


def test_every_width(engine):
    for width in [*WIDTHS, 50_021]:
        case, x, mask = Case(), normal(2, width), normal(width, dtype="bool")
        case.check(
            engine,
            case("AddFusion", x, normal(width), activation_type=ActivationType.TANH),
            case("Less", x, normal(2, 1)),
            case("Where", mask, x, 2.0),
            case("MaskedFill", x, mask, -np.inf),
            case("LogicalOr", case("LogicalNot", mask), case("LogicalAnd", x > 0, mask)),
            case("IsInf", np.where(mask, np.inf, x)),
            case("Cast", x * 9, [dtypes.to_id(dtypes.INT32)]),
        )


def test_every_pair_of_layouts(engine):
    for first, second in itertools.product(LAYOUTS, repeat=2):
        case = Case()
        a = case.place(Placed(normal(3, 5, 9), first))
        b = case.place(Placed(normal(3, 5, 9, seed=1), second))
        chosen = case("Where", case("Greater", a, b), case("Abs", a), b)
        case.check(engine, case("SubFusion", a, b), chosen, case("AddN", a, b, a))


def test_every_way_to_broadcast(engine):
    shapes = [(), (1,), *itertools.product((1, 3), (1, 40), (1, 130))]
    for first in shapes:
        case = Case()
        a = case.place(normal(*first))
        case.check(engine, *(case("SubFusion", a, normal(*shape, seed=1)) for shape in shapes))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_operators_with_parameters(engine, layout):
    case = Case()
    x = case.place(Placed(normal(2, 6, 10), layout))
    positive = case("Abs", x)
    case.check(
        engine,
        case("ScaleFusion", x, normal(6), constant(normal(6)), axis=1),
        case("ScaleFusion", x, normal(10), axis=-1, activation_type=ActivationType.RELU),
        case("PReLUFusion", x, normal(10)),
        case("Select", np.array([False]), x, positive),
        *(case("GLU", x, axis=axis) for axis in (0, 1, -1)),
        *(case("Eltwise", x, positive, mode=EltwiseMode(mode)) for mode in range(3)),
        *(case("PowFusion", positive, n, scale=2.0, shift=1.0) for n in (1, 2, 3, 0.5, -0.5, -1)),
    )


@pytest.mark.parametrize("source", [*CASTS, "float16"])
def test_cast(engine, source):
    case, x = Case(), (abs(normal(3, 301)) * 20).astype(source)
    inputs = [case.place(Placed(x, layout)) for layout in ("dense", "broadcast", "permuted")]
    targets = [[dtypes.to_id(np.dtype(target))] for target in CASTS]
    case.check(engine, *(case("Cast", x, to) for x in inputs for to in targets), wide=False)


def test_every_float16_widens_exactly(engine):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    case = Case()
    result = case("Cast", x, [dtypes.to_id(dtypes.FLOAT32)])
    case.check(engine, result, tolerance=0, wide=False)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_dequantize(engine, dtype):
    parameters = Quantization(normal(5), normal(5, dtype="int32"), axis=1, offset=normal(5, seed=1))
    case = Case()
    q = case.place(normal(3, 5, 11, dtype=dtype))
    case.check(engine, case.graph.add(Dequantize(quantization=parameters), q))


def test_a_product_is_rounded_before_its_sum(engine):
    case, a, b = Case(), normal(5, 67), normal(67, seed=1)
    (result,) = case.check(engine, case("AddFusion", case("MulFusion", a, b), -(a * b)))
    assert not result.any()


def test_phases_of_an_oscillator(engine):
    x = np.geomspace(1e3, 1e9, 20_001, dtype="float32")
    for name in ("Sin", "Cos"):
        check(engine, name, np.random.default_rng(0).permutation([*x, *-x]), tolerance=2e-7)
