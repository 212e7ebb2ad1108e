"""Training: run a training file's steps, or make such a file from an inference model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ohai.format.loss_names import DEFAULT_LOSS_NAMES
from ohai.train.errors import NotTrainable, WrongWeightType
from ohai.train.trainer import Trainer
from ohai.train.weights import Weight

if TYPE_CHECKING:
    from ohai.train.derive.trainable import make_trainable

__all__ = [
    "DEFAULT_LOSS_NAMES",
    "NotTrainable",
    "Trainer",
    "Weight",
    "WrongWeightType",
    "make_trainable",
]


def __getattr__(name: str) -> Any:
    if name != "make_trainable":
        raise AttributeError(f"module 'ohai.train' has no attribute {name!r}")
    # Loaded on first use: a C host never derives gradients.
    from ohai.train.derive.trainable import make_trainable

    return make_trainable
