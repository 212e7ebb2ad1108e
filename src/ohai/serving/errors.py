"""Why a manager did not accept a request."""

from ohai.errors import Error, InputError


class QueueFull(Error):
    """The model has as many waiting requests as it may. Drop this one, or try again later."""


class NotStarted(Error):
    """The model, or one that it feeds, has not been started or is being stopped."""


class NoSuchModel(InputError):
    """No model has this id. Ids are never issued twice."""
