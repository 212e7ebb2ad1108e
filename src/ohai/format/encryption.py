"""MindSpore Lite's container for encrypted models: blocks of AES-128-GCM. See docs/shipping.md."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ohai.errors import InputError, ModelError, UnsupportedError
from ohai.support.files import Content

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MAGIC = b"\xd8\x5e\x3a\x7f"

_KEY_SIZE = 16
PIECE_SIZE = 64 << 20
# The magic, the tag, the size of all that follows, the IV's size, the IV, the ciphertext's size.
_HEADER = struct.Struct("<4s16sII16sI")
_IV_SIZE, _TAG_SIZE = 16, 16
_SIZE_OF_FIELDS = 4 + _IV_SIZE + 4
# Release 2.7 takes the whole IV for the nonce, and 2.0 only its start.
_NONCE_SIZES = (_IV_SIZE, 12)


class Key:
    """16 bytes, or 32 hexadecimal digits. No message and no `repr` shows it."""

    def __init__(self, given: KeyLike) -> None:
        self._readings: list[bytes] = given._readings if isinstance(given, Key) else _read(given)

    def encrypt(self, content: bytes) -> bytes:
        cipher, blocks = _cipher(self._readings[0]), []
        for start in range(0, len(content), PIECE_SIZE):
            piece, iv = content[start : start + PIECE_SIZE], os.urandom(_IV_SIZE)
            sealed = memoryview(cipher.encrypt(iv, piece, None))
            tag, size = bytes(sealed[-_TAG_SIZE:]), len(piece)
            header = _HEADER.pack(MAGIC, tag, _SIZE_OF_FIELDS + size, _IV_SIZE, iv, size)
            blocks += [memoryview(header), sealed[:size]]
        return b"".join(blocks)

    def decrypt(self, content: Content) -> bytes:
        """A plain model is refused: taking it would let anyone replace the encrypted one."""
        if content[: len(MAGIC)] != MAGIC:
            raise ModelError("a key was given, but this is no model encrypted with AES-GCM")
        ciphers = list(map(_cipher, self._readings))
        return b"".join(_opened(ciphers, iv, sealed) for iv, sealed in _blocks(content))


KeyLike = Key | str | bytes | bytearray


def _read(given: str | bytes | bytearray) -> list[bytes]:
    """The key, and then what MindSpore Lite's tools would make of its digits."""
    if isinstance(given, bytes | bytearray):
        if len(given) == _KEY_SIZE:
            return [bytes(given)]
        given = given.decode("latin-1")
    if not isinstance(given, str) or not re.fullmatch("[0-9a-fA-F]{32}", given):
        raise InputError(f"a key must be {_KEY_SIZE} bytes, or 32 hexadecimal digits")
    misread = bytes(map(_misread, given[0::2], given[1::2]))
    return list(dict.fromkeys([bytes.fromhex(given), misread]))


def _misread(high: str, low: str) -> int:
    """Upstream lets the first digit say whether the second is a capital letter."""
    zero = ord("a") - 10 if low.islower() else ord("A") - 10 if high.isupper() else ord("0")
    return (int(high, 16) << 4 | ord(low) - zero) & 0xFF


def _cipher(key: bytes) -> AESGCM:
    try:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    except ModuleNotFoundError:
        raise UnsupportedError(
            "encrypted models need the package cryptography: pip install cryptography, "
            "or make the bundle with --encryption"
        ) from None
    return AESGCM(key)


def _blocks(content: Content) -> Iterator[tuple[bytes, bytes]]:
    """Each one's IV, and its ciphertext with the tag behind it."""
    start = 0
    while start < len(content):
        header = content[start : start + _HEADER.size].ljust(_HEADER.size, b"\0")
        magic, tag, following, iv_size, iv, size = _HEADER.unpack(header)
        end = start + _HEADER.size + size
        is_whole = size <= PIECE_SIZE and end <= len(content)
        if not is_whole or (magic, following, iv_size) != (MAGIC, _SIZE_OF_FIELDS + size, _IV_SIZE):
            raise ModelError(f"the encrypted block at byte {start} is damaged or cut short")
        yield iv, content[end - size : end] + tag
        start = end


def _opened(ciphers: list[AESGCM], iv: bytes, sealed: bytes) -> bytes:
    from cryptography.exceptions import InvalidTag

    for cipher in ciphers:
        for nonce_size in _NONCE_SIZES:
            try:
                return cipher.decrypt(iv[:nonce_size], sealed, None)
            except InvalidTag:
                continue
    raise ModelError("cannot decrypt the model: the key is wrong, or the file was altered")
