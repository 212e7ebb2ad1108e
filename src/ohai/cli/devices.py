"""`ohai devices`."""

from __future__ import annotations

from ohai.cli import options, output


def devices(as_json: options.Json = False) -> None:
    """List the NNRT devices. The CPU is always there, and is not listed."""
    from ohai.devices import list_devices

    fields = ["name", "id", "type", "description"]
    rows = [(d.name, d.id, d.type.name, d.description) for d in list_devices()]
    if as_json:
        output.as_json([dict(zip(fields, row, strict=True)) for row in rows])
    elif rows:
        output.table(fields, rows, right=[1])
    else:
        output.say("There are no devices. For one: pip install onnx onnxruntime")
