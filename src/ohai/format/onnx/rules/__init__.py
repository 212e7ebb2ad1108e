"""A rule per operator, in a module per family. Importing this package registers them all."""

from ohai.format.onnx.rules import activation as activation
from ohai.format.onnx.rules import arithmetic as arithmetic
from ohai.format.onnx.rules import comparison as comparison
from ohai.format.onnx.rules import convolution as convolution
from ohai.format.onnx.rules import determinant as determinant
from ohai.format.onnx.rules import dropout as dropout
from ohai.format.onnx.rules import expanding as expanding
from ohai.format.onnx.rules import generation as generation
from ohai.format.onnx.rules import image as image
from ohai.format.onnx.rules import indexing as indexing
from ohai.format.onnx.rules import joining as joining
from ohai.format.onnx.rules import layout as layout
from ohai.format.onnx.rules import matmul as matmul
from ohai.format.onnx.rules import normalization as normalization
from ohai.format.onnx.rules import pooling as pooling
from ohai.format.onnx.rules import quantization as quantization
from ohai.format.onnx.rules import recurrent as recurrent
from ohai.format.onnx.rules import reduction as reduction
from ohai.format.onnx.rules import reshaping as reshaping
from ohai.format.onnx.rules import scatter as scatter
from ohai.format.onnx.rules import selection as selection
from ohai.format.onnx.rules import slicing as slicing
from ohai.format.onnx.rules import softmax as softmax
from ohai.format.onnx.rules import unary as unary
