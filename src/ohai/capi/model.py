"""A model handle, built or not, and the turns that calls take on it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ohai.capi.boundary import Refusal, Status, forgive
from ohai.capi.handles import Handled
from ohai.capi.native import CData, lib
from ohai.capi.shortcut import Shortcut
from ohai.runtime.config_file import ConfigFile
from ohai.support.locks import Lock

if TYPE_CHECKING:
    from ohai.capi.instance import Instance
    from ohai.diagnostics import Profile
    from ohai.runtime.model import Model as Engine


class Inspected(Handled):
    """A model that can be measured, profiled and dumped: the NDK's, or one in a manager."""

    noun = "model"

    profile: Profile | None = None

    def __init__(self) -> None:
        super().__init__()
        self.shown: dict[str, object] = {}  # Keeps alive the last list of each type that C got.

    @property
    def engine(self) -> Engine:
        raise NotImplementedError

    def turn(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class Model(Inspected):
    slot_kind = lib.SLOT_MODEL

    def __init__(self) -> None:
        super().__init__()
        self.config = ConfigFile()
        self.instance: Instance | None = None
        self.shortcut = Shortcut(self.slot)
        # A workspace that was given before the build, as its address and size.
        self.early_workspace: tuple[int, int] | None = None
        self.weight_block: CData = None
        self._lock = Lock()
        self._is_busy = False
        self._thread = threading.local()

    @property
    def engine(self) -> Engine:
        return self.built().engine

    def built(self, status: int = Status.NULLPTR) -> Instance:
        if self.instance is None:
            raise Refusal(status, "the model is not built")
        return self.instance

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Have the model alone: neither another call nor the front runs it meanwhile."""
        if getattr(self._thread, "has_turn", False):
            raise Refusal(Status.ERROR, "a callback cannot run or change its own model")
        if self._is_busy:
            forgive(
                "threads",
                "another thread is using the model; this call waits, where a phone refuses",
            )
        with self._lock:
            try:
                self._is_busy = self._thread.has_turn = True
                self.shortcut.withdraw()
                yield
            finally:
                self._is_busy = self._thread.has_turn = False
                self._settle()

    def destroy(self) -> None:
        if self._is_busy:
            forgive(
                "threads", "a call on the model is under way; its memory goes when that returns"
            )
        self.end()
        self._settle()

    def _settle(self) -> None:
        """Hand the model back to the front or, if it has been destroyed, end its tensors."""
        with self.shortcut.withheld():
            if self.instance is None:
                return
            if self.is_live:
                with contextlib.suppress(MemoryError):  # Calls then take the way through Python.
                    self.instance.offer(self.shortcut)
            else:
                self.instance.end()
