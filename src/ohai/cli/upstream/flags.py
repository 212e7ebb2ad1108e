"""The flags of MindSpore Lite's own tools, where they do not follow the usual conventions.

A flag that takes a plain value is simply another name of an option, and is not listed here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import typer

from ohai.support.text import quoted

_TRUTHS = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}
_REPEATABLE = ("--shape", "--input")
# An empty one is likely to be a variable that was not set, and must not give a plain file.
_NEVER_UNSET = ("--encryptKey", "--encrypt-key")


class Dialect(NamedTuple):
    # Prints the line that scripts match, given the arguments and whether they were at fault.
    report_failure: Callable[[Sequence[str], bool], None]
    # These may be given as `--name=true` or `--name=false`.
    switches: Collection[str]
    # These change nothing at the values listed, and are refused at any other.
    inert: Mapping[str, Collection[str]]


def translate(words: Sequence[str], dialect: Dialect) -> list[str]:
    """The arguments as Typer takes them. Scripts pass `--name=` to leave a flag unset."""
    result: list[str] = []
    seen = set()
    for position, word in enumerate(words):
        if word == "--":
            return [*result, *words[position:]]
        flag, has_value, value = word.partition("=")
        if not flag.startswith("--") or flag in _REPEATABLE:
            result.append(word)
            continue
        if flag in seen:
            raise typer.TyperException(f"{quoted(flag)} is given twice")
        seen.add(flag)
        setting = value.strip().lower() if has_value else "true"
        if not setting and flag not in _NEVER_UNSET:
            continue
        if flag in dialect.inert:
            _require_inert(flag, setting, dialect.inert[flag])
        elif flag not in dialect.switches:
            result.append(word)
        elif setting not in _TRUTHS:
            raise typer.TyperException(f"{flag} must be true or false, not {quoted(value)}")
        elif _TRUTHS[setting]:
            result.append(flag)
    return result


def model_name(words: Sequence[str]) -> str:
    """The model's file name in arguments that may be faulty."""
    for word in words:
        if word.startswith("--modelFile=") or (word.endswith(".ms") and not word.startswith("-")):
            return os.path.basename(word.removeprefix("--modelFile="))
    return ""


def one_model(positional: str | None, flag: str | None) -> str:
    if (positional is None) == (flag is None):
        raise typer.TyperException("give one model, as an argument or with --modelFile")
    return positional or flag or ""


def _require_inert(flag: str, setting: str, allowed: Collection[str]) -> None:
    if setting not in map(str.lower, allowed) and not ("false" in allowed and setting == "0"):
        advice = f" at any value but {' or '.join(allowed)}" if allowed else ""
        raise typer.TyperException(f"ohai does not serve {flag}{advice}")
