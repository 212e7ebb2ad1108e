"""Each optimiser over several steps, against its textbook form."""

import numpy as np
import pytest
from helpers.single_node import normal, table

import ohai
from ohai.errors import BadAttribute, RunError, ShapeError
from ohai.graph import Graph, Value
from ohai.ops import optimizers

START = normal(3, 7)
GRADIENTS = [normal(21, seed=step) for step in range(4)]  # Flat, as old files have them.
RATE, MU, BETA1, BETA2, EPSILON = 0.1, 0.8, 0.9, 0.99, 1e-3


def trained(op, order, **scalars):
    """The weight after all the gradients. `order` names the inputs; unknown names start at zero."""
    graph = Graph()
    arrays = {"w": START.copy(), "first": np.ones(1, np.float32)}
    inputs = []
    for name in order.split():
        if name == "g":
            inputs.append(graph.input("g", (21,)))
        elif name in scalars:
            inputs.append(graph.constant(scalars[name], "float32"))
        else:
            data = arrays.setdefault(name, np.zeros((7, 3), np.float32))
            inputs.append(Value(name, data=data, is_variable=True))
    graph.add(op, *inputs)
    model = ohai.Model(graph, threads=1)
    for gradient in GRADIENTS:
        model.predict(gradient)
    return arrays["w"].ravel()


def descent(mu=0.0, nesterov=False, dampening=0.0, weight_decay=0.0):
    w, velocity = START.ravel().astype(float), None
    for g in GRADIENTS:
        g = g + weight_decay * w
        velocity = g if velocity is None or not mu else mu * velocity + (1 - dampening) * g
        w = w - RATE * (g + mu * velocity if nesterov else velocity)
    return w


def adam(rate=RATE, nesterov=False, decay=0.0):
    w, m, v = START.ravel().astype(float), 0, 0
    for g in GRADIENTS:
        m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g**2
        direction = BETA1 * m + (1 - BETA1) * g if nesterov else m
        w = w - rate * (direction / (np.sqrt(v) + EPSILON) + decay * w)
    return w


SGD = "w g rate velocity mu first"
MOMENTUM = "w velocity rate g mu"
ADAM = "w m v power1 power2 rate beta1 beta2 epsilon g"
SCALARS = {"rate": RATE, "mu": MU, "beta1": BETA1, "beta2": BETA2, "epsilon": EPSILON}
SCALARS |= {"power1": 0.5, "power2": 0.36, "decay": 0.2}
CORRECTED_RATE = RATE * 0.8 / 0.5

CASES = {
    "plain SGD": (optimizers.SGD(), SGD, {"mu": 0}, descent()),
    "SGD, dampened": (optimizers.SGD(dampening=0.3), SGD, {}, descent(MU, dampening=0.3)),
    "SGD, Nesterov and decay": (
        optimizers.SGD(nesterov=True, weight_decay=0.1),
        SGD,
        {},
        descent(MU, True, weight_decay=0.1),
    ),
    "momentum": (optimizers.ApplyMomentum(gradient_scale=5.0), MOMENTUM, {}, descent(MU)),
    "Nesterov momentum": (
        optimizers.ApplyMomentum(use_nesterov=True),
        MOMENTUM,
        {},
        descent(MU, True),
    ),
    "Adam": (optimizers.Adam(), ADAM, {}, adam(CORRECTED_RATE)),
    "Nesterov Adam": (optimizers.Adam(use_nesterov=True), ADAM, {}, adam(CORRECTED_RATE, True)),
    "AdamW": (
        optimizers.AdamWeightDecay(),
        "w m v rate beta1 beta2 epsilon decay g",
        {},
        adam(decay=0.2),
    ),
    "assign": (optimizers.Assign(), "w g", {}, GRADIENTS[-1]),
    "assign and add": (optimizers.AssignAdd(), "w g", {}, START.ravel() + sum(GRADIENTS)),
}


@table(("op", "order", "scalars", "expected"), CASES)
def test_updates(op, order, scalars, expected):
    np.testing.assert_allclose(trained(op, order, **SCALARS | scalars), expected, 1e-4, 1e-5)


REFUSED = {
    "negative dampening": (optimizers.SGD(dampening=-1.0), SGD, {}, BadAttribute),
    "dampened Nesterov": (optimizers.SGD(dampening=0.5, nesterov=True), SGD, {}, BadAttribute),
    "two rates": (optimizers.ApplyMomentum(), MOMENTUM, {"rate": [1, 2]}, ShapeError),
    "power of 1": (optimizers.Adam(), ADAM, {"power1": 1}, RunError),
}


@table(("op", "order", "scalars", "error"), REFUSED)
def test_refused(op, order, scalars, error):
    with pytest.raises(error, match=op.primitive):
        trained(op, order, **SCALARS | scalars)
