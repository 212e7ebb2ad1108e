"""Seeing inside a run: profiles, dumps, and small models that reproduce a fault."""

from ohai.diagnostics.dump import Dump
from ohai.diagnostics.environment import read_dump_config
from ohai.diagnostics.probe import Probe
from ohai.diagnostics.profile import Profile, Timing, Work
from ohai.diagnostics.reproducer import Reproducer, replay, save_node

__all__ = [
    "Dump",
    "Probe",
    "Profile",
    "Reproducer",
    "Timing",
    "Work",
    "read_dump_config",
    "replay",
    "save_node",
]
