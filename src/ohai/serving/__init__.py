"""Many models in one process, behind bounded queues."""

from ohai.serving.errors import NoSuchModel, NotStarted, QueueFull
from ohai.serving.manager import ModelManager
from ohai.serving.queues import Answer
from ohai.serving.served import Description

__all__ = ["Answer", "Description", "ModelManager", "NoSuchModel", "NotStarted", "QueueFull"]
