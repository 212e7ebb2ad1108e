"""Operator definitions, a module per family. Importing this package registers them all."""

from ohai.ops import softmax as softmax
