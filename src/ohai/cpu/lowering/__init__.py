"""Rules that turn a node into native steps, a module per family. Importing this registers them."""

from ohai.cpu.lowering import attention as attention
from ohai.cpu.lowering import bands as bands
from ohai.cpu.lowering import convolution as convolution
from ohai.cpu.lowering import elementwise as elementwise
from ohai.cpu.lowering import generation as generation
from ohai.cpu.lowering import images as images
from ohai.cpu.lowering import indexing as indexing
from ohai.cpu.lowering import int8 as int8
from ohai.cpu.lowering import matmul as matmul
from ohai.cpu.lowering import movement as movement
from ohai.cpu.lowering import normalization as normalization
from ohai.cpu.lowering import recurrent as recurrent
from ohai.cpu.lowering import reduction as reduction
from ohai.cpu.lowering import selection as selection
from ohai.cpu.lowering import training as training
from ohai.cpu.lowering.registry import has_rule, lower

__all__ = ["has_rule", "lower"]
