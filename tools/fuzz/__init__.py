"""Feeds ohai damaged and hostile files. `python -m tools.fuzz --help` says how."""
