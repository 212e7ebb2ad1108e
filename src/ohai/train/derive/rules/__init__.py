"""Gradient rules, a module per family. Only a GRU's is not in MindSpore Lite's primitives."""

from ohai.train.derive.rules import activations as activations
from ohai.train.derive.rules import arithmetic as arithmetic
from ohai.train.derive.rules import layers as layers
from ohai.train.derive.rules import movement as movement
from ohai.train.derive.rules import normalization as normalization
from ohai.train.derive.rules import recurrent as recurrent
from ohai.train.derive.rules import slices as slices
