"""The `ohai` command: a module for each subcommand. A C host never imports this package.

Subcommands import the engine when they run, so that `--help` and usage errors come at once.
"""
