"""Tensor buffers that show a write past their end, and what was never written."""

from __future__ import annotations

from ohai.capi.boundary import forgive
from ohai.capi.memory import Buffer
from ohai.capi.native import ffi
from ohai.capi.tensor import NdkTensor, spell

# As a float32 this is a NaN, and as an int32 far beyond any index.
_UNWRITTEN = bytes.fromhex("e1c3a57f")
_GUARD = bytes.fromhex("9bd26ef4") * (16 << 10)
# Room for 8-byte values written into a tensor of bytes, so that the heap survives to the report.
_WIDEST_MISTAKE = 8


class GuardedBuffer(Buffer):
    def __init__(self, size: int) -> None:
        block = Buffer.zeroed(_WIDEST_MISTAKE * size + len(_GUARD))
        super().__init__(block.address, size, block)
        self._content = ffi.buffer(ffi.cast("char *", self.address), size)
        self._guard = ffi.buffer(ffi.cast("char *", self.address + size), len(_GUARD))
        self._guard[:] = _GUARD
        self._is_written = False

    def mark_unwritten(self) -> None:
        words = self.size // len(_UNWRITTEN)
        self._content[: words * len(_UNWRITTEN)] = _UNWRITTEN * words

    def check_end(self, tensor: NdkTensor) -> None:
        found = self._guard[:]
        if found != _GUARD:
            self._guard[:] = _GUARD
            reach = next(i for i in range(len(found), 0, -1) if found[i - 1] != _GUARD[i - 1])
            forgive(
                "overrun",
                f"{tensor} is {spell(tensor.data_type, tensor.shape)}, or {self.size} bytes, and "
                f"at least {reach} more were written; check the type and the count of the values",
            )

    def check_written(self, tensor: NdkTensor) -> None:
        """What was not written becomes zeros, as it is outside strict mode."""
        if self._is_written:
            return
        content = self._content[: tensor.byte_size]
        if missing := content.count(_UNWRITTEN) * len(_UNWRITTEN):
            is_all = missing > len(content) - len(_UNWRITTEN)
            what = f"{tensor} was" if is_all else f"{missing} bytes of {tensor} were"
            forgive(
                "unwritten-input",
                f"{what} never written; a phone would run on whatever its memory held",
            )
            self._content[: len(content)] = content.replace(_UNWRITTEN, bytes(len(_UNWRITTEN)))
        self._is_written = True


def check_end(tensor: NdkTensor) -> None:
    if isinstance(tensor.buffer, GuardedBuffer):
        tensor.buffer.check_end(tensor)


def check_written(tensor: NdkTensor) -> None:
    if isinstance(tensor.buffer, GuardedBuffer) and tensor.address == tensor.buffer.address:
        tensor.buffer.check_written(tensor)
