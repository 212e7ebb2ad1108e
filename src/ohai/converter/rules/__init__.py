"""A rule for each ONNX operator, a module per family. Importing this package registers them all.

An operator with no rule is converted through the function body in its ONNX schema, if it has one.
"""

from ohai.converter.rules import activation as activation
from ohai.converter.rules import bits as bits
from ohai.converter.rules import columns as columns
from ohai.converter.rules import control as control
from ohai.converter.rules import convolution as convolution
from ohai.converter.rules import elementwise as elementwise
from ohai.converter.rules import generation as generation
from ohai.converter.rules import indexing as indexing
from ohai.converter.rules import normalization as normalization
from ohai.converter.rules import pooling as pooling
from ohai.converter.rules import products as products
from ohai.converter.rules import quantization as quantization
from ohai.converter.rules import recurrent as recurrent
from ohai.converter.rules import reduction as reduction
from ohai.converter.rules import regions as regions
from ohai.converter.rules import resize as resize
from ohai.converter.rules import sampling as sampling
from ohai.converter.rules import shaping as shaping
from ohai.converter.rules import slicing as slicing
from ohai.converter.rules import spectral as spectral
from ohai.converter.rules import transcendental as transcendental
from ohai.converter.rules import unique as unique
from ohai.converter.rules.registry import RULES as RULES
from ohai.converter.rules.registry import SourceNode as SourceNode
