"""Rules for the operators that compute on int8."""

from ohai.cpu.lowering.integer import elementwise as elementwise
from ohai.cpu.lowering.integer import layers as layers
