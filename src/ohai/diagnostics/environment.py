"""The probes that environment variables put on every model, so that no program has to change."""

from __future__ import annotations

import json
import os
from typing import Any

from ohai.diagnostics.dump import SIDES, Dump
from ohai.diagnostics.folders import file_stem
from ohai.diagnostics.probe import Probe
from ohai.diagnostics.profile import Profile
from ohai.errors import ConfigError, Error
from ohai.support.files import Path, read_text
from ohai.support.switches import choice
from ohai.support.text import quoted

_UPSTREAM_SIDES = ("both", "inputs", "outputs")


def requested_probes(model_name: str) -> list[Probe]:
    probes: list[Probe] = []
    if folder := os.environ.get("OHAI_PROFILE"):
        probes.append(Profile(os.path.join(folder, file_stem(model_name))))
    if folder := os.environ.get("OHAI_DUMP"):
        names = [name.strip() for name in os.environ.get("OHAI_DUMP_NODES", "").split(",")]
        tensors = choice("OHAI_DUMP_TENSORS", list(SIDES))
        nan = choice("OHAI_DUMP_NAN", ["0", "1"]) == "1"
        place = os.path.join(folder, file_stem(model_name))
        probes.append(Dump(place, filter(None, names), tensors, nan))
    if path := os.environ.get("MINDSPORE_DUMP_CONFIG"):
        probes.append(read_dump_config(path))
    return probes


def read_dump_config(path: Path) -> Dump:
    """The dump that a JSON file for MindSpore Lite's benchmark tool describes."""
    text = read_text(path)
    try:
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"it is not JSON: {error}") from None
        return _dump_of(_field(document, "common_dump_settings", dict))
    except Error as error:
        raise error.at(quoted(os.fspath(path))) from None


def _dump_of(settings: dict[str, Any]) -> Dump:
    mode, side = _field(settings, "dump_mode", int), _field(settings, "input_output", int, 0)
    nodes = _field(settings, "kernels", list, [])
    if not all(isinstance(name, str) for name in nodes):
        raise ConfigError("'kernels' must be a list of node names")
    if mode not in (0, 1):
        raise ConfigError(f"'dump_mode' is 0 for all nodes or 1 for those in 'kernels', not {mode}")
    if mode == 0 and nodes:
        raise ConfigError("'kernels' must be empty when 'dump_mode' is 0; use 1 to choose nodes")
    if side not in (0, 1, 2):
        raise ConfigError(f"'input_output' is 0 for both, 1 for inputs, 2 for outputs, not {side}")
    network = file_stem(_field(settings, "net_name", str, "") or "default")
    folder = os.path.join(_field(settings, "path", str), network)
    return Dump(folder, nodes, _UPSTREAM_SIDES[side] if mode == 0 or nodes else "none")


def _field(table: object, name: str, kind: type, default: object = None) -> Any:
    value = table.get(name, default) if isinstance(table, dict) else None
    if not isinstance(value, kind):
        wanted = {dict: "an object", list: "a list", int: "a whole number", str: "a string"}[kind]
        raise ConfigError(f"it needs {quoted(name)}, as {wanted}")
    return value
