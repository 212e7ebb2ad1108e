"""The last step of the library's start: checking that both sides agree, and joining them."""

from __future__ import annotations

import sys

from ohai.capi import boundary, exports, importing, misuse, native
from ohai.capi.native import ffi, lib
from ohai.errors import Error

# How long a call waits for the GIL while another thread builds. Python's own 5 ms dwarfs a resize.
_SWITCH_SECONDS = 100e-6


def _bind_exports() -> None:
    functions = boundary.exported
    if misuse.STRICT:
        from ohai.capi import strict

        functions = strict.switch_on(functions)
    for name, function in functions.items():
        boundary.bind(name, function)


_bind_exports()  # On import, and so only once, although several threads may connect.


def connect(front_address: int, is_embedded: bool) -> None:
    front = ffi.cast("Front *", front_address)
    if front.abi_digest != lib.ABI_DIGEST:
        raise Error(f"the library and {exports.__path__[0]} are from different builds of ohai")
    if len(boundary.exported) != len(lib.bodies):
        declared = {name for name in dir(lib) if isinstance(getattr(lib, name), ffi.CData)}
        raise Error(f"no body for {', '.join(sorted(declared - {*boundary.exported, 'bodies'}))}")
    if native.front.bodies and native.front.slot_at != front.slot_at:
        raise Error("another copy of the library is in use in this process")
    importing.is_embedded = is_embedded
    if is_embedded:
        sys.setswitchinterval(_SWITCH_SECONDS)
    front.bodies = lib.bodies
    native.front[0] = front[0]
