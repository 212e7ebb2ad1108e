"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from helpers.onnx_sources import assert_agrees, primitives, reference, source
from helpers.single_node import table

import ohai
from ohai.converter.refusals import Unconvertible

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


class Fed:
    """An input of the model. `free` lists the axes that it leaves open."""

    def __init__(self, array, free=()):
        self.array, self.free = array, free


def fed(*shape, free=()):
    return Fed(normal(*shape), free)


def ints(numbers, dtype="int32"):
    return Fed(np.array(numbers, dtype))


def one_node(op_type, *inputs, outputs="y", domain="com.microsoft", **attributes):
    """A model, and the arrays to feed it. An input is `Fed`, a constant or None."""
    names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
    results = outputs.split(",")
    node = onnx.helper.make_node(op_type, names, results, domain=domain, **attributes)
    model = source("() => () {}", opset=21)
    model.ir_version = 10
    model.graph.node.append(node)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name)
    for name, x in zip(names, inputs, strict=True):
        if isinstance(x, Fed):
            shape = [None if axis in x.free else n for axis, n in enumerate(x.array.shape)]
            code = onnx.helper.np_dtype_to_tensor_dtype(x.array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, shape))
        elif x is not None:
            model.graph.initializer.append(onnx.numpy_helper.from_array(x, name))
    return model, [x.array for x in inputs if isinstance(x, Fed)]


def text(*shape):
    return fed(*shape, free=(0, 1))


def cache(*shape):
    return fed(*shape, free=(0, 2))


def angles(pairs):
    turns = np.arange(16)[:, None] * 0.5 ** np.arange(pairs)
    return np.cos(turns, dtype="float32"), np.sin(turns, dtype="float32")


def fused_gemm(activation, **parameters):
    given = {f"activation_{name}": number for name, number in parameters.items()}
    a, b = fed(3, 4), normal(5, 4)
    return one_node("FusedGemm", a, b, normal(5), transB=1, activation=activation, **given)


def fused_conv(*others, **attributes):
    return one_node("FusedConv", fed(1, 3, 5, 5), normal(4, 3, 3, 3), *others, **attributes)


def attention(*others, width=36, **attributes):
    weights = normal(8, width) / 2, normal(width)
    return one_node("Attention", text(2, 4, 8), *weights, *others, num_heads=3, **attributes)


def multi_head(*others, **attributes):
    return one_node("MultiHeadAttention", text(2, 3, 8), *others, num_heads=2, **attributes)


def grouped(lasts, total, steps, past, *others, packed=False, **attributes):
    batch = len(lasts)
    new = [text(batch, steps, 16 * heads) for heads in ([10] if packed else [6, 2, 2])]
    caches = [None if past is None else cache(batch, 2, past, 16) for _ in range(2)]
    inputs = *[*new, None, None][:3], *caches, ints(lasts), ints(total), *others
    return one_node(
        "GroupQueryAttention", *inputs, outputs="y,k,v", num_heads=6, kv_num_heads=2, **attributes
    )


