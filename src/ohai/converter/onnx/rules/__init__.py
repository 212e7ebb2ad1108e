"""A rule for each ONNX operator, a module per family. Importing this package registers them all.

An operator with no rule is converted through the function body in its ONNX schema, if it has one.
"""

from ohai.converter.onnx.rules import activation as activation
from ohai.converter.onnx.rules import arithmetic as arithmetic
from ohai.converter.onnx.rules import comparison as comparison
from ohai.converter.onnx.rules import control as control
from ohai.converter.onnx.rules import convolution as convolution
from ohai.converter.onnx.rules import detection as detection
from ohai.converter.onnx.rules import determinant as determinant
from ohai.converter.onnx.rules import dropout as dropout
from ohai.converter.onnx.rules import expanding as expanding
from ohai.converter.onnx.rules import generation as generation
from ohai.converter.onnx.rules import image as image
from ohai.converter.onnx.rules import indexing as indexing
from ohai.converter.onnx.rules import joining as joining
from ohai.converter.onnx.rules import layout as layout
from ohai.converter.onnx.rules import matmul as matmul
from ohai.converter.onnx.rules import microsoft as microsoft
from ohai.converter.onnx.rules import normalization as normalization
from ohai.converter.onnx.rules import pooling as pooling
from ohai.converter.onnx.rules import quantization as quantization
from ohai.converter.onnx.rules import random as random
from ohai.converter.onnx.rules import recurrent as recurrent
from ohai.converter.onnx.rules import reduction as reduction
from ohai.converter.onnx.rules import reshaping as reshaping
from ohai.converter.onnx.rules import scatter as scatter
from ohai.converter.onnx.rules import selection as selection
from ohai.converter.onnx.rules import slicing as slicing
from ohai.converter.onnx.rules import softmax as softmax
from ohai.converter.onnx.rules import spectral as spectral
from ohai.converter.onnx.rules import unary as unary
from ohai.converter.onnx.rules.registry import RULES as RULES
from ohai.converter.onnx.rules.registry import SourceNode as SourceNode
