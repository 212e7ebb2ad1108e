"""Branches and loops of converted models run inside one plan, and give ONNX Runtime's results."""

import numpy as np
import pytest
from helpers.engines import assert_agree, run
from helpers.onnx_sources import reference, source
from helpers.single_node import normal

import ohai
from ohai import limits
from ohai.cpu import CpuExecutor, Program
from ohai.errors import LimitError, RunError

W = normal(64, 64) / 8


def check(model, *samples, threads=1, in_one_plan=True):
    converted, session = ohai.Model(ohai.convert(model).to_bytes(), threads), reference(model)
    executor = CpuExecutor(Program(converted.graph), threads)
    for sample in samples:
        arrays = list(map(np.asarray, sample))
        feeds = {info.name: x for info, x in zip(session.get_inputs(), arrays, strict=True)}
        results, expected = converted.predict(*arrays), session.run(None, feeds)
        assert_agree([x.astype(e.dtype) for x, e in zip(results, expected, strict=True)], expected)
        run(executor, [x.astype(i.dtype) for x, i in zip(arrays, converted.inputs, strict=True)])
        assert (not executor.python_nodes) == in_one_plan
    return converted


def branching(inputs, condition):
    return source(
        f"""(float[N,64] x {inputs}) => (float[?,64] y) {{
            {condition}
            z = If <
                then_branch = a () => (float[?,64] t) {{ p = MatMul(x, w) t = Relu(p) }},
                else_branch = b () => (float[?,64] e) {{
                    q = MatMul(x, w) e = Concat<axis=0>(q, x)
                }}
            > (c)
            y = Tanh(z)
        }}""",
        w=W,
    )


@pytest.mark.parametrize(
    ("inputs", "condition", "values"),
    [
        (", bool s", "c = Identity(s)", [True, False, True]),
        (", int64[1] s", "k = Constant<value_int=9>() c = Greater(s, k)", [[n] for n in range(30)]),
        (
            ", float s",
            "k = Constant<value_float=0.5>() c = Less(s, k)",
            np.float32([0.1, 0.7, 0.4]),
        ),
    ],
)
def test_a_branch_on_a_scalar_input_is_inlined_and_shares_its_weights(inputs, condition, values):
    samples = [(normal(1 + n % 5, 64), value) for n, value in enumerate(values)]
    assert W.nbytes < check(branching(inputs, condition), *samples).memory.weights < 2 * W.nbytes


def test_a_branch_on_a_size_is_decided_at_the_resize():
    condition = "n = Size(x) k = Constant<value_int=300>() c = Greater(n, k)"
    model = check(branching("", condition), *([normal(n, 64)] for n in (1, 9, 3, 5, 4, 30)))
    model.resize([(2, 64)])
    assert model.outputs[0].shape == (4, 64)
    assert model.native_call is not None


def test_a_branch_on_data_is_taken_in_each_run():
    condition = "m = ReduceMean<keepdims=0>(x) k = Constant<value_float=0.0>() c = Less(m, k)"
    check(branching("", condition), [normal(3, 64) + 1], [normal(3, 64) - 1], in_one_plan=False)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_scan_runs_in_the_c_loop(threads):
    model = source(
        """(float[B,64] h, float[B,64] g, float[T,B,64] xs)
            => (float[B,64] a, float[B,64] b, float[T,B,64] ys) {
            a, b, ys = Scan <num_scan_inputs = 1, scan_input_directions = [1], body = step (
                float[B,64] p, float[B,64] q, float[B,64] x
            ) => (float[B,64] q2, float[B,64] p2, float[B,64] y) {
                m = MatMul(p, w) s = Add(m, x) p2 = Tanh(s) q2 = Identity(q) y = Mul(p2, q)
            }> (h, g, xs)
        }""",
        w=W,
    )
    sizes = [(1, 1), (2, 7), (3, 600), (5, 2)]
    samples = [(normal(b, 64), normal(b, 64), normal(t, b, 64)) for b, t in sizes]
    assert check(model, *samples, threads=threads).native_call is not None


def looping(body, outputs="", results="", shape="N,64"):
    return source(
        f"""(int64 n, float[{shape}] x) => (float[?,?] y {outputs}) {{
            yes = Constant<value = bool {{1}}>()
            y {results} = Loop <body = step (int64 i, bool go, float[?,?] s) => {body}> (n, yes, x)
        }}""",
        w=W,
    )


COUNTS = [(count, normal(rows, 64)) for count, rows in [(3, 2), (0, 2), (1, 1), (300, 4)]]
SHRINKING = """(bool more, float[?,?] t) {
    k = Constant<value_float=0.9>() t = Mul(s, k) a = Abs(t) m = ReduceMax<keepdims=0>(a)
    least = Constant<value_float=0.01>() more = Greater(m, least)
}"""


def test_a_loop_that_data_ends_runs_in_the_c_loop():
    check(looping(SHRINKING), *COUNTS)


def test_loops_nest():
    shrinking = SHRINKING.replace("Mul(s,", "Mul(v,")
    inner = f"u = Loop <body = inner (int64 j, bool on, float[?,?] v) => {shrinking}> (i, go, r)"
    body = f"(bool again, float[?,?] u) {{ r = MatMul(s, w) {inner} again = Identity(go) }}"
    check(looping(body), *COUNTS[:3], (12, normal(2, 64)))


def test_a_count_that_is_an_input_sizes_the_scan_output():
    body = """(bool more, float[?,?] t, float[?,?] item) {
        more = Identity(go) t = Sin(s) f = Cast<to=1>(i) item = Mul(t, f)
    }"""
    model = looping(body, ", float[?,?,?] items", ", items")
    check(model, *(sample for sample in COUNTS if sample[0]), in_one_plan=False)


def test_a_loop_whose_state_grows_is_run_pass_by_pass():
    body = "(bool more, float[?,?] t) { more = Identity(go) t = Concat<axis=0>(s, x) }"
    check(looping(body), *COUNTS[:3], in_one_plan=False)


def test_a_python_step_and_a_bad_index_inside_a_loop():
    body = """(bool more, float[?,?] t) {
        more = Identity(go) row = Gather(w, i) e = Add(s, row) t = Softsign(e)
    }"""
    model = ohai.Model(ohai.convert(looping(body)).to_bytes())
    x = expected = normal(2, 64)
    for row in W[:5]:
        expected = (expected + row) / (1 + abs(expected + row))
    assert_agree(model.predict(5, x), [expected], 1e-4)
    with pytest.raises(RunError, match="index 64"):
        model.predict(65, x)


def test_an_endless_loop_ends(monkeypatch):
    monkeypatch.setattr(limits.call_count, "value", 1000)
    body = "(bool more, float[?,?] t) { more = Identity(go) t = Neg(s) }"
    with pytest.raises(LimitError, match="OHAI_MAX_CALLS"):
        ohai.Model(ohai.convert(looping(body)).to_bytes()).predict(2**30, normal(1, 64))
