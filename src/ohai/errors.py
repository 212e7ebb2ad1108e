"""The exceptions that ohai raises. Each message is one line that names the cause."""

from __future__ import annotations


class Error(Exception):
    """The base of every failure that ohai reports."""

    def at(self, place: str) -> Error:
        """This error, with `place` (a node, a tensor, a file) in front of its message."""
        self.args = (f"{place}: {self}",)
        return self


class FileError(Error):
    """A file cannot be read or written."""


class ModelError(Error):
    """A model is damaged, inconsistent, or some other kind of file."""


class BadAttribute(ModelError):
    """An operator's attribute has a value that means nothing."""


class UnsupportedError(Error):
    """The request is valid, but ohai does not serve it."""


class ShapeError(Error):
    """An operator cannot take operands of these shapes or types."""


class InputError(Error):
    """The caller's arguments do not fit the model."""


class ConfigError(Error):
    """A configuration file, option or environment variable is wrong."""


class RunError(Error):
    """An operator failed on the values it was given, such as an index out of range."""


class DeviceError(Error):
    """A device is missing, or failed to compile or run."""


class LimitError(Error):
    """A model asks for more than `ohai.limits` allows."""
