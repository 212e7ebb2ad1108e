"""One set of matchers serves files and this CPU: each pattern goes from ONNX through both."""

import numpy as np
import pytest
from helpers.onnx_sources import assert_agrees, primitives, source
from helpers.single_node import normal

import ohai
from ohai import phone
from ohai.converter.importer import import_onnx
from ohai.normalize import normalize
from ohai.ops.fused import as_fused
from ohai.passes import for_file
from ohai.passes.optimize import fuse
from ohai.shapes.survey import input_types

NUMBERS = {
    "zero": 0,
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "sixth": 1 / 6,
    "epsilon": 0.125,
    "root_half": 0.707107,  # As it is often printed.
    "cubic": 0.044715,
    "root_two_over_pi": 0.797885,
}
WEIGHTS = {
    **{name: np.float32(number) for name, number in NUMBERS.items()},
    "m": normal(4, 4),
    "stack": normal(2, 4, 4),
    "b": normal(4),
    "v": np.abs(normal(4, seed=1)),
    "w1": normal(4, 4, 3),
    "up": normal(4, 4, 2, 2),
    "up_each": normal(4, 1, 2, 2),
}
TOKENS = [normal(2, 5, 4)], [normal(2, 9, 4)]

RELU6_GATE = "a = Add(x, three) g = Clip(a, zero, six)"
CENTRED = "u = ReduceMean<axes=[-1]>(x) d = Sub(x, u)"
RADICAND = "s = Mul(d, d) e = ReduceMean<axes=[-1]>(s) a = Add(e, epsilon)"
GAMMA_AND_BETA = "g = Mul(v, n) y = Add(b, g)"
NORMS = {
    "by Reciprocal": "r = Sqrt(a) i = Reciprocal(r) n = Mul(d, i)",
    "by one over the root": "r = Sqrt(a) i = Div(one, r) n = Mul(i, d)",
    "by division": "r = Pow(a, half) n = Div(d, r)",
}
ACTIVATIONS = {
    "hard swish, divided last": f"{RELU6_GATE} p = Mul(x, g) y = Div(p, six)",
    "hard swish, its gate scaled": f"{RELU6_GATE} p = Mul(g, sixth) y = Mul(p, x)",
    "swish": "g = Sigmoid(x) y = Mul(g, x)",
    "GELU": "d = Mul(x, root_half) e = Erf(d) a = Add(one, e) h = Mul(x, half) y = Mul(h, a)",
    "GELU by tanh": """c = Pow(x, three) k = Mul(cubic, c) s = Add(k, x)
        i = Mul(root_two_over_pi, s) t = Tanh(i) a = Add(t, one) h = Mul(half, a) y = Mul(x, h)""",
}
# The source, what the file holds, and what this CPU makes of the same nodes.
CASES = {
    **{name: (body, "Activation", "Activation") for name, body in ACTIVATIONS.items()},
    **{
        f"layer norm {name}": (
            f"{CENTRED} {RADICAND} {body} {GAMMA_AND_BETA}",
            "LayerNormFusion",
            "RowNorm",
        )
        for name, body in NORMS.items()
    },
    "no primitive is a root-mean-square norm": (
        f"d = Identity(x) {RADICAND} r = Sqrt(a) y = Div(d, r)",
        "MulFusion ReduceFusion AddFusion Sqrt DivFusion",
        "RowNorm",
    ),
    "a phone's layer ends in ReLU6": (
        "p = MatMul(x, m) h = Sub(p, b) y = Clip(h, zero, six)",
        "MatMulFusion",
        "MatMulFusion",
    ),
    "but in no other function": (
        "p = MatMul(x, m) h = Add(p, b) y = Tanh(h)",
        "MatMulFusion Activation",
        "MatMulFusion",
    ),
    "and its Sub in none": ("d = Sub(x, b) y = Relu(d)", "SubFusion Activation", "SubFusion"),
    "only a file scales a matrix": (
        "p = MatMul(x, stack) h = Add(p, b) y = Mul(h, v)",
        "MatMulFusion",
        "MatMulFusion MulFusion",
    ),
    "unless it is shared": (
        "p = MatMul(x, m) h = Mul(p, v) y = MatMul(h, m)",
        "MatMulFusion MulFusion MatMulFusion",
        "MatMulFusion MulFusion MatMulFusion",
    ),
    "a batch norm and ReLU pass a one-dimensional layer's Squeeze": (
        """t = Transpose<perm=[0,2,1]>(x) c = Conv(t, w1) n = BatchNormalization(c, b, b, b, v)
        r = Relu(n) y = Transpose<perm=[0,2,1]>(r)""",
        "Unsqueeze Conv2DFusion Squeeze",
        "Unsqueeze Conv2DFusion Squeeze",
    ),
}
PLANE_NORM = """u = ReduceMean<axes=[1,2]>(x) d = Sub(x, u) s = Pow(d, two)
    e = ReduceMean<axes=[-1,-2]>(s) a = Add(e, epsilon) r = Sqrt(a) y = Div(d, r)"""


