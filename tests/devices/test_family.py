"""One compilation serves a model's many shapes."""

import numpy as np
import pytest
from helpers.onnx_cases import assert_same, one_node, op
from helpers.onnx_sources import source
from helpers.simulation import build, on_cpu
from helpers.single_node import normal

import ohai
from ohai.graph import Graph
from ohai.ops.attributes import ResizeMethod

pytestmark = pytest.mark.parametrize("device", ["onnxruntime-cpu", "openvino-cpu"])


@pytest.fixture
def compilations(monkeypatch, capfd):
    """Runs a model at each shape, checks it against the CPU, and counts what was compiled."""
    monkeypatch.setenv("OHAI_LOG", "info")

    def count(model, shapes):
        capfd.readouterr()
        cpu = ohai.Model(model.graph, 1)
        for shape in shapes:
            x = normal(*shape)
            assert_same(model.predict(x), cpu.predict(x))
            assert model.device
        return capfd.readouterr().err.count(": compiled")

    return count


def sequence_model():
    """Its reshape, its scale and its positions follow from the sizes."""
    text = """(float[B,L,32] x) => (float[B,L,4,8] y, int64[3] sizes) {
        h = MatMul(x, w)
        sizes = Shape(h)
        leading = Shape<end=2>(h)
        target = Concat<axis=0>(leading, heads)
        split = Reshape(h, target)
        batch = Gather(sizes, zero)
        length = Gather(sizes, one)
        ratio = Div(length, batch)
        scale = Cast<to=1>(ratio)
        steps = Range(zero, length, one)
        column = Unsqueeze(steps, axes)
        positions = Cast<to=1>(column)
        scaled = Mul(split, scale)
        y = Add(scaled, positions)
    }"""
    numbers = {"heads": [4, 8], "zero": 0, "one": 1, "axes": [1, 2]}
    constants = {name: np.array(value, np.int64) for name, value in numbers.items()}
    return ohai.convert(source(text, w=normal(32, 32) / 8, **constants)).graph


def test_later_shapes_compile_nothing(device, compilations):
    model = build(sequence_model(), device=device)
    compilations(model, [(1, 5, 32), (2, 7, 32)])
    assert compilations(model, [(n % 3 + 1, n, 32) for n in range(1, 12)]) == 0
    assert not on_cpu(model)


def test_a_dimension_is_opened_when_it_first_differs(device, compilations, tmp_path):
    graph = Graph()
    image, weights = graph.input("x", (1, 8, 8, 8)), graph.constant(normal(8, 3, 3, 8) / 8)
    graph.outputs = [graph.add(op("Conv2DFusion"), image, weights)]
    for expected in (3, 0):
        model = build(graph, device=device, cpu=False, CachePath=str(tmp_path))
        shapes = [(1, 8, 9, 8), (1, 8, 5, 8), (1, 8, 6, 8), (2, 7, 6, 8), (3, 4, 4, 8)]
        assert compilations(model, shapes) == expected


def test_what_needs_fixed_sizes_is_still_compiled_for_each(device, compilations):
    graph, _ = one_node(op("Resize", method=ResizeMethod.CUBIC), [normal(1, 4, 4, 2), [2.0, 2.0]])
    model = build(graph, device=device, cpu=False)
    assert compilations(model, [(1, 4, width, 2) for width in (5, 6, 7)]) == 3


def test_an_image_may_become_smaller_than_a_pools_window(device, compilations):
    graph, _ = one_node(
        op("AvgPoolFusion", kernel_size=(3, 3), strides=(3, 3)), [normal(1, 2, 6, 2)]
    )
    model = build(graph, device=device, cpu=False)
    assert compilations(model, [(1, height, 6, 2) for height in (6, 7, 9, 2, 12)]) == 3


def test_a_bad_shape_changes_nothing(device, compilations):
    model = build(sequence_model(), device=device)
    compilations(model, [(1, 5, 32), (2, 7, 32)])
    with pytest.raises(ohai.errors.ShapeError):
        model.resize([(1, 5, 31)])
    assert compilations(model, [(3, 3, 32)]) == 0
