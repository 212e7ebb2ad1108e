"""Run and train MindSpore Lite `.ms` models."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ohai.errors import Error as Error

if TYPE_CHECKING:
    from ohai.converter.conversion import convert as convert
    from ohai.runtime.context import Context as Context
    from ohai.runtime.model import Model as Model

__version__ = "0.1.0"

# Loaded on first use: a C host pays for numpy only when it builds a model.
_HOMES = {
    "Context": "ohai.runtime.context",
    "Model": "ohai.runtime.model",
    "convert": "ohai.converter.conversion",
}


def __getattr__(name: str) -> Any:
    if name == "train":
        return importlib.import_module("ohai.train")
    if name not in _HOMES:
        raise AttributeError(f"module 'ohai' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