def model_of(body, sizes="N,T,4"):
    return source(f"(float[{sizes}] x) => (float[] y) {{ {body} }}", 17, **WEIGHTS)


def kinds(graph):
    """Less the Reshape that checks a size which the file has built in."""
    nodes = (node for node in graph.nodes if "built in" not in node.name)
    return " ".join(as_fused(node.op).core.primitive for node in nodes)


def on_cpu(graph):
    return kinds(fuse(normalize(graph), input_types(graph)))


@pytest.mark.parametrize(("body", "for_phone", "for_cpu"), CASES.values(), ids=list(CASES))
def test_a_pattern_fuses_for_both_targets(body, for_phone, for_cpu, monkeypatch):
    written = assert_agrees(model_of(body), *TOKENS)
    assert kinds(written) == for_phone
    assert not phone.check(written, {"x": (2, 5, 4)})
    assert len(on_cpu(written).split()) <= len(for_cpu.split())

    monkeypatch.setattr(for_file, "rewrite_all", lambda site, rewrites: None)
    assert on_cpu(assert_agrees(model_of(body), *TOKENS)) == for_cpu


@pytest.mark.parametrize(
    ("body", "sizes", "for_cpu"),
    [
        (f"{CENTRED} {RADICAND} r = Sqrt(a) y = Div(d, r)", "N,T,C", "RowNorm"),
        (PLANE_NORM, "N,T,4", "LayerNormFusion"),
    ],
)
def test_a_norm_over_a_size_that_varies_is_left_to_the_cpu(body, sizes, for_cpu):
    wider = [normal(1, 3, 7 if "C" in sizes else 4)]
    written = assert_agrees(model_of(body, sizes), *TOKENS, wider)
    assert "LayerNormFusion" not in primitives(written)
    assert on_cpu(written) == for_cpu


def test_a_norm_over_fixed_sizes_refuses_others():
    written = assert_agrees(model_of(PLANE_NORM, "2,5,4"), TOKENS[0], [normal(3, 5, 4)])
    assert kinds(written) == "LayerNormFusion"
    with pytest.raises(ohai.Error, match="built in"):
        ohai.Model(written).predict(normal(2, 4, 5))


@pytest.mark.parametrize("layer", ["ConvTranspose(x, up)", "ConvTranspose<group=4>(x, up_each)"])
def test_a_transposed_convolution_takes_a_batch_norm(layer):
    model = model_of(f"c = {layer} y = BatchNormalization(c, b, b, b, v)", "N,4,H,W")
    written = assert_agrees(model, [normal(1, 4, 3, 5)], [normal(2, 4, 2, 2)])
    assert primitives(written) == ["Conv2dTransposeFusion", "Transpose"]


def test_a_constant_that_may_add_an_axis_stays():
    """Until a run tells the rank, the last factor may make a vector of a scalar."""
    model = source(
        """(float[N] i) => (float[] y) { x = Squeeze(i) d = Mul(x, root_half) e = Erf(d)
        a = Add(e, one) h = Mul(x, a) c = Constant<value_floats=[0.5]>() y = Mul(h, c) }""",
        **WEIGHTS,
    )
    assert_agrees(model, [normal(1)], [normal(3)])


def test_a_result_that_fusion_changed_is_no_longer_taken_for_the_sources():
    body = "c = Conv(x, up) a = Constant<value_ints=[2]>() s = Squeeze(c, a) y = Relu(s)"
    imported = import_onnx(model_of(body, "N,4,2,W"))
    assert "Activation" not in primitives(imported.graph)
    assert set(imported.tensors) == {"x", "y"}


def test_a_bias_keeps_the_name_by_which_it_is_trained():
    (layer,) = ohai.convert(model_of("p = MatMul(x, m) h = Add(b, p) y = Mul(h, v)")).graph.nodes
    assert [value.name for value in layer.inputs] == ["x", "m", "b"]
