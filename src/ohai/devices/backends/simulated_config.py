"""The simulated device's configuration file. docs/devices.md lists the keys."""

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

    def takes(self, primitive: str) -> bool:
        listed = self.operators is None or primitive in self.operators or primitive in _IMPLIED
        return listed and primitive not in self.except_operators


def parse_config(text: str) -> Config:
    sections = parse_ini(text)
    if "device" not in sections:
        raise ConfigError("it has no [device] section")
    entries = _DEFAULTS | settings(sections, "device", _DEFAULTS)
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
