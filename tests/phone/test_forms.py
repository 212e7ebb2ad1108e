"""Sources that a phone would fail on as they stand, and the forms that the converter gives them."""

from typing import NamedTuple

import numpy as np
import pytest
from helpers.onnx_sources import primitives, reference, source
from helpers.single_node import normal

import ohai
from ohai.analysis import check
from ohai.converter.importer import import_onnx
from ohai.normalize import normalize
from ohai.passes.optimize import fuse


class Form(NamedTuple):
    """`body` takes `x` to `y`. One converted file runs on each of `shapes` in turn."""

    declared: str
    body: str
    shapes: list
    weights: dict

    def model(self):
        text = f"(float[{self.declared}] x) => (float[] y) {{ {self.body} }}"
        return source(text, **self.weights)

    def converted(self):
        return ohai.convert(self.model(), input_format="NCHW", warn=pytest.fail)


def form(declared, body, *shapes, **weights):
    return Form(declared, body, list(shapes), weights)


def recurrent(kind, gates, units, declared, *shapes, results="y"):
    body = f'{results} = {kind}<hidden_size={units}, direction="bidirectional">(x, w, r, b)'
    weights = {
        "w": (2, gates * units, 3),
        "r": (2, gates * units, units),
        "b": (2, 2 * gates * units),
    }
    return form(declared, body, *shapes, **{name: normal(*s) / 3 for name, s in weights.items()})


ZERO, FIRST = np.float32(0), np.int64([0])
BYTES = "a = Abs(x) b = Cast<to=2>(a)"

FORMS = {
    "batch norm": form(
        "N,4,5",
        "r = Relu(x) y = BatchNormalization(r, g, g, g, v)",
        (1, 4, 5),
        (3, 4, 5),
        g=normal(4),
        v=abs(normal(4)),
    ),
    "masked sequence": form(
        "N,T,4",
        """t = Transpose<perm=[0,2,1]>(x) s = ReduceSum<keepdims=0>(x, last) m = Unsqueeze(s, one)
        masked = Mul(t, m) c = Conv(masked, w) again = Mul(c, m)
        y = MaxPool<kernel_shape=[1]>(again)""",
        (1, 7, 4),
        (2, 3, 4),
        last=np.int64([2]),
        one=np.int64([1]),
        w=normal(4, 4, 1),
    ),
    "no indices": form(
        "3,2",
        """hit = Greater(x, far) at = NonZero(hit) rows = Transpose(at) old = GatherND(x, rows)
        new = Neg(old) y = ScatterND(x, rows, new)""",
        (3, 2),
        far=np.float32(99),
    ),
    "narrow image": form(
        "1,32,T", "y = Conv<group=32, pads=[2,2]>(x, w)", (1, 32, 1), (1, 32, 9), w=normal(32, 1, 5)
    ),
    "narrow image, padded alike": form(
        "1,4,H,W",
        'y = Conv<group=4, auto_pad="SAME_UPPER">(x, w)',
        (1, 4, 2, 1),
        (1, 4, 5, 9),
        w=normal(4, 1, 3, 6),
    ),
    "long filter": form(
        "1,1,T", "y = Conv<strides=[2], pads=[3,1]>(x, w)", (1, 1, 300), w=normal(1, 1, 256)
    ),
    "bytes": form(
        "N,4",
        f"{BYTES} c = Gather(b, first) d = Concat<axis=1>(c, c) y = Cast<to=1>(d)",
        (3, 4),
        first=FIRST,
    ),
    "table of bytes": form(
        "N",
        "a = Abs(x) i = Cast<to=7>(a) b = Gather(table, i) y = Cast<to=1>(b)",
        (3,),
        table=np.arange(240, dtype=np.uint8).reshape(8, 30),
    ),
    "bools": form(
        "N,4",
        "b = Less(x, zero) c, d = Split<axis=1, num_outputs=2>(b) y = Cast<to=1>(d)",
        (3, 4),
        (5, 4),
        zero=ZERO,
    ),
    "padded integers": form(
        "N,4",
        "a = Cast<to=7>(x) b = Pad(a, widths, seven) y = Cast<to=1>(b)",
        (3, 4),
        widths=np.int64([1, 0, 0, 2]),
        seven=np.int64(7),
    ),
    "LSTM": recurrent("LSTM", 4, 20, "5,1,3", (5, 1, 3)),
    "last state": recurrent("LSTM", 4, 5, "T,B,3", (5, 1, 3), (2, 12, 3), results="all, y"),
    "GRU": recurrent("GRU", 3, 5, "5,2,3", (5, 2, 3), (4, 12, 3)),
    "empty piece": form(
        "4",
        "a, b, c = Split(x, sizes) y = Concat<axis=0>(c, b, a)",
        (4,),
        sizes=np.int64([1, 0, 3]),
    ),
    "scalar": form("1", "s = Reshape(x, none) y = Neg(s)", (1,), none=np.int64([])),
    "dropout's mask": form(
        "N,4", "a, kept = Dropout(x) m = Cast<to=1>(kept) y = Add(a, m)", (3, 4), (2, 4)
    ),
    "only the ranks": form(
        "N,4",
        "v, i = TopK(x, two) y = Cast<to=1>(i)",
        (3, 4),
        (5, 4),
        two=np.int64([2]),
    ),
    "view of an input": form(
        "N,4",
        "v = Unsqueeze(x, first) a = Neg(v) b = Abs(v) y = Add(a, b)",
        (3, 4),
        (81, 4),
        (14, 4),
        first=FIRST,
    ),
    "slice of an input": form(
        "N,4", "y = Slice(x, first, three)", (1, 4), (7, 4), first=FIRST, three=np.int64([3])
    ),
    "one aligned pixel": form(
        "1,2,4,4",
        'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , s)',
        (1, 2, 4, 4),
        s=np.int64([1, 2, 1, 3]),
    ),
    "constant exponents": form(
        "1,3,4",
        "t = Transpose<perm=[0,2,1]>(x) a = Abs(t) y = Pow(a, b)",
        (1, 3, 4),
        b=abs(normal(3)) + 1,
    ),
}

