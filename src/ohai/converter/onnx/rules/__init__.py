"""A rule for each ONNX operator, a module per family. Importing this package registers them all.

An operator with no rule is converted through the function body in its ONNX schema, if it has one.
"""

from ohai.converter.onnx.rules import activation as activation
from ohai.converter.onnx.rules import bits as bits
from ohai.converter.onnx.rules import columns as columns
from ohai.converter.onnx.rules import control as control
from ohai.converter.onnx.rules import convolution as convolution
from ohai.converter.onnx.rules import elementwise as elementwise
from ohai.converter.onnx.rules import generation as generation
from ohai.converter.onnx.rules import indexing as indexing
from ohai.converter.onnx.rules import microsoft as microsoft
from ohai.converter.onnx.rules import normalization as normalization
from ohai.converter.onnx.rules import pooling as pooling
from ohai.converter.onnx.rules import products as products
from ohai.converter.onnx.rules import quantization as quantization
from ohai.converter.onnx.rules import recurrent as recurrent
from ohai.converter.onnx.rules import reduction as reduction
from ohai.converter.onnx.rules import regions as regions
from ohai.converter.onnx.rules import resize as resize
from ohai.converter.onnx.rules import sampling as sampling
from ohai.converter.onnx.rules import shaping as shaping
from ohai.converter.onnx.rules import slicing as slicing
from ohai.converter.onnx.rules import spectral as spectral
from ohai.converter.onnx.rules import transcendental as transcendental
from ohai.converter.onnx.rules import unique as unique
from ohai.converter.onnx.rules.registry import RULES as RULES
from ohai.converter.onnx.rules.registry import SourceNode as SourceNode
