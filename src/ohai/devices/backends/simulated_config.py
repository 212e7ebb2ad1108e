"""The simulator's configuration file. docs/devices.md lists the keys."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from ohai.devices.device import DeviceType, Feature, Route
from ohai.errors import ConfigError
from ohai.support.ini import parse_ini, settings
from ohai.support.text import quoted

_T = TypeVar("_T")

_DEFAULTS = {
    "name": "simulated",
    "type": "accelerator",
    "route": "partitions",
    "operators": "all",
    "except_operators": "",
    "features": "fp16, performance_mode, priority, cache, preprocessing",
    "fail": "never",
    "fail_after": "0",
    "vendor_models": "refuse",
}
# As Kirin phones list their devices. Which operators their drivers take is not published.
PRESETS = {
    "kirin": """
        [simulator]
        hide_installed = true
        [device npu]
        name = NPU_ohos.boot.hardware.kirin9020_v2_0
        route = whole_graph
        [device hiai]
        name = HIAI_F
        route = offline_only
        """
}
_FAILURES = {step: step for step in ("never", "query", "compile", "quantize", "run", "lost")}
# Quantised nodes need these around them, although the file may show none.
_IMPLIED = ("QuantDTypeCast", "DynamicDequantize")


class Config(NamedTuple):
    name: str
    type: DeviceType
    route: Route
    operators: frozenset[str] | None  # None for all of them.
    except_operators: frozenset[str]
    features: Feature
    fail: str
    fail_after: int
    fakes_vendor_models: bool

    def takes(self, primitive: str) -> bool:
        listed = self.operators is None or primitive in self.operators or primitive in _IMPLIED
        return listed and primitive not in self.except_operators


class Machine(NamedTuple):
    devices: list[Config]
    hides_installed: bool


def parse_config(text: str) -> Machine:
    """The file's keys go over those of its preset, section by section."""
    own, known = parse_ini(text), ("preset", "hide_installed")
    preset = settings(own, "simulator", known).get("preset")
    base = parse_ini(_choose("preset", preset, PRESETS)) if preset else {}
    general = settings(base, "simulator") | settings(own, "simulator", known)
    devices = [
        _device(_DEFAULTS | settings(base, section) | settings(own, section, _DEFAULTS))
        for section in base | own
        if section.split()[:1] == ["device"]
    ]
    hides = general.get("hide_installed", "false")
    hides_installed = _choose("hide_installed", hides, {"false": False, "true": True})
    if not devices and not hides_installed:
        raise ConfigError("it has no [device] section")
    names = [device.name for device in devices]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"two devices have the name {quoted(repeated)}")
    return Machine(devices, hides_installed)


def _device(entries: Mapping[str, str]) -> Config:
    count = entries["fail_after"]
    if not (count.isascii() and count.isdigit()):
        raise ConfigError(f"fail_after must be a whole number, not {quoted(count)}")
    takes_all = entries["operators"].lower() == "all"
    features = [_choose("a feature", f, Feature.__members__) for f in _items(entries["features"])]
    return Config(
        name=entries["name"],
        type=_choose("type", entries["type"], DeviceType.__members__),
        route=_choose("route", entries["route"], Route.__members__),
        operators=None if takes_all else _operators(entries["operators"]),
        except_operators=_operators(entries["except_operators"]),
        features=functools.reduce(operator.or_, features, Feature.NONE),
        fail=_choose("fail", entries["fail"], _FAILURES),
        fail_after=int(count),
        fakes_vendor_models=_choose(
            "vendor_models", entries["vendor_models"], {"refuse": False, "zeros": True}
        ),
    )


def _items(text: str) -> Iterable[str]:
    return text.replace(",", " ").replace(";", " ").split()


def _choose(what: str, word: str, choices: Mapping[str, _T]) -> _T:
    by_word = {name.lower(): choice for name, choice in choices.items()}
    if word.lower() not in by_word:
        raise ConfigError(f"{what} must be one of {', '.join(by_word)}, not {quoted(word)}")
    return by_word[word.lower()]


def _operators(text: str) -> frozenset[str]:
    """A misspelt name would silently move nodes to the CPU, so each is checked."""
    names = frozenset(_items(text))
    if names:
        from ohai.ops.registry import PRIMITIVES

        if unknown := sorted(names - {"Custom", *PRIMITIVES}):
            raise ConfigError(f"ohai has no operator {quoted(unknown[0])}")
    return names
