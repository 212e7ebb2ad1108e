"""int64 and float64 in the source: right in any case, and in 32 bits wherever that is."""

import numpy as np
import onnxruntime
import pytest
from helpers.onnx_sources import primitives, source

import ohai
from ohai import errors

SCALARS = {"zero": 0, "one": 1, "three": 3, "ten": 10, "thousand": 1000, "new": 16000, "old": 44100}
LARGE = {"prime": 1000003, "modulus": 10**9 + 7, "huge": 1 << 40, "endless": [2**63 - 1]}
NUMBERS = SCALARS | LARGE | {"first": [0], "second": [1], "table": np.arange(40, dtype="f")}
IDS = np.array([[5, 30521, -7, 250_000]])
MASK = np.array([[0, 1, 1, 1]])


def converted(inputs, body, **weights):
    model = source(f"({inputs}) => (float y) {{ {body} }}", **NUMBERS | weights)
    model.graph.output[0].ClearField("type")
    conversion = ohai.convert(model, warn=[].append)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return conversion, onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(conversion, session, *arrays):
    names = [info.name for info in session.get_inputs()]
    (expected,) = session.run(None, dict(zip(names, arrays, strict=True)))
    (got,) = ohai.Model(conversion.to_bytes()).predict(*arrays)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=4 * np.finfo(expected.dtype).eps)
    else:
        np.testing.assert_array_equal(got, expected)


def widest(graph):
    return max(value.type.dtype.itemsize for value in graph.values() if value.type)


@pytest.mark.parametrize(
    "body",
    [
        "p = Mul(x, prime) y = Mod(p, thousand)",
        "p = Mul(x, prime) r = Mod(p, ten) y = Gather(table, r)",
        "y = Mul(x, prime)",
        "p = Mul(x, prime) y = Cast<to=1>(p)",
        "p = Mul(x, prime) y = ArgMax<axis=1>(p)",
        "p = Mul(x, prime) v, y = TopK(p, second)",
        "p = Mul(x, prime) t = Transpose(p) c = Concat<axis=0>(t, t) y = Greater(c, modulus)",
        "p = Mul(x, prime) n = Neg(p) a = Abs(n) m = Max(a, x) y = Div(m, x)",
        "p = Mul(x, prime) b = BitwiseXor(p, x) y = Mod(b, thousand)",
        "p = Mul(x, x) y = Mod(p, modulus)",
        "p = Pow(x, three) y = Div(p, ten)",
        "y = Add(x, huge)",
        "f = Cast<to=1>(x) k = Cast<to=1>(prime) p = Mul(f, k) c = Cast<to=7>(p) y = Neg(c)",
        """p = Mul(x, huge) m = ReduceMax<keepdims=0>(p) c = Greater(m, zero)
        y = If(c) <then_branch = a () => (int64[1,N] t) { q = Mul(x, huge) t = Mod(q, prime) },
                   else_branch = b () => (int64[1,N] e) { e = Neg(x) }>""",
        "c = Less(x, ten) y = Where(c, huge, x)",
        "p = Mul(x, prime) s = CumSum(p, one) y = ReduceSum(s)",
        "d = Cast<to=11>(x) s = Mul(d, d) y = Cast<to=7>(s)",
    ],
)
def test_what_ordinary_numbers_overflow_is_computed_in_int64(body):
    conversion, session = converted("int64[1,N] x", body)
    assert_same(conversion, session, IDS)
    assert conversion.graph.inputs[0].type.dtype == np.int32
    assert any("int64" in line or "float64" in line for line in conversion.warnings)


def test_a_resampled_length():
    conversion, session = converted(
        "float[1,N] x", "n = Shape<start=1>(x) s = Mul(n, new) y = Div(s, old)"
    )
    assert_same(conversion, session, np.zeros((1, 441_000), np.float32))


def test_an_input_that_meets_a_large_number_stays_int64():
    conversion, session = converted("int64[2] x", "d = Sub(x, huge) y = Cast<to=1>(d)")
    assert_same(conversion, session, np.array([1, 30]) + (1 << 40))


SIZES = "n = Shape<start=1>(x) b = Shape<end=1>(x)"


@pytest.mark.parametrize(
    "body",
    [
        "s = CumSum(x, one) m = Mul(s, x) p = Add(m, one) y = Gather(table, p)",
        "e = Equal(x, one) c = Cast<to=7>(e) s = CumSum(c, one) p = Sub(s, one) y = Cast<to=1>(p)",
        f"{SIZES} p = Mul(n, b) y = Div(p, three)",
        f"{SIZES} p = Add(n, b) s = Squeeze(p) y = Range(zero, s, one)",
        f"{SIZES} p = Mul(n, thousand) y = ConstantOfShape(p)",
        f"{SIZES} e = Concat<axis=0>(b, endless) s = Concat<axis=0>(first, b) y = Slice(x, s, e)",
        "s = Shape(x) p = ReduceProd(s) y = Cast<to=1>(p)",
        "y = Min(x, endless)",
        "p = Mul(x, modulus) q = Mul(p, ten) c = Cast<to=6>(q) y = Cast<to=1>(c)",
        "c = Cast<to=6>(x) p = Mul(c, big) y = Div(p, big)",
    ],
)
def test_what_provably_fits_is_plain_int32(body):
    conversion, session = converted("int64[B,N] x", body, big=np.int32(2**31 - 1))
    assert_same(conversion, session, MASK)
    assert widest(conversion.graph) == 4
    assert not any("int32" in node.name for node in conversion.graph.nodes)


