import numpy as np
import pytest
from helpers.command_line import ohai, write_node

from ohai.graph import Format, Graph, TensorType
from ohai.ops.attributes import ActivationType as Kind
from ohai.ops.attributes import ReduceMode, RoundMode
from ohai.ops.registry import create
from ohai.phone import check

IMAGE, WEIGHTS = (1, 4, 4, 4), np.ones((4, 1, 1, 4), np.float32)
STEPS = {"stride": (1, 1), "dilation": (1, 1), "group": 1}
POOL = {"kernel_size": (1, 1), "strides": (2, 2)}


def ints(*values):
    return np.int32(values)


def typed(dtype, *shape):
    return TensorType(np.dtype(dtype), shape)


# A primitive, the severity, a faulty form, and a sound one where there is one.
CASES = [
    ("Elu", "refused", ({}, (2,)), None),
    ("Custom", "refused", ({"type": "Conv3D", "attr": {}}, (2,)), None),
    ("Dropout", "warning", ({}, (2,)), None),
    ("Square", "refused", ({}, typed("int32", 2)), ({}, (2,))),
    (
        "Equal",
        "refused",
        ({}, typed("bool", 2), typed("bool", 2)),
        ({}, typed("int32", 2), ints(1)),
    ),
    ("Abs", "refused", ({}, (1,) * 9), ({}, (1,) * 8)),
    ("AddFusion", "refused", ({}, (2,), (3,)), ({}, (3,), (3,))),
    (
        "Activation",
        "refused",
        ({"activation_type": Kind.SELU}, (2,)),
        ({"activation_type": Kind.GELU}, (2,)),
    ),
    (
        "Conv2DFusion",
        "refused",
        (STEPS | {"activation_type": Kind.TANH}, IMAGE, WEIGHTS),
        (STEPS, IMAGE, WEIGHTS),
    ),
    (
        "Conv2dTransposeFusion",
        "refused",
        (STEPS | {"group": 2}, IMAGE, WEIGHTS),
        (STEPS, IMAGE, WEIGHTS),
    ),
    ("AvgPoolFusion", "refused", (POOL | {"round_mode": RoundMode.CEIL}, IMAGE), (POOL, IMAGE)),
    ("MaxPoolFusion", "refused", (POOL | {"pad": (51, 0, 0, 0)}, IMAGE), (POOL, IMAGE)),
    ("MatMulFusion", "refused", ({}, (2, 3), (3,)), ({}, (2, 3), (3, 1))),
    ("MatMulFusion", "wrong", ({}, (2, 3), (3, 4), (2, 4)), ({}, (2, 3), (3, 4), (4,))),
    ("FullConnection", "refused", ({}, (2, 3), (4, 3), (4,)), ({}, (2, 3), (4, 3))),
    ("SubFusion", "wrong", ({"activation_type": Kind.RELU}, (2,), (2,)), ({}, (2,), (2,))),
    (
        "DivFusion",
        "refused",
        ({}, typed("int32", 3, 2), ints(1, 2)),
        ({}, typed("int32", 2), ints(2)),
    ),
    ("FloorDiv", "warning", ({}, typed("int32", 2), ints(2)), ({}, (2,), (2,))),
    ("ExpFusion", "wrong", ({"base": 2.0}, (2,)), ({}, (2,))),
    ("PowFusion", "refused", ({}, (3, 2), (2,)), ({}, (3, 2), (1,))),
    ("Softmax", "warning", ({"axis": (-2,)}, IMAGE), ({"axis": (-1,)}, IMAGE)),
    ("Flatten", "refused", ({"axis": -1}, IMAGE), ({"axis": 3}, IMAGE)),
    (
        "SpaceToDepth",
        "refused",
        ({"block_size": 2}, IMAGE),
        ({"block_size": 2, "format": Format.NHWC}, IMAGE),
    ),
    (
        "StridedSlice",
        "refused",
        ({}, (4,), ints(0), ints(9), ints(1)),
        ({}, (4,), ints(0), ints(4), ints(1)),
    ),
    ("GatherNd", "wrong", ({}, (4,), ints([-1])), ({}, (4,), ints([3]))),
    (
        "Where",
        "warning",
        ({}, typed("bool", 2), (3, 2), (3, 2)),
        ({}, typed("bool", 2), (2,), ()),
    ),
    (
        "ReduceFusion",
        "warning",
        ({"mode": ReduceMode.ReduceMax}, IMAGE, ints(1)),
        ({"mode": ReduceMode.ReduceMax}, IMAGE, ints(-1)),
    ),
    ("Squeeze", "warning", ({}, IMAGE, typed("int32", 1)), ({}, IMAGE, ints(0))),
    ("ArgMaxFusion", "warning", ({"top_k": 1}, (2, *IMAGE)), ({"top_k": 1}, IMAGE)),
    (
        "StridedSlice",
        "warning",
        ({}, (4, 4), ints(-1, 0), ints(-9, 2), ints(0, 1), ints(-1, 1)),
        ({}, (4, 4), ints(-1), ints(-9), ints(0), ints(-1)),
    ),
    ("NonMaxSuppression", "warning", ({}, (1, 6, 4), (1, 2, 6)), ({}, (1, 6, 4), (1, 1, 6))),
    ("PReLUFusion", "warning", ({}, (-1, 4, 4, 4), (4,)), ({}, IMAGE, (4,))),
]


@pytest.mark.parametrize(
    ("primitive", "severity", "faulty", "sound"), CASES, ids=[c[0] for c in CASES]
)
def test_rules(tmp_path, primitive, severity, faulty, sound):
    path = write_node(tmp_path / "m.ms", create(primitive, faulty[0]), *faulty[1:])
    (finding,) = ohai("check", path, "--json", "--strict", status=1).json["findings"]
    assert (finding["node"], finding["severity"]) == ("y", severity)
    assert ohai("check", path, status=int(severity != "warning")).out.startswith(
        f"{severity}: node 'y'"
    )
    if sound:
        write_node(path, create(primitive, sound[0]), *sound[1:])
        ohai("check", path, "--strict")


def test_a_reduction_that_spoils_a_shared_input():
    graph = Graph()
    x = graph.input("x", (2,))
    graph.outputs = [graph.add(create("ReduceFusion", {"mode": ReduceMode.ReduceASum}), x)]
    assert not check(graph)
    graph.outputs.append(graph.add(create("Neg", {}), x))
    assert ["overwrites" in finding.message for finding in check(graph)] == [True]


def test_a_square_transpose_before_a_reshape():
    graph = Graph()
    turned = graph.add(
        create("Transpose", {}), graph.input("x", (3, 3)), Graph.constant(ints(1, 0))
    )
    graph.outputs = [graph.add(create("Reshape", {}), turned, Graph.constant(ints(9)))]
    assert [finding.operator for finding in check(graph)] == ["Transpose"]


def test_a_rule_sees_the_shapes_that_are_asked_for(tmp_path):
    pool = create("AvgPoolFusion", POOL | {"round_mode": RoundMode.CEIL})
    path = write_node(tmp_path / "m.ms", pool, (1, -1, -1, 1))
    ohai("check", path, "--shape", "1,5,5,1")
    ohai("check", path, "--shape", "1,6,5,1", status=1)