each_form = pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))


@each_form
def test_the_form_passes_the_check_and_keeps_its_meaning(form):
    content = form.converted().to_bytes()
    model, session = ohai.Model(content, threads=1), reference(form.model())
    for shape in form.shapes:
        x = normal(*shape)
        assert not check(model.graph, {"x": shape})
        (expected,) = session.run(None, {"x": x})
        np.testing.assert_allclose(model.predict(x)[0], expected, rtol=1e-4, atol=1e-4, strict=True)


@each_form
def test_the_real_runtime_runs_the_form(real, form):
    samples = [[normal(*shape)] for shape in form.shapes]
    assert real.fault(form.converted().to_bytes(), samples) is None


@pytest.mark.parametrize(
    "name",
    [
        "no indices",
        "narrow image",
        "long filter",
        "table of bytes",
        "LSTM",
        "GRU",
        "view of an input",
    ],
)
def test_the_cpu_does_none_of_a_forms_extra_work(name):
    def work(graph):
        types = [v.type.with_shape(FORMS[name].shapes[-1]) for v in graph.inputs]
        fused = fuse(normalize(graph), types)
        weights = [
            v.data for v in fused.values() if v.data is not None and v.data.dtype != np.int32
        ]
        # A slice is a view, and those that cut spare units now take everything.
        nodes = [each for each in primitives(fused) if each != "StridedSlice"]
        return nodes, {(data.dtype, data.shape) for data in weights}

    plain = import_onnx(FORMS[name].model(), "NCHW").graph
    written = FORMS[name].converted().graph
    assert primitives(written) != primitives(plain)
    assert work(written) == work(plain)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"quantize": "weights"}, "quantised"), ({"trainable": True}, "training operators")],
)
def test_the_findings_are_about_the_file_that_is_written(options, words):
    model = source("(float[2,8] x) => (float[2,4] y) { y = MatMul(x, w) }", w=normal(8, 4))
    assert not ohai.convert(model).warnings
    (warning,) = ohai.convert(model, warn=[].append, **options).warnings
    assert words in warning and warning.endswith("(run on 2.0.0)")


def test_a_loop_over_a_varying_length_is_reported():
    (finding,) = check(ohai.convert(recurrent("RNN", 1, 3, "T,1,3").model(), warn=[].append).graph)[
        -1:
    ]
    assert (finding.operator, finding.severity) == ("TensorListStack", "warning")


def test_a_gru_whose_batch_grows_from_one_is_reported():
    graph = recurrent("GRU", 3, 16, "5,1,3").converted().graph
    assert ["grows from 1" in f.message for f in check(graph, {"x": (5, 2, 3)})] == [True]


def test_a_tied_int8_table_is_read_in_one_type():
    model = source(
        """(int64[3] ids) => (float[] y) {
            rows = Gather(table, ids)
            x = DequantizeLinear(rows, scale)
            w = DequantizeLinear(table, scale)
            y = Gemm<transB=1>(x, w)
        }""",
        table=(normal(40, 16) * 30).astype(np.int8),
        scale=np.float32(0.02),
    )
    ids = np.int64([3, 0, 39])
    assert check(import_onnx(model).graph, releases=["2.7"])
    conversion = ohai.convert(model, warn=[].append)
    assert not check(conversion.graph, releases=["2.7"])
    (expected,) = reference(model).run(None, {"ids": ids})
    np.testing.assert_allclose(
        ohai.Model(conversion.to_bytes()).predict(ids)[0], expected, atol=1e-4
    )


def test_an_empty_output_of_a_branch_is_computed_and_reported():
    model = source(
        """(float[2] x, bool c) => (float[] y) { y = If<
            then_branch = a() => (float[] p) { p = Neg(x) },
            else_branch = b() => (float[] q) { q = Identity(none) }>(c) }""",
        none=np.float32([]),
    )
    conversion = ohai.convert(model, warn=[].append)
    (finding,) = check(conversion.graph)
    assert finding.releases == ("2.0.0",) and "empty output" in finding.message
    assert ohai.Model(conversion.to_bytes()).predict(normal(2), np.array(False))[0].shape == (0,)
