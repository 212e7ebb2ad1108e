"""Running graphs on the CPU: lowering, packing, the arena and plans."""

from ohai.cpu.executor import Executor
from ohai.cpu.machine import NativeCall
from ohai.cpu.memory.footprint import Memory
from ohai.cpu.program import Program
from ohai.cpu.watching import Observer

__all__ = ["Executor", "Memory", "NativeCall", "Observer", "Program"]