KEYS = text(2, 5, 8), text(2, 5, 8)
WORDS = ints([[1, 2, 3], [4, 0, 0]])
TABLES = normal(5, 8), normal(6, 8)
NORM = normal(8), normal(8)
CASES = {
    "Gelu": one_node("Gelu", fed(2, 9)),
    "BiasGelu": one_node("BiasGelu", fed(2, 9), normal(9)),
    "FastGelu": one_node("FastGelu", fed(2, 9), normal(9)),
    "QuickGelu": one_node("QuickGelu", fed(2, 9)),
    "a convolution and its ReLU": fused_conv(normal(4), activation="Relu", pads=[1, 0, 1, 0]),
    "a convolution with a sum": fused_conv(
        None, fed(1, 4, 3, 3), activation="Clip", activation_params=[-1.0, 2.0]
    ),
    "a convolution's hard sigmoid": fused_conv(
        activation="HardSigmoid", activation_params=[0.3, 0.4]
    ),
    **{f"Gemm and {name}": fused_gemm(name) for name in ("Relu", "Tanh", "Softplus", "Softsign")},
    **{f"Gemm and {name}": fused_gemm(name, alpha=0.3) for name in ("Elu", "ThresholdedRelu")},
    "Gemm and Selu": fused_gemm("Selu", alpha=0.3, gamma=2.0),
    "Gemm and ScaledTanh": fused_gemm("ScaledTanh", alpha=0.3, beta=2.0),
    "Gemm and ParametricSoftplus": fused_gemm("ParametricSoftplus", alpha=0.3, beta=2.0),
    "a scaled product": one_node(
        "FusedMatMul", fed(2, 4, 3), fed(5, 4), transA=1, transB=1, alpha=0.5
    ),
    "a product's batches": one_node(
        "FusedMatMul", fed(3, 2, 4), fed(5, 2, 4), transBatchA=1, transBatchB=1, transB=1
    ),
    "a simplified norm": one_node(
        "SimplifiedLayerNormalization", text(2, 3, 8), normal(8), domain="", outputs="y,inverse"
    ),
    "a skip norm": one_node(
        "SkipLayerNormalization", text(2, 3, 8), fed(3, 8), *NORM, normal(8), outputs="y,,,sum"
    ),
    "a simplified skip norm": one_node(
        "SkipSimplifiedLayerNormalization", text(2, 3, 8), text(2, 3, 8), *NORM, outputs="y,,,sum"
    ),
    "embeddings": one_node(
        "EmbedLayerNormalization",
        *(WORDS, ints([[0, 1, 1]] * 2), *TABLES, normal(2, 8), *NORM, ints([[1, 1, 1], [1, 0, 0]])),
        outputs="y,lengths,sum",
    ),
    "embeddings at positions": one_node(
        "EmbedLayerNormalization",
        *(WORDS, None, *TABLES, None, *NORM, None, ints([[5, 1, 3]])),
        outputs="y,lengths",
    ),
    "a rotation": one_node(
        "RotaryEmbedding", text(2, 2, 16), ints([[3, 4], [0, 9]], "int64"), *angles(4)
    ),
    "a rotation from a start": one_node(
        "RotaryEmbedding", cache(2, 3, 4, 8), ints([5], "int64"), *angles(4), interleaved=1
    ),
    "a rotation of a part": one_node(
        "RotaryEmbedding",
        *(text(1, 3, 16), ints([2], "int64"), *angles(2)),
        num_heads=2,
        rotary_embedding_dim=4,
    ),
    "attention": attention(),
    "attention with narrow values": attention(width=30, qkv_hidden_sizes=[12, 12, 6], scale=0.3),
    "attention with a bias": attention(None, None, fed(1, 3, 4, 4)),
    "attention to lengths": attention(Fed(np.int32([4, 2]), (0,))),
    "attention between bounds": attention(ints([4, 3, 1, 0])),
    "attention with a mild mask": attention(ints([[1, 0, 1, 1], [0] * 4]), mask_filter_value=-2.0),
    "attention with a mask for each step": attention(ints(normal(2, 4, 4) > -1)),
    "attention with a past": attention(
        ints([[1] * 7, [1, 0] + [1] * 5]),
        fed(2, 2, 3, 3, 4, free=(1, 3)),
        unidirectional=1,
        outputs="y,present",
    ),
    "heads": multi_head(*KEYS, normal(24), ints([5, 2])),
    "heads with an encoder's keys": multi_head(cache(2, 2, 5, 4), cache(2, 2, 5, 4), normal(24)),
    "heads with a past": multi_head(
        *(text(2, 3, 8), text(2, 3, 8), None, ints([[1] * 5, [1, 0, 1, 1, 1]]), fed(2, 1, 3, 5)),
        *(cache(2, 2, 2, 4), cache(2, 2, 2, 4)),
        unidirectional=1,
        outputs="y,k,v",
    ),
    "groups without a cache": grouped([2, 2], 3, 3, None),
    "groups and a first prompt": grouped([3], 4, 4, 0, *angles(8), do_rotary=1, packed=True),
    "groups and a padded prompt": grouped([3, 1], 4, 4, 0, *angles(8), do_rotary=1),
    "groups and a later prompt": grouped(
        [6], 7, 3, 4, *angles(8), do_rotary=1, rotary_interleaved=1
    ),
    "groups of unequal lengths": grouped([5, 2], 6, 1, 5, *angles(8), do_rotary=1),
    "groups with room in the cache": grouped([3, 2], 4, 1, 9, None, None, None, fed(1, 6, 1, 4)),
    "groups at positions": grouped([5], 6, 1, 5, *angles(8), ints([[11]], "int64"), do_rotary=1),
    "groups in a window": grouped([6], 7, 4, 3, local_window_size=3, softcap=1.5, scale=0.5),
    "groups with a smooth softmax": grouped([4], 5, 2, 3, smooth_softmax=1),
    "groups with sinks": grouped([4], 5, 2, 3, *[None] * 4, normal(6)),
}


