"""The failures of training that callers tell apart."""

from ohai.errors import InputError, ModelError


class NotTrainable(ModelError):
    """The file is an inference model: it has no loss and changes no weight."""


class WrongWeightType(InputError):
    """A weight's new values are of another data type."""
