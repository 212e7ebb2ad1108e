"""Environment variables that take one of a few words."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ohai.errors import ConfigError
from ohai.support.text import quoted


def choice(variable: str, words: Sequence[str]) -> str:
    """The variable's value, in any case; the first of `words` if it is unset or empty."""
    word = os.environ.get(variable, "").strip().lower() or words[0]
    if word not in words:
        raise ConfigError(f"{variable} must be one of {', '.join(words)}, not {quoted(word)}")
    return word
