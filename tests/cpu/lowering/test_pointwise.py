"""Element-wise nodes that run as one pass."""

import random

import numpy as np
import pytest
from helpers.engines import Recorder, assert_agree, run
from helpers.native_cases import LAYOUTS, SPECIALS, Case, Placed, constant
from helpers.patterns import activation
from helpers.rewritten import kinds
from helpers.single_node import normal

import ohai
from ohai.ops.attributes import ActivationType

UNARY = "Abs Neg Square Sqrt Rsqrt Reciprocal Sin Cos Log Erf Floor Ceil Round ExpFusion"
BINARY = "AddFusion SubFusion MulFusion DivFusion RealDiv SquaredDifference Maximum Minimum"


def snake(g, x, alpha):
    wave = g("PowFusion", g("Sin", g("MulFusion", x, alpha)), 2.0)
    return g("AddFusion", x, g("DivFusion", wave, alpha))


def random_expression(g, pick, leaves):
    values = list(leaves)
    for _ in range(pick(range(2, 12))):
        x, kind = pick(values[-2:]), pick(range(6))
        if kind == 0:
            values.append(g(pick(UNARY.split()), x))
        elif kind == 1:
            values.append(activation(g, x, pick(["RELU6", "TANH", "SWISH", "LEAKY_RELU"])))
        elif kind == 2:
            values.append(g("PowFusion", x, pick([2.0, 3.0, 0.5, -0.5, -1.0])))
        else:
            operands = [x, pick([*values, 0.5, -3.0])][:: pick([1, -1])]
            name = pick(BINARY.split())
            ends = (
                {"activation_type": ActivationType.RELU} if "Fusion" in name and kind == 3 else {}
            )
            values.append(g(name, *operands, **ends))
    return values[-1]


def test_joined_nodes_give_exactly_what_they_give_apart(engine):
    joined = 0
    for seed in range(60):
        g, pick = Case(), random.Random(seed).choice
        shape = pick([(70, 32), (50, 45), (3, 1100)])
        x = normal(*shape)
        x[0, : len(SPECIALS)] = SPECIALS
        others = [normal(shape[1]), constant(normal(shape[0], 1)), normal(*shape, seed=1)]
        leaves = [*map(g.place, others), g.place(Placed(x, pick(LAYOUTS)))]
        y = random_expression(g, pick, [leaves[-1], *leaves[: pick(range(4))], leaves[-1]])
        executor = engine.executor(g.returning(y))
        together = run(executor, g.arrays)
        assert not executor.python_nodes
        joined += any(f.node.op.primitive == "Pointwise" for f in executor.plan.fragments)
        np.testing.assert_array_equal(together, run(executor, g.arrays, Recorder()), str(seed))
    assert joined > 30


def test_a_value_that_is_read_twice_inside(engine):
    g = Case()
    y = snake(g, g.place(normal(2, 5, 700)), g.place(constant(normal(5, 1))))
    g.check(engine, y)
    assert kinds(g, y) == "Pointwise"


@pytest.mark.parametrize("shapes", [[(4, 40), (4, 40)], [(1, 40), (6, 40)], [(3, 1), (1, 2)]])
def test_a_join_holds_for_any_broadcast(shapes):
    g = Case()
    a, b = g.input((-1, -1)), g.input((-1, -1))
    model = ohai.Model(g.returning(g("SubFusion", g("Sin", g("Abs", a)), b)))
    model.predict(normal(4, 40), normal(4, 40))
    x, y = (normal(*shape) for shape in shapes)
    assert_agree(model.predict(x, y), [np.sin(np.abs(x)) - y])
