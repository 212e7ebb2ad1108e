"""The INI-like configuration files of MindSpore Lite.

`configparser` refuses what they allow: stray lines, repeated keys and repeated sections.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from ohai.errors import ConfigError, Error
from ohai.support.files import Path, read_text
from ohai.support.text import quoted

Sections = dict[str, dict[str, str]]

_ENTRY_LIMIT = 100_000
_HEADING = re.compile(r"\[(.*?)\]\s*([#;].*)?")
_QUOTED_ITEM = r"""(?<![^\s,;])(["'])(.*?)\1"""
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def read_ini(path: Path, comment_marks: str = "#") -> Sections:
    text = read_text(path, "surrogateescape")  # A comment may be in any encoding.
    try:
        return parse_ini(text, comment_marks)
    except Error as error:
        raise error.at(quoted(str(path))) from None


def parse_ini(text: str, comment_marks: str = "#") -> Sections:
    """Sections, named in lower case, and their entries. Of repeated ones, the first wins.

    A value loses its quotes, and any comment that follows a space. `;` starts one only where
    `comment_marks` says so, because most files join lists with it.
    """
    decoration = re.compile(rf"{_QUOTED_ITEM}|(?<!\S)[{comment_marks}].*")
    sections: Sections = {}
    entries: dict[str, str] | None = None
    count = 0
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if len(line) <= 2 or line.startswith(("#", ";")):
            continue
        if heading := _HEADING.fullmatch(line):
            entries = {}
            sections.setdefault(heading[1].strip().lower(), entries)
        elif entries is not None and "=" in line:
            key, _, written = line.partition("=")
            value = decoration.sub(r"\2", written).strip()
            if _UNDECODED_BYTE.search(key + value):
                raise ConfigError(f"line {number} is not Unicode text; save the file as UTF-8")
            entries.setdefault(key.strip(), value)
            count += 1
            if count >= _ENTRY_LIMIT:
                raise ConfigError(f"a configuration must have fewer than {_ENTRY_LIMIT} entries")
    return sections


def settings(
    sections: Mapping[str, Mapping[str, str]], name: str, known: Collection[str] | None = None
) -> dict[str, str]:
    """A section whose keys are words, in lower case. Keys besides `known` ones are refused."""
    entries: dict[str, str] = {}
    for key, value in sections.get(name, {}).items():
        if known is not None and key.lower() not in known:
            raise ConfigError(f"[{name}] has no key {quoted(key)}; it has {', '.join(known)}")
        entries.setdefault(key.lower(), value)
    return entries
