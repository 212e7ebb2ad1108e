"""The INI-like configuration files of MindSpore Lite.

`configparser` refuses what they allow: stray lines, repeated keys and repeated sections.
"""

from __future__ import annotations

from ohai.errors import ConfigError, Error
from ohai.support.files import Path, read_text
from ohai.support.text import quoted

Sections = dict[str, dict[str, str]]

_ENTRY_LIMIT = 100_000


def read_ini(path: Path) -> Sections:
    text = read_text(path)
    try:
        return parse_ini(text)
    except Error as error:
        raise error.at(quoted(str(path))) from None


def parse_ini(text: str) -> Sections:
    """Sections and their entries, in order. Of repeated keys or sections, the first wins."""
    sections: Sections = {}
    entries: dict[str, str] | None = None
    count = 0
    for line in map(str.strip, text.split("\n")):
        if len(line) <= 2 or line.startswith("#"):
            continue
        if line.startswith("[") and line.endswith("]"):
            entries = {}
            sections.setdefault(line[1:-1].strip(), entries)
        elif entries is not None and "=" in line:
            key, _, value = line.partition("=")
            entries.setdefault(key.strip(), value.strip())
            count += 1
            if count >= _ENTRY_LIMIT:
                raise ConfigError(f"a configuration must have fewer than {_ENTRY_LIMIT} entries")
    return sections
