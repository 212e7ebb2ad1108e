"""The device failures that have a status of their own in the C API."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ohai.errors import DeviceError, Error
from ohai.support.text import printable, quoted

_LONGEST_FOREIGN_MESSAGE = 600


class DeviceLostError(DeviceError):
    """The device has gone away since the model was built."""


class NoPreprocessingError(DeviceError):
    """A run asked for image preprocessing, which the device does not have."""


class PreprocessingError(DeviceError):
    """The device rejects the preprocessing settings, or the images do not fit them."""


def one_line(error: BaseException) -> str:
    """The message of any exception; other libraries write paragraphs."""
    if isinstance(error, Error):
        return str(error)
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return printable(text[:_LONGEST_FOREIGN_MESSAGE])


@contextlib.contextmanager
def blaming(device_name: str, action: str) -> Iterator[None]:
    """Whatever a device's code raises becomes a DeviceError that names the device."""
    place = f"device {quoted(device_name)} cannot {action}"
    try:
        yield
    except DeviceError as error:
        error.at(place)
        raise
    except Exception as error:
        raise DeviceError(f"{place}: {one_line(error)}") from error
