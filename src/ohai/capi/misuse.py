"""The names of strict mode's rules, and what the environment asks of them."""

from __future__ import annotations

import os
from typing import Literal, get_args

from ohai.support import log
from ohai.support.text import quoted

# docs/debugging.md says what each one reports.
Rule = Literal[
    "overrun",
    "unwritten-input",
    "set-data",
    "data-after-resize",
    "stale-allocator",
    "dead-handle",
    "callback-tensor",
    "device-list",
    "model-tensor",
    "shared-settings",
    "threads",
    "uninitialised-outputs",
    "sizeless-output",
    "stale-config",
    "virtual-batch",
    "shared-cache",
    "null-argument",
    "rank",
    "format",
]
RULES: tuple[Rule, ...] = get_args(Rule)


def _mode() -> str:
    """Empty for off, 1 to report, error to fail as well. Whoever misspells it wanted it on."""
    mode = os.environ.get("OHAI_STRICT", "").strip().lower()
    if mode not in ("", "0", "1", "error"):
        log.warning(f"OHAI_STRICT must be 0, 1 or error, not {quoted(mode)}; taking it as 1")
        return "1"
    return "" if mode == "0" else mode


def _enforced(mode: str) -> set[Rule]:
    if not mode:
        return set()
    ignored = set(os.environ.get("OHAI_STRICT_IGNORE", "").lower().replace(",", " ").split())
    for name in sorted(ignored.difference(RULES)):
        log.warning(f"OHAI_STRICT_IGNORE has no rule {quoted(name)}; it has {', '.join(RULES)}")
    if mode == "error":  # The official guides do this, and a stack's contents cannot gate a build.
        ignored.add("uninitialised-outputs")
    return {rule for rule in RULES if rule not in ignored}


STRICT = _mode()
ENFORCED = _enforced(STRICT)
