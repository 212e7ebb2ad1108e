"""A rule per operator, in a module per family. Importing this package registers them all."""

from ohai.format.onnx.rules import activation as activation
from ohai.format.onnx.rules import arithmetic as arithmetic
from ohai.format.onnx.rules import generation as generation
from ohai.format.onnx.rules import indexing as indexing
from ohai.format.onnx.rules import matmul as matmul
from ohai.format.onnx.rules import normalization as normalization
from ohai.format.onnx.rules import quantization as quantization
from ohai.format.onnx.rules import recurrent as recurrent
from ohai.format.onnx.rules import reduction as reduction
from ohai.format.onnx.rules import reshaping as reshaping
from ohai.format.onnx.rules import resize as resize
from ohai.format.onnx.rules import slicing as slicing
from ohai.format.onnx.rules import unary as unary
from ohai.format.onnx.rules import windows as windows
