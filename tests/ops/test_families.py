"""A reader finds an operator's rules under the name of its module in `ohai.ops`."""

import importlib
import pkgutil

import pytest

from ohai import ops
from ohai.cpu import lowering
from ohai.format.onnx import registry as export
from ohai.phone import registry as phone
from ohai.train.derive import registry as gradients

TABLES = {
    "ohai.cpu.lowering": lowering.RULES,
    "ohai.format.onnx.rules": export.RULES,
    "ohai.phone.rules": phone.RULES,
    "ohai.train.derive.rules": gradients.RULES,
}


def modules(package):
    return {found.name for found in pkgutil.iter_modules(importlib.import_module(package).__path__)}


def filed_under(module, package):
    return module.removeprefix(f"{package}.").partition(".")[0]


@pytest.mark.parametrize("package", TABLES)
def test_a_rule_is_filed_under_its_operators_family(package):
    importlib.import_module(package)
    families = {}
    for cls, rule in TABLES[package]:
        function = rule.translate if isinstance(rule, export.Rule) else rule
        families.setdefault(function, set()).add(filed_under(cls.__module__, ops.__name__))
    assert families
    for function, served in families.items():
        home = served.pop() if len(served) == 1 else "shared"
        assert filed_under(function.__module__, package) == home, function.__name__


@pytest.mark.parametrize("source", ["onnx", "tflite"])
def test_importing_rules_are_filed_by_family_too(source):
    # Fourier transforms have no family here, and the other modules serve them all.
    others = {"microsoft", "registry", "shared", "spectral", "unranked"}
    assert modules(f"ohai.converter.{source}.rules") - others <= modules("ohai.ops")
