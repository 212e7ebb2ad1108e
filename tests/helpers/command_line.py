"""Running the `ohai` command, and the small models that its tests give it."""

import contextlib
import io
import json
from typing import NamedTuple

import numpy as np
import onnx
from helpers.onnx_sources import source
from helpers.single_node import normal

from ohai.cli.app import main
from ohai.format.writer import save_model
from ohai.graph import Graph, TensorType

HOSTILE = '[bold]../a"b\\N&lt;\x1b[31m\n:smile:'


class Done(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def row(self, first):
        """The words of the first line that starts with this one."""
        return next(w for w in map(str.split, self.out.splitlines()) if w[:1] == [first])


def ohai(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        actual = main(list(map(str, arguments)))
    assert actual == status, out.getvalue() + err.getvalue()
    return Done(out.getvalue(), err.getvalue())


def refusal(*arguments, status=1):
    """The one line with which the command fails."""
    (line,) = (s for s in ohai(*arguments, status=status).err.splitlines() if s.startswith("ohai:"))
    return line


def write_classifier(path, batch="1"):
    """Two convolutions on [batch,3,8,8], and five scores."""
    model = source(
        f"""(float[{batch},3,8,8] image) => (float[{batch},5] scores) {{
            a = Conv<pads=[1,1,1,1]>(image, w1)
            b = Relu(a)
            c = Conv<strides=[2,2]>(b, w2)
            d = Tanh(c)
            e = GlobalAveragePool(d)
            f = Flatten(e)
            scores = MatMul(f, w3)
        }}""",
        w1=normal(4, 3, 3, 3) / 4,
        w2=normal(6, 4, 3, 3) / 8,
        w3=normal(6, 5),
    )
    names = "conv1", "relu", "conv2", "tanh", "pool", "flatten", "head"
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    onnx.save(model, path)


def write_node(path, op, *inputs, name="y", outputs=1):
    """An input is a shape of floats, a type, or the array of a constant."""
    graph, values = Graph(), []
    for index, given in enumerate(inputs):
        if isinstance(given, np.ndarray):
            values.append(Graph.constant(given, name=f"c{index}"))
        elif isinstance(given, TensorType):
            values.append(graph.input(f"x{index}", given.shape, given.dtype))
        else:
            values.append(graph.input(f"x{index}", given))
    graph.outputs = list(graph.add_node(op, values, outputs, name).outputs)
    save_model(graph, path)
    return path
