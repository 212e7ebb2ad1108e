"""Gradient rules, a module per family. Only a GRU's is not in MindSpore Lite's primitives."""

from ohai.train.derive.rules import activation as activation
from ohai.train.derive.rules import arithmetic as arithmetic
from ohai.train.derive.rules import convolution as convolution
from ohai.train.derive.rules import determinant as determinant
from ohai.train.derive.rules import dropout as dropout
from ohai.train.derive.rules import expanding as expanding
from ohai.train.derive.rules import image as image
from ohai.train.derive.rules import indexing as indexing
from ohai.train.derive.rules import joining as joining
from ohai.train.derive.rules import layout as layout
from ohai.train.derive.rules import matmul as matmul
from ohai.train.derive.rules import normalization as normalization
from ohai.train.derive.rules import pooling as pooling
from ohai.train.derive.rules import recurrent as recurrent
from ohai.train.derive.rules import reduction as reduction
from ohai.train.derive.rules import reshaping as reshaping
from ohai.train.derive.rules import selection as selection
from ohai.train.derive.rules import slicing as slicing
from ohai.train.derive.rules import softmax as softmax
from ohai.train.derive.rules import unary as unary
