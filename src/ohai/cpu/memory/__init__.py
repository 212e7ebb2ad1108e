"""The memory of an instance: its blocks, its workspace, and the arrays that callers lend it."""
