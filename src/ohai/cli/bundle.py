"""`ohai bundle`."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from ohai.cli import output


def bundle(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    back_ends: Annotated[
        list[str] | None,
        typer.Option(
            "--backend",
            metavar="NAME",
            help="Add a device back end: onnxruntime, openvino or an installed plug-in. "
            "Repeat it for several.",
        ),
    ] = None,
    encryption: Annotated[
        bool, typer.Option("--encryption", help="Add what encrypted models need.")
    ] = False,
) -> None:
    """Write the C library with all that it needs, for a machine without Python."""
    from ohai.bundling.writing import write_bundle

    written = write_bundle(folder, back_ends or (), ["encryption"] if encryption else ())
    if written.without_licence:
        output.warn(
            f"found no licence for {', '.join(written.without_licence)}; "
            f"add each to {os.path.join(folder, 'licenses')} before you ship"
        )
    machine = f"{os.uname().machine} with {os.confstr('CS_GNU_LIBC_VERSION')} or later"
    output.say(f"Wrote {folder}: {output.count(written.nbytes, 'B')}, for {machine}")
