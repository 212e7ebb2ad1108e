"""Diagnostics on stderr, one line each, filtered by OHAI_LOG.

The `logging` module is left alone: it belongs to the host, and is slow to import.
"""

from __future__ import annotations

import contextlib
import os

from ohai.support.text import encode, printable

_LEVELS = ("debug", "info", "warning", "error", "off")


def _write(level: str, message: str) -> None:
    threshold = os.environ.get("OHAI_LOG", "").strip().lower()
    if _LEVELS.index(level) >= _LEVELS.index(threshold if threshold in _LEVELS else "warning"):
        label = "" if level == "error" else f"{level}: "
        with contextlib.suppress(OSError):  # The host may have closed stderr.
            os.write(2, encode(f"ohai: {label}{printable(message)}\n"))


def debug(message: str) -> None:
    _write("debug", message)


def info(message: str) -> None:
    _write("info", message)


def warning(message: str) -> None:
    _write("warning", message)


def error(message: str) -> None:
    _write("error", message)
