"""What a file given to OH_AI_ModelLoadConfig says about a build."""

from __future__ import annotations

from typing import NamedTuple

from ohai.errors import ConfigError
from ohai.support.ini import read_ini, settings
from ohai.support.text import quoted


class ConfigFile(NamedTuple):
    cpu_nodes: tuple[str, ...] = ()
    weights_dir: str | None = None


def read_config_file(path: str) -> ConfigFile:
    sections = read_ini(path)
    try:
        plan = sections.get("execution_plan", {})
        cpu_nodes = tuple(node for node, entry in plan.items() if _pins_to_cpu(node, entry))
    except ConfigError as error:
        raise error.at(f"{quoted(path)}: [execution_plan]") from None
    return ConfigFile(cpu_nodes, settings(sections, "model_file").get("mindir_path") or None)


def _pins_to_cpu(node: str, entry: str) -> bool:
    """Checks an entry. `data_type` is among the attributes that change nothing."""
    attributes = [part.strip() for part in entry.split(";") if part.strip()]
    if not attributes or not all(":" in attribute for attribute in attributes):
        raise ConfigError(f"node {quoted(node)} has {quoted(entry)}; write key:value[;key:value]")
    pairs = (attribute.split(":", 1) for attribute in attributes)
    backends = {value.strip().upper() for key, value in pairs if key.strip().lower() == "backend"}
    if backends - {"CPU"}:
        raise ConfigError(f"node {quoted(node)} has {quoted(entry)}; the only backend is CPU")
    return bool(backends)
