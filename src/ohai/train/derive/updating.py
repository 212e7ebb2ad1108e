"""The optimisers that a model can be given, with the names that MindSpore gives their state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ohai.ops import optimizers
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.terms import Term

Gradients = Mapping[Term, Term]


class Settings(NamedTuple):
    momentum: float
    weight_decay: float
    betas: tuple[float, float]
    epsilon: float


def _sgd(builder: TermBuilder, gradients: Gradients, rate: Term, settings: Settings) -> None:
    op = optimizers.SGD(weight_decay=settings.weight_decay)
    momentum = builder.constant(0, name="momentum")
    for w, g in gradients.items():
        first = builder.constant([1], name=f"stat.{w.value.name}")
        w.apply(op, g, rate, _state("accum", w), momentum, first)


def _momentum(builder: TermBuilder, gradients: Gradients, rate: Term, settings: Settings) -> None:
    op = optimizers.ApplyMomentum(gradient_scale=1.0)
    momentum = builder.constant(settings.momentum, name="momentum")
    for w, g in gradients.items():
        w.apply(op, _state("moments", w), rate, _decayed(g, w, settings), momentum)


def _adam(builder: TermBuilder, gradients: Gradients, rate: Term, settings: Settings) -> None:
    beta1, beta2, epsilon = _adam_constants(builder, settings)
    powers = []
    for name, beta in ("beta1_power", beta1), ("beta2_power", beta2):
        stored = builder.constant([1], name=name)
        powers.append(stored * beta)
        stored.apply(optimizers.Assign(), powers[-1])
    for w, g in gradients.items():
        moments, g = (_state("moment1", w), _state("moment2", w)), _decayed(g, w, settings)
        w.apply(optimizers.Adam(), *moments, *powers, rate, beta1, beta2, epsilon, g)


def _adamw(builder: TermBuilder, gradients: Gradients, rate: Term, settings: Settings) -> None:
    constants = _adam_constants(builder, settings)
    decay = builder.constant(settings.weight_decay, name="weight_decay")
    for w, g in gradients.items():
        moments = _state("moment1", w), _state("moment2", w)
        w.apply(optimizers.AdamWeightDecay(), *moments, rate, *constants, decay, g)


class Method(NamedTuple):
    add_updates: Callable[[TermBuilder, Gradients, Term, Settings], None]
    learning_rate: float
    weight_decay: float = 0.0


OPTIMIZERS = {
    "sgd": Method(_sgd, 0.01),
    "momentum": Method(_momentum, 0.01),
    "adam": Method(_adam, 0.001),
    "adamw": Method(_adamw, 0.001, weight_decay=0.01),
}


def _state(role: str, w: Term) -> Term:
    return w.builder.constant(np.zeros(w.type.shape, np.float32), name=f"{role}.{w.value.name}")


def _decayed(g: Term, w: Term, settings: Settings) -> Term:
    return g + w * settings.weight_decay if settings.weight_decay else g


def _adam_constants(builder: TermBuilder, settings: Settings) -> list[Term]:
    values = {"beta1": settings.betas[0], "beta2": settings.betas[1], "epsilon": settings.epsilon}
    return [builder.constant(value, name=name) for name, value in values.items()]
