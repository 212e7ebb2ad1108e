"""What phones fault in each operator, a module per family. Importing this registers the rules."""

from ohai.phone.rules import activation as activation
from ohai.phone.rules import arithmetic as arithmetic
from ohai.phone.rules import convolution as convolution
from ohai.phone.rules import detection as detection
from ohai.phone.rules import dropout as dropout
from ohai.phone.rules import expanding as expanding
from ohai.phone.rules import image as image
from ohai.phone.rules import indexing as indexing
from ohai.phone.rules import layout as layout
from ohai.phone.rules import lists as lists
from ohai.phone.rules import matmul as matmul
from ohai.phone.rules import normalization as normalization
from ohai.phone.rules import pooling as pooling
from ohai.phone.rules import quantization as quantization
from ohai.phone.rules import recurrent as recurrent
from ohai.phone.rules import reduction as reduction
from ohai.phone.rules import reshaping as reshaping
from ohai.phone.rules import scatter as scatter
from ohai.phone.rules import selection as selection
from ohai.phone.rules import shared as shared
from ohai.phone.rules import slicing as slicing
from ohai.phone.rules import softmax as softmax
from ohai.phone.rules import sparse as sparse
from ohai.phone.rules import unary as unary
