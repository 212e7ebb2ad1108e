"""The names of a classifier's classes."""

from __future__ import annotations

import json

from ohai.errors import InputError
from ohai.support.files import read_text
from ohai.support.text import quoted


def read_labels(path: str, count: int) -> list[str]:
    """One name on each line; or JSON: a list, names by number, or a config with `id2label`."""
    text = read_text(path)
    labels = _from_json(text, path) if path.lower().endswith(".json") else _from_lines(text, count)
    if len(labels) != count:
        raise InputError(f"{quoted(path)} has {len(labels)} labels, and there are {count} classes")
    return labels


def _from_lines(text: str, count: int) -> list[str]:
    """A blank line is a class without a name, if the count says so."""
    rows = text.replace("\0", "").removesuffix("\n").split("\n")
    lines = [" ".join(row.split()) for row in rows]
    names = [line for line in lines if line]
    return lines if len(lines) == count else names


def _from_json(text: str, path: str) -> list[str]:
    try:
        labels = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{quoted(path)} is not JSON: {error}") from None
    if isinstance(labels, dict):
        labels = labels.get("id2label", labels)
    if isinstance(labels, dict) and all(str(index) in labels for index in range(len(labels))):
        labels = [labels[str(index)] for index in range(len(labels))]
    if not isinstance(labels, list):
        raise InputError(f"{quoted(path)} holds neither a list of labels nor labels by number")
    return [
        " ".join(map(str, label)) if isinstance(label, list) else str(label) for label in labels
    ]
