"""Files under construction, and locks. Whatever a killed process leaves, the next writer removes.

Each has a hidden name, and its owner holds a `flock` on it, which ends with the owner's life.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import stat
import zlib
from collections.abc import Iterator

_HIDDEN = re.compile(r"\.ohai-[0-9a-f]+\.tmp")
_OWN_DESCRIPTORS = "/proc/self/fd"
_ACCESS_LIST = "system.posix_acl_access"


class Draft:
    """The next content of `target`, which stays as it is until `commit`.

    Where the file system allows, a draft has no name until then, so a kill leaves nothing.
    """

    def __init__(self, target: str, mode: int) -> None:
        folder = os.path.dirname(target)
        _remove_abandoned(folder)
        self._target = target
        self._name = os.path.join(folder, f".ohai-{os.urandom(8).hex()}.tmp")
        unnamed = _unnamed(folder, mode)
        self._file = os.fdopen(_claim(self._name, mode) if unnamed is None else unnamed, "wb")

    def inherit_access(self, model: str) -> None:
        """Take the owner and permissions of the file `model`, as far as this process may."""
        try:
            descriptor, old = self._file.fileno(), os.stat(model)
        except FileNotFoundError:
            return
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):
                os.fchown(descriptor, owner, group)
        with contextlib.suppress(OSError):
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(model, _ACCESS_LIST))
        mode = old.st_mode & 0o777
        if os.fstat(descriptor).st_gid != old.st_gid:  # Another group must gain nothing.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        self.set_mode(mode)

    def set_mode(self, mode: int) -> None:
        with contextlib.suppress(OSError):  # FAT has no modes.
            os.fchmod(self._file.fileno(), mode)

    def write(self, *pieces: bytes | bytearray | memoryview) -> None:
        """All of the content."""
        self._file.writelines(pieces)
        self._file.flush()
        os.fsync(self._file.fileno())

    def commit(self) -> None:
        descriptor = self._file.fileno()
        if not os.path.exists(self._name):
            # Naming a folder makes Python call linkat, which alone follows this link.
            os.link(f"{_OWN_DESCRIPTORS}/{descriptor}", self._name, src_dir_fd=descriptor)
        os.replace(self._name, self._target)

    @property
    def is_committed(self) -> bool:
        """Asks the file system, so it is right even if `commit` was interrupted."""
        return _is_at(self._file.fileno(), self._target)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._name)
        with contextlib.suppress(OSError):  # It tries once more to write what has just failed.
            self._file.close()


@contextlib.contextmanager
def taking_turns(path: str) -> Iterator[None]:
    """Keeps out the threads and processes that do the same for this path."""
    folder, name = os.path.split(path)
    lock = os.path.join(folder, f".ohai-{zlib.crc32(os.fsencode(name)):x}.tmp")
    descriptor = _claim(lock, 0o666)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(lock)
        # Closing is not enough if a child that was forked meanwhile shares the descriptor.
        _lock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _unnamed(folder: str, mode: int) -> int | None:
    if not os.path.isdir(_OWN_DESCRIPTORS):
        return None
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):
            return None
        raise
    _lock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _claim(path: str, mode: int) -> int:
    """Opens and locks the file. Until it is locked, another process may remove it."""
    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, mode)
        _lock(descriptor, fcntl.LOCK_EX)
        if _is_at(descriptor, path):
            return descriptor
        os.close(descriptor)


def _remove_abandoned(folder: str) -> None:
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    for path in (os.path.join(folder, name) for name in filter(_HIDDEN.fullmatch, names)):
        with contextlib.suppress(OSError):
            # NFS locks only what is open for writing.
            access = os.O_WRONLY if os.access(path, os.W_OK) else os.O_RDONLY
            descriptor = os.open(path, access | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(descriptor, path):
                    os.unlink(path)
            finally:
                os.close(descriptor)


def _lock(descriptor: int, operation: int) -> None:
    with contextlib.suppress(OSError):  # Some file systems have no locks; renames still work.
        fcntl.flock(descriptor, operation)


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False
