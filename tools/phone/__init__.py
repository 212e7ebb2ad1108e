"""Compares `ohai check` with the real MindSpore Lite. See docs/phones.md."""
