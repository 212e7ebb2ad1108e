"""PyTorch's GRU, from the loop that files spell it as. ONNX Runtime is the oracle."""

import itertools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import ms_wire as wire
from helpers.onnx_sources import primitives, source
from helpers.single_node import normal

import ohai
from ohai.analysis import check
from ohai.graph import Value
from ohai.normalize import normalize
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.passes.flattening import flatten

RELEASED = Path(__file__).parents[2] / "fixtures" / "gru"
DIRECTIONS = ["forward", "reverse", "bidirectional"]


def gru(direction="forward", sizes=("T", "N"), given="", hidden=4, attributes=""):
    """`given` has a letter for each of the bias, the lengths and the first state."""
    count, (steps, batch) = 1 + (direction == "bidirectional"), sizes
    declared = {"l": f", int32[{batch}] l", "h": f", float[{count},{batch},{hidden}] h"}
    inputs = "".join(declared.get(letter, "") for letter in given)
    optional = ", ".join(letter if letter in given else '""' for letter in "blh")
    text = f"""(float[{steps},{batch},3] x{inputs}) => (float[] y, float[] last) {{
        y, last = GRU<hidden_size={hidden}, direction="{direction}", linear_before_reset=1
                      {attributes}>(x, w, r, {optional}) }}"""
    shapes = {"w": (3 * hidden, 3), "r": (3 * hidden, hidden), "b": (6 * hidden,)}
    return source(text, **{name: normal(count, *shape) / 2 for name, shape in shapes.items()})


def feeds_for(model, steps=12, batch=3):
    count, _, hidden = model.graph.initializer[1].dims
    arrays = {
        "x": normal(steps, batch, 3),
        "l": np.int32([steps, 1, steps // 2])[:batch],
        "h": normal(count, batch, hidden),
    }
    return {given.name: arrays[given.name] for given in model.graph.input}


def assert_same(results, expected, atol=2e-6):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 0, atol, strict=True)


def assert_runs_whole(content, model, feeds, atol=2e-6):
    built = ohai.Model(content, threads=1)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert_same(built.predict(**feeds), expected, atol)
    assert built.native_call, "a step of Python is left"


@pytest.mark.parametrize("given", ["", "b", "bl", "h", "blh"])
@pytest.mark.parametrize("sizes", [(12, 3), ("T", 3), ("T", "N")])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_every_form_runs_without_a_loop(direction, sizes, given):
    model = gru(direction, sizes, given)
    assert_runs_whole(ohai.convert(model).to_bytes(), model, feeds_for(model))


def test_one_unit_and_one_sequence():
    model = gru("bidirectional", (12, 1), "blh", hidden=1)
    assert_runs_whole(ohai.convert(model).to_bytes(), model, feeds_for(model, batch=1))


@pytest.mark.parametrize(("name", "sizes"), [("fixed", (12, 3)), ("dynamic", ("T", "N"))])
@pytest.mark.parametrize("given", ["b", "lh"])
def test_files_of_the_first_release(name, sizes, given):
    model = gru("bidirectional", sizes, given)
    assert_runs_whole(RELEASED / f"{name}_{given}.ms", model, feeds_for(model))


def test_half_precision_weights():
    model = gru("bidirectional", given="b")
    content = ohai.convert(model, fp16=True).to_bytes()
    assert_runs_whole(content, model, feeds_for(model), atol=5e-3)


def test_lengths_outside_the_input_mean_what_they_do_in_the_loop(monkeypatch):
    model = gru("bidirectional", given="blh")
    content, feeds = ohai.convert(model).to_bytes(), feeds_for(model) | {"l": np.int32([99, -2, 0])}
    results = ohai.Model(content).predict(**feeds)
    monkeypatch.setenv("OHAI_ISA", "reference")
    assert_same(results, ohai.Model(content).predict(**feeds))


def test_by_itself_it_leaves_a_flat_graph():
    graph = normalize(ohai.convert(gru("bidirectional")).graph)
    flatten(graph, graph)
    assert primitives(graph).count("GRU") == 2
    assert "Call" not in primitives(graph)


@pytest.mark.parametrize("attributes", [", clip=0.3", ', activations=["Sigmoid", "Relu"]'])
def test_other_cells_stay_loops(attributes):
    graph = normalize(ohai.convert(gru(attributes=attributes)).graph)
    flatten(graph, graph)
    assert "GRU" not in primitives(graph)


def _changes(part, node):
    """Nodes that differ from `node` in one input, one constant or the operator."""
    earlier = [*part.inputs, *(v for n in part.nodes[: part.nodes.index(node)] for v in n.outputs)]
    for position, value in enumerate(node.inputs):
        others = [v for v in earlier if v is not value and v.type == value.type][-2:]
        if value.data is not None and value.data.size == 1:
            others.append(Value(data=np.asarray(value.data != 1, value.data.dtype)))
        for other in others:
            yield node.replace(
                inputs=[*node.inputs[:position], other, *node.inputs[position + 1 :]]
            )
    if isinstance(node.op, AddFusion | SubFusion | MulFusion):
        yield node.replace(op=SubFusion() if isinstance(node.op, AddFusion) else AddFusion())
    if "activation_type" in node.op.attributes:
        yield node.replace(op=node.op.replace(activation_type=ActivationType.RELU))
    if len(node.outputs) > 1:
        yield node.replace(outputs=node.outputs[::-1])


@pytest.mark.parametrize("sizes", [(9, 3), ("T", "N")])
def test_a_loop_with_any_one_change_stays_or_keeps_its_meaning(sizes, monkeypatch):
    model = gru("reverse", sizes, "blh")
    original, feeds = normalize(ohai.convert(model).graph), feeds_for(model, steps=9)
    monkeypatch.setenv("OHAI_ISA", "reference")  # It runs loops as they are written.
    stayed = 0
    for number, part in enumerate([original, *original.subgraphs[:2]]):
        for change in itertools.chain(*(_changes(part, node) for node in part.nodes)):
            changed = original.shallow_copy()
            [changed, *changed.subgraphs][number].insert(change)
            fused = changed.shallow_copy()
            flatten(fused, fused)
            if "GRU" not in primitives(fused):
                stayed += 1
                continue
            try:
                expected = ohai.Model(changed).predict(**feeds)
            except ohai.Error:
                continue
            assert_same(ohai.Model(fused).predict(**feeds), expected)
    assert stayed > 50


def test_the_second_field_of_a_file_is_honoured(tmp_path):
    model = gru(sizes=(12, 3), given="bh")
    shapes = {"w": (1, 12, 3), "r": (1, 12, 4), "b": (1, 24)}
    tensors = [wire.tensor("x", (12, 3, 3))]
    tensors += [wire.tensor(name, s, data=normal(*s) / 2) for name, s in shapes.items()]
    tensors += [wire.tensor("h", (1, 3, 4)), wire.tensor("y"), wire.tensor("last")]
    layer = wire.node("layer", 172, range(5), [5, 6], {1: np.int64(1)})
    path = tmp_path / "gru.ms"
    path.write_bytes(wire.model(tensors, [layer], [0, 4], [5, 6]))
    assert_runs_whole(path, model, feeds_for(model))
    assert "linear_before_reset" in str(check(path))
