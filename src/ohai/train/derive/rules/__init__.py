"""Gradient rules, a module per family. They emit only primitives that MindSpore Lite has."""

from ohai.train.derive.rules import activations as activations
from ohai.train.derive.rules import arithmetic as arithmetic
from ohai.train.derive.rules import layers as layers
from ohai.train.derive.rules import movement as movement
from ohai.train.derive.rules import normalization as normalization
