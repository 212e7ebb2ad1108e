"""Operator definitions, a module per family. Importing this package registers them all."""

from ohai.ops import activation as activation
from ohai.ops import arithmetic as arithmetic
from ohai.ops import comparison as comparison
from ohai.ops import composites as composites
from ohai.ops import expanding as expanding
from ohai.ops import generation as generation
from ohai.ops import indexing as indexing
from ohai.ops import joining as joining
from ohai.ops import layout as layout
from ohai.ops import random as random
from ohai.ops import reduction as reduction
from ohai.ops import reshaping as reshaping
from ohai.ops import scatter as scatter
from ohai.ops import selection as selection
from ohai.ops import slicing as slicing
from ohai.ops import softmax as softmax
from ohai.ops import sparse as sparse
from ohai.ops import unary as unary
