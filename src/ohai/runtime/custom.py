"""An application's own `Custom` operators. Only these calls load code; a model file never does."""

from __future__ import annotations

from typing import TypeVar

from ohai.errors import InputError
from ohai.graph import Operator
from ohai.ops.registry import CUSTOM_TYPES, CustomOperator, operator
from ohai.support.files import Path
from ohai.support.text import quoted

_Class = TypeVar("_Class", bound=type[CustomOperator])

_registered: set[str] = set()


def register_operator(cls: _Class) -> _Class:
    """Class decorator: models built from now on run this for `Custom` nodes of its type.

    >>> @ohai.register_operator
    ... class Halve(ohai.CustomOperator):
    ...     def infer(self, x):
    ...         return x
    ...     def reference(self, x):
    ...         return x / 2
    """
    if not (isinstance(cls, type) and issubclass(cls, CustomOperator)):
        raise InputError(f"{cls!r} is not a subclass of ohai.CustomOperator")
    name = cls.custom_type
    if not name:
        raise InputError("the type of a custom operator must not be empty")
    if name in CUSTOM_TYPES and name not in _registered:
        raise InputError(f"the Custom type {quoted(name)} is built in; choose another name")
    if cls.infer is Operator.infer or (
        cls.reference is Operator.reference and cls.run_into is Operator.run_into
    ):
        raise InputError(f"{cls.__name__} needs two methods: `infer`, and `reference`")
    _registered.add(name)
    cls.takes_symbols = False
    return operator(cls)


def register_kernel(custom_type: str, library: Path, shape_rule: str, kernel: str) -> None:
    """As `register_operator`, for two C functions in a shared library. ohai.h describes them."""
    from ohai.runtime.custom_kernel import kernel_class

    register_operator(kernel_class(custom_type, library, shape_rule, kernel))
