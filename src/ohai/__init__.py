"""Run and train MindSpore Lite `.ms` models."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ohai.errors import Error as Error

if TYPE_CHECKING:
    from ohai.conversion import convert as convert
    from ohai.diagnostics import Dump as Dump
    from ohai.diagnostics import Profile as Profile
    from ohai.graph import TensorType as TensorType
    from ohai.ops.registry import CustomOperator as CustomOperator
    from ohai.runtime.context import Context as Context
    from ohai.runtime.custom import register_kernel as register_kernel
    from ohai.runtime.custom import register_operator as register_operator
    from ohai.runtime.model import Model as Model
    from ohai.runtime.needs import memory_needs as memory_needs
    from ohai.serving.manager import ModelManager as ModelManager

__version__ = "0.1.0"

# Loaded on first use: a C host pays for numpy only when it builds a model.
_HOMES = {
    "Context": "ohai.runtime.context",
    "Model": "ohai.runtime.model",
    "ModelManager": "ohai.serving.manager",
    "CustomOperator": "ohai.ops.registry",
    "Dump": "ohai.diagnostics",
    "Profile": "ohai.diagnostics",
    "TensorType": "ohai.graph",
    "memory_needs": "ohai.runtime.needs",
    "register_kernel": "ohai.runtime.custom",
    "register_operator": "ohai.runtime.custom",
    "convert": "ohai.conversion",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    from importlib.util import find_spec

    if name.isidentifier() and not name.startswith("_") and find_spec(f"ohai.{name}"):
        return importlib.import_module(f"ohai.{name}")
    raise AttributeError(f"module 'ohai' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
