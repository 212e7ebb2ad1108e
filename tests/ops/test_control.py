import re

import numpy as np
import pytest

import ohai
from ohai.errors import RunError
from ohai.graph import Graph
from ohai.ops.arithmetic import MulFusion
from ohai.ops.control import Call, PartialFusion, Switch, SwitchLayer


def choose(op, selector, factors):
    """3 times the factor of the branch that `op` picks."""
    graph = Graph()
    inputs = [graph.input("selector", selector.shape, selector.dtype)]
    x = graph.input("x", ())
    for index, factor in enumerate(factors, 1):
        branch = Graph()
        branch.outputs = [
            branch.add(MulFusion(), branch.input("x", ()), Graph.constant(factor, "f"))
        ]
        graph.subgraphs.append(branch)
        inputs.append(graph.add(PartialFusion(sub_graph_index=index), x))
    graph.outputs = [graph.add(Call(is_tail_call=False), graph.add(op, *inputs))]
    return ohai.Model(graph).predict(selector, 3)[0]


@pytest.mark.parametrize(
    ("op", "selector", "factors", "expected"),
    [
        (Switch(), np.array(True), [2, 5], 6),
        (Switch(), np.array([False]), [2, 5], 15),
        (Switch(), np.int32([7]), [2, 5], 6),
        (SwitchLayer(), np.int32(1), [2, 5, 7], 15),
        (SwitchLayer(), np.int32(-1), [2, 5, 7], 21),
    ],
)
def test_the_chosen_closure_runs(op, selector, factors, expected):
    assert choose(op, selector, factors) == expected


@pytest.mark.parametrize(
    ("op", "selector", "message"),
    [
        (Switch(), np.array([True, True]), "the condition must be one number, not bool[2]"),
        (SwitchLayer(), np.int32(2), "index 2 is outside the 2 branches"),
        (SwitchLayer(), np.float32(0), "the index must be one integer, not float32[]"),
    ],
)
def test_refusal(op, selector, message):
    with pytest.raises(RunError, match=re.escape(message)):
        choose(op, selector, [2, 5])
