"""Running graphs on the CPU: lowering, packing, the arena and plans."""

from ohai.cpu.executor import CpuExecutor
from ohai.cpu.interface import Executor
from ohai.cpu.machine import NativeCall
from ohai.cpu.memory.footprint import Memory
from ohai.cpu.program import Program
from ohai.cpu.watching import Observer

__all__ = ["CpuExecutor", "Executor", "Memory", "NativeCall", "Observer", "Program"]
