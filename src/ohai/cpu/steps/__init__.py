"""Kernel calls as words: what a lowering rule works with, and how its steps are encoded."""
