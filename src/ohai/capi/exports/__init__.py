"""The bodies of the exported functions. Importing a module binds those that it defines."""

from ohai.capi.exports import (
    context,
    device_info,
    device_list,
    extensions,
    manager,
    model,
    tensor,
    training,
)

__all__ = [
    "context",
    "device_info",
    "device_list",
    "extensions",
    "manager",
    "model",
    "tensor",
    "training",
]
