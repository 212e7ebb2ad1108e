"""Rules for the operators that rewrites make of several nodes."""

from ohai.cpu.lowering.fused import attention as attention
from ohai.cpu.lowering.fused import bands as bands
from ohai.cpu.lowering.fused import elementwise as elementwise
from ohai.cpu.lowering.fused import norms as norms
