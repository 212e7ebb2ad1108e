"""Keeps a model that came encrypted off the disk, where caches and dumps would put its weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ohai.errors import UnsupportedError
from ohai.runtime.context import Context
from ohai.support import log

if TYPE_CHECKING:
    from ohai.diagnostics import Probe

_NO_DUMPS = "an encrypted model is not dumped, because a dump holds its weights"


def without_cache(context: Context) -> Context:
    options = context.device
    if options is None or isinstance(options, str | int):
        return context
    kept = tuple(pair for pair in options.extensions if pair[0] != "CachePath")
    if len(kept) < len(options.extensions):
        log.warning("an encrypted model is not cached, because a cache holds its weights")
    return context._replace(device=options._replace(extensions=kept))


def without_dumps(probes: list[Probe]) -> list[Probe]:
    kept = [probe for probe in probes if not _is_dump(probe)]
    if len(kept) < len(probes):
        log.warning(_NO_DUMPS)
    return kept


def refuse_dump(probe: Probe) -> None:
    if _is_dump(probe):
        raise UnsupportedError(_NO_DUMPS)


def _is_dump(probe: Probe) -> bool:
    from ohai.diagnostics import Dump

    return isinstance(probe, Dump)