@table(("model", "arrays"), CASES)
def test_operator(model, arrays):
    assert_agrees(model, arrays)


GROUPED = "com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>"
MASK = np.tri(5, dtype="int32")[None]
CONSTANTS = {
    "last": np.int32([2]),
    "total": np.int32(3),
    "wide": MASK[None],
    "narrow": MASK[:, :3, :3],
}


@table(
    ("fused", "plain", "shapes"),
    {
        "GemmFastGelu": (
            "y = com.microsoft.GemmFastGelu(a, b, c)",
            "p = MatMul(a, b) y = com.microsoft.FastGelu(p, c)",
            [(2, 3), (3, 4), (4,)],
        ),
        "BiasSplitGelu": (
            "y = com.microsoft.BiasSplitGelu(a, b)",
            "s = Add(a, b) l, r = Split<axis=2, num_outputs=2>(s) g = Gelu(r) y = Mul(l, g)",
            [(2, 3, 8), (8,)],
        ),
        "normalised groups": (
            f"y = {GROUPED}(a, a, a, , , last, total, , , , , , , , b, b)",
            """s = Constant<value_ints=[1, 3, 2, 8]>() t = Shape(a) h = Reshape(a, s)
            m = SimplifiedLayerNormalization<epsilon=1e-6>(h, b) n = Reshape(m, t)"""
            f" y = {GROUPED}(n, n, a, , , last, total)",
            [(1, 3, 16), (8,)],
        ),
        "a mask for the longest text": (
            "y = com.microsoft.Attention<num_heads=2>(a, b, c, wide)",
            "y = com.microsoft.Attention<num_heads=2>(a, b, c, narrow)",
            [(1, 3, 4), (4, 12), (12,)],
        ),
        "packed heads": (
            "y = com.microsoft.MultiHeadAttention<num_heads=2>(a)",
            """q, k, v = Split<axis=3, num_outputs=3>(a) s = Constant<value_ints=[1, 3, 8]>()
            q2 = Reshape(q, s) k2 = Reshape(k, s) v2 = Reshape(v, s)
            y = com.microsoft.MultiHeadAttention<num_heads=2>(q2, k2, v2)""",
            [(1, 3, 2, 3, 4)],
        ),
    },
)
def test_what_only_a_gpu_runs_is_its_definition(fused, plain, shapes):
    feeds = {name: normal(*shape) for name, shape in zip("abc", shapes, strict=False)}
    inputs = ", ".join(f"float{list(x.shape)} {name}" for name, x in feeds.items())
    fused, plain = (
        source(f"({inputs}) => (float[] y) {{ {body} }}", **CONSTANTS) for body in (fused, plain)
    )
    (got,) = ohai.Model(ohai.convert(fused).to_bytes()).predict(**feeds)
    np.testing.assert_allclose(got, reference(plain).run(None, feeds)[0], rtol=1e-4, atol=1e-6)