def test_int32_arithmetic_wraps_as_in_the_source():
    conversion, session = converted(
        "int32[1,4] x", "p = Mul(x, k) y = Mod(p, k)", k=np.int32(1000003)
    )
    assert_same(conversion, session, IDS.astype(np.int32))
    assert primitives(conversion.graph) == ["MulFusion", "FloorMod"]


@pytest.mark.parametrize(
    "body",
    [
        "y = Mul(x, x)",
        "s = CumSum(x, one) p = Sub(s, one) y = Cast<to=1>(p)",
        "s = ReduceSum(x) y = Div(s, three)",
        "p = Mul(x, three) c = Equal(x, zero) w = Where(c, one, p) y = Less(w, ten)",
        "f = Cast<to=1>(x) s = Add(f, f) c = Cast<to=7>(s) y = Sub(c, x)",
        """y = Loop(ten, , x) <body = pass (int64 i, bool go, int64[1,4] a)
            => (bool on, int64[1,4] b) { on = Identity(go) b = Add(a, x) }>""",
    ],
)
def test_what_only_extraordinary_numbers_overflow_is_checked(body):
    conversion, session = converted("int64[1,N] x", body)
    assert_same(conversion, session, MASK)
    assert widest(conversion.graph) == 4
    assert not conversion.warnings
    with pytest.raises(errors.RunError, match="must fit in int32"):
        ohai.Model(conversion.to_bytes()).predict(MASK * 2_000_000_000)


def test_an_infinity_that_is_cast_and_then_masked_is_no_overflow():
    body = """f = Cast<to=1>(x) r = Reciprocal(f) c = Cast<to=7>(r) a = Add(c, ten)
        z = Equal(x, zero) y = Where(z, x, a)"""
    assert_same(*converted("int64[1,N] x", body), MASK)


def test_a_narrowed_input_refuses_what_it_cannot_hold():
    conversion, _ = converted("int64[1] x", "y = Cast<to=1>(x)")
    with pytest.raises(errors.InputError, match="cannot hold 4294967297"):
        ohai.Model(conversion.graph).predict(np.array([2**32 + 1]))


DOUBLES = {"start": 1.7e9, "later": 1.7e9 + 20, "tenth": 0.1, "w": np.float64([[1e-3], [-1e-3]])}


@pytest.mark.parametrize(
    "body",
    [
        "d = Sub(x, start) y = Cast<to=1>(d)",
        "y = Greater(x, later)",
        "y = Identity(x)",
        "y = Clip(x, start, later)",
        "y = Mul(x, tenth)",
        "c = Cast<to=1>(x) d = Cast<to=11>(c) y = Sub(x, d)",
        "d = Sub(x, start) y = MatMul(d, w)",
    ],
)
def test_doubles_stay_doubles(body):
    conversion, session = converted("double[2] x", body, **DOUBLES)
    assert_same(conversion, session, 1.7e9 + np.array([1, 30]))


@pytest.mark.parametrize(
    "body",
    [
        'y = Resize<mode="cubic">(x, , scales)',
        'y = GridSample<padding_mode="border">(x, grid)',
        "y = ReduceLogSumExp(x)",
    ],
)
def test_composed_operators_keep_double_precision(body):
    weights = {"scales": np.float32([1, 1, 2, 2]), "grid": np.full((1, 1, 1, 2), 0.3)}
    model = source(f"(double[1,1,2,2] x) => (double[] y) {{ {body} }}", **weights)
    built = ohai.Model(ohai.convert(model, None, "NCHW", warn=[].append).to_bytes())
    early, late = (built.predict(np.full((1, 1, 2, 2), 1.7e9 + age))[0] for age in (0, 30))
    np.testing.assert_allclose(late - early, 30, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("double", "t = Transpose(x) s = Mul(t, tenth) y = Cast<to=1>(s)"),
        ("float", "d = Cast<to=11>(x) s = Add(d, d) y = Cast<to=1>(s)"),
    ],
)
def test_doubles_whose_width_cannot_show_are_narrowed(kind, body):
    conversion, session = converted(f"{kind}[2] x", body, **DOUBLES)
    assert_same(conversion, session, np.array([0.3, 1e9], "d" if kind == "double" else "f"))
    assert widest(conversion.graph) == 4
    assert not conversion.warnings
