"""Rules that turn a node into native steps, a module per family. Importing this registers them."""

from ohai.cpu.lowering import activation as activation
from ohai.cpu.lowering import arithmetic as arithmetic
from ohai.cpu.lowering import comparison as comparison
from ohai.cpu.lowering import convolution as convolution
from ohai.cpu.lowering import determinant as determinant
from ohai.cpu.lowering import dropout as dropout
from ohai.cpu.lowering import elementwise_gradients as elementwise_gradients
from ohai.cpu.lowering import expanding as expanding
from ohai.cpu.lowering import fused as fused
from ohai.cpu.lowering import generation as generation
from ohai.cpu.lowering import guards as guards
from ohai.cpu.lowering import image as image
from ohai.cpu.lowering import indexing as indexing
from ohai.cpu.lowering import integer as integer
from ohai.cpu.lowering import joining as joining
from ohai.cpu.lowering import layout as layout
from ohai.cpu.lowering import losses as losses
from ohai.cpu.lowering import matmul as matmul
from ohai.cpu.lowering import movement_gradients as movement_gradients
from ohai.cpu.lowering import normalization as normalization
from ohai.cpu.lowering import normalization_gradients as normalization_gradients
from ohai.cpu.lowering import optimizers as optimizers
from ohai.cpu.lowering import pooling as pooling
from ohai.cpu.lowering import quantization as quantization
from ohai.cpu.lowering import random as random
from ohai.cpu.lowering import recurrent as recurrent
from ohai.cpu.lowering import recurrent_gradients as recurrent_gradients
from ohai.cpu.lowering import reduction as reduction
from ohai.cpu.lowering import reshaping as reshaping
from ohai.cpu.lowering import scatter as scatter
from ohai.cpu.lowering import selection as selection
from ohai.cpu.lowering import slicing as slicing
from ohai.cpu.lowering import softmax as softmax
from ohai.cpu.lowering import unary as unary
from ohai.cpu.lowering import window_gradients as window_gradients
from ohai.cpu.lowering.registry import RULES, lower

__all__ = ["RULES", "lower"]