def test_layers_share_the_work_on_their_steps():
    layer = """{0}, k{0}, v{0} = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>
        ({1}, , , past{0}, past{0}, last, total) wide{0} = Concat<axis=2>({0}, {0})"""
    model = source(f"""(float[B,S,64] x, float[B,1,P,16] pasta, float[B,1,P,16] pastb,
        int32[B] last, int32 total) => (float[] b, float[] kb) {{
        {layer.format("a", "x")} {layer.format("b", "widea")} }}""")
    first = [normal(1, 3, 64), normal(1, 1, 0, 16), normal(1, 1, 0, 16), np.int32([2]), np.int32(3)]
    later = [
        normal(2, 1, 64),
        normal(2, 1, 3, 16),
        normal(2, 1, 3, 16),
        np.int32([3, 1]),
        np.int32(4),
    ]
    assert primitives(assert_agrees(model, first, later)).count("ConstantOfShape") == 1


def random_bytes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def block_product(bits, size, depth, columns, zeros=None, rows=2, **attributes):
    count = -(-depth // size)
    offsets = {
        None: None,
        "packed": random_bytes(columns, -(-count * bits // 8)),
        "real": normal(columns, count) + 8,
    }
    weights = random_bytes(columns, count, size * bits // 8), normal(columns, count)
    return one_node(
        "MatMulNBits",
        *(text(1, rows, depth), *weights, offsets[zeros], None, normal(columns)),
        **{"K": depth, "N": columns, "bits": bits, "block_size": size} | attributes,
    )


@pytest.mark.parametrize("rows", [1, 12])
@table(
    ("bits", "size", "depth", "zeros"),
    {
        "the usual": (4, 32, 256, None),
        "short blocks": (4, 16, 272, "packed"),
        "a last block that is not full": (4, 128, 300, "packed"),
        "a block longer than the row": (4, 256, 233, None),
        "real zero points": (4, 64, 256, "real"),
        "8 bits": (8, 32, 256, None),
        "8 bits with zero points": (8, 16, 250, "packed"),
        "2 bits": (2, 32, 256, None),
    },
)
def test_block_products_stay_small(bits, size, depth, zeros, rows):
    model, arrays = block_product(bits, size, depth, 301, zeros, rows)
    assert_agrees(model, arrays)
    content = ohai.convert(model).to_bytes()
    assert len(content) < 1.25 * model.ByteSize() * max(1, 4 / bits)
    assert ohai.memory_needs(content, shapes=[arrays[0].shape]).weights < 1.25 * len(content)


def test_verification_does_not_hold_a_runtimes_shortcut_against_the_model():
    model, _ = block_product(4, 32, 256, 64, accuracy_level=4)
    (difference,) = ohai.convert(model, verify=True).differences
    assert difference.error < 1e-5


def nibbles(code, *shape):
    low = -8 if code == onnx.TensorProto.INT4 else 0
    return RANDOM.integers(low, low + 16, shape).astype(onnx.helper.tensor_dtype_to_np_dtype(code))


@table(
    ("words", "zeros", "bits"),
    {
        "bytes of two": (random_bytes(9, 32), None, 4),
        "bytes of two, with zero points": (random_bytes(9, 32), random_bytes(9, 1), 4),
        "bytes of one": (random_bytes(9, 64), None, 8),
        "int4": (nibbles(onnx.TensorProto.INT4, 9, 50), None, 4),
        "uint4": (nibbles(onnx.TensorProto.UINT4, 9, 64), nibbles(onnx.TensorProto.UINT4, 9, 2), 4),
    },
)
def test_block_tables(words, zeros, bits, tmp_path):
    indices = Fed(np.int64([[8, 0, -2]]), (0, 1))
    model, arrays = one_node(
        "GatherBlockQuantized", words, indices, normal(9, 2), zeros, bits=bits, block_size=32
    )
    assert_agrees(model, arrays)
    onnx.save(model, tmp_path / "table.onnx", save_as_external_data=True, size_threshold=0)
    assert ohai.convert(tmp_path / "table.onnx", verify=True).differences[0].error < 1e-6


@table(
    ("code", "attributes", "shape"),
    {
        "signed blocks": (onnx.TensorProto.INT4, "axis=0, block_size=64", (4, 300)),
        "unsigned blocks": (onnx.TensorProto.UINT4, "axis=0, block_size=64", (4, 300)),
        "channels": (onnx.TensorProto.INT4, "axis=1", (300,)),
        "one scale": (onnx.TensorProto.UINT4, "axis=1", ()),
    },
)
@pytest.mark.parametrize("depth", [256, 250])
def test_4_bits_in_standard_operators_stay_small(code, attributes, shape, depth):
    model = source(
        f"""(float[1,{depth}] x) => (float[] y) {{
        w = DequantizeLinear<{attributes}>(q, scales, zeros) y = MatMul(x, w) }}""",
        opset=21,
        q=nibbles(code, depth, 300),
        scales=normal(*shape),
        zeros=nibbles(code, *shape),
    )
    assert_agrees(model, [normal(1, depth)])
    assert ohai.memory_needs(ohai.convert(model).to_bytes()).weights < 1.25 * model.ByteSize()


def test_a_last_layer_that_is_also_the_table_is_stored_once():
    model = source(
        """(int64[1,S] ids) => (float[] y) {
        words = Transpose(w) x = Gather(words, ids) y = MatMul(x, w) }""",
        w=normal(16, 2000),
    )
    assert_agrees(model, [np.int64([[5, 1999]])])
    assert len(ohai.convert(model).to_bytes()) < 1.1 * model.ByteSize()


def test_a_float16_source_stays_small_and_is_verified_by_its_own_rounding():
    layers = " ".join(f"t{i} = MatMul(x{i}, w) x{i + 1} = Sin(t{i})" for i in range(4))
    weights = (normal(64, 64) / 2).astype("float16")
    model = source(f"(float16[8,64] x0) => (float16[] x4) {{ {layers} }}", w=weights)
    assert len(ohai.convert(model, verify=True, tolerance=1e-4).to_bytes()) < 1.3 * model.ByteSize()


def test_a_table_that_is_also_the_last_layer_is_stored_once():
    model = source(
        """(int64[1,S] ids) => (float[] y) { rows = Reshape(words, flat)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(rows, ids, scales)
        y = com.microsoft.MatMulNBits<K=64, N=2000, block_size=32>(x, words, scales) }""",
        words=random_bytes(2000, 2, 16),
        scales=normal(2000, 2),
        flat=np.int64([2000, 32]),
    )
    assert_agrees(model, [np.int64([[5, 1999]])])
    assert len(ohai.convert(model).to_bytes()) < 1.1 * model.ByteSize()


@table(
    ("case", "reason"),
    {
        "an attribute": (attention(do_rotary=1), "attribute 'do_rotary' is not supported"),
        "an input": (attention(None, None, None, ints(0)), "input past_sequence_length"),
        "a missing input": (one_node("BiasGelu", fed(2), None), "input 'bias' is missing"),
        "a wrong type": (one_node("QuickGelu", fed(2), alpha=1), "'alpha' has the wrong type"),
        "an activation": (fused_gemm("Novel"), "activation='Novel'"),
        "a width": (block_product(3, 32, 64, 4), "bits=3"),
        "too few weights": (block_product(4, 32, 64, 4, K=96), "64 features, and K is 96"),
        "4 bits elsewhere": (
            one_node(
                "QuantizeLinear", fed(2), normal(1), nibbles(onnx.TensorProto.INT4, 1), domain=""
            ),
            "only as weights",
        ),
    },
)
def test_refusals(case, reason):
    with pytest.raises(Unconvertible, match=reason):
        ohai.convert(case[0])
