"""The options that several commands share, and the notation of shapes and lists."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from fractions import Fraction
from typing import Annotated

import typer

from ohai.errors import InputError
from ohai.support.text import quoted

Shapes = dict[str, tuple[int, ...]]

_LARGEST_SIZE = 2**31 - 1


class Layout(str, Enum):
    NHWC = "NHWC"
    NCHW = "NCHW"


ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="The .ms file.")]
ShapeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        "--inputShape",
        metavar="NAME:1,2,3",
        help="An input's shape. Repeat it, or join several with ';'. Unnamed ones go in order.",
    ),
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="Threads to compute on; by default up to 4.")
]
DeviceName = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="A device that `ohai devices` lists.")
]
EncryptKey = Annotated[
    str | None,
    typer.Option(
        "--encrypt-key", "--encryptKey", metavar="HEX", help="Encrypt the file: 32 hex digits."
    ),
]
DecryptKey = Annotated[
    str | None,
    typer.Option("--decrypt-key", "--decryptKey", metavar="HEX", help="An encrypted model's key."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
InputFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=]FILE",
        help="The inputs, in order or by name: .npy, .npz, raw .bin, or images.",
        show_default=False,
    ),
]
ArrayLayout = Annotated[
    Layout | None,
    typer.Option(
        "--layout",
        case_sensitive=False,
        help="The layout of 4-D arrays in .npy and .npz files, if it is not the model's.",
    ),
]

_IMAGES = "Images: (pixel - mean) * scale / std, with pixels from 0 to 255"
Resize = Annotated[
    str | None,
    typer.Option(
        metavar="N|WxH",
        help="Resize the shorter side to N, or the image to WxH, and crop the centre. "
        "By default the image is stretched to the input.",
        rich_help_panel=_IMAGES,
    ),
]
Mean = Annotated[
    str,
    typer.Option(
        metavar="R,G,B", help="Subtracted from image pixels, 0 to 255.", rich_help_panel=_IMAGES
    ),
]
Scale = Annotated[
    str,
    typer.Option(metavar="R,G,B", help="Multiplies the pixels, as 1/255.", rich_help_panel=_IMAGES),
]
Std = Annotated[
    str, typer.Option(metavar="R,G,B", help="Divides the pixels.", rich_help_panel=_IMAGES)
]
Bgr = Annotated[bool, typer.Option("--bgr", help="Put blue first.", rich_help_panel=_IMAGES)]


def items(text: str, separator: str = ",") -> list[str]:
    return [item.strip() for item in text.split(separator) if item.strip()]


def parse_shapes(texts: Iterable[str] | None, names: Sequence[str]) -> Shapes:
    """`NAME:1,2,3` by name, where the name may hold colons; or `1,2,3`, for `names` in order."""
    shapes: Shapes = {}
    for position, entry in enumerate(e for text in texts or () for e in items(text, ";")):
        split = max(entry.rfind(":"), entry.rfind("="))
        if split < 0 and position >= len(names):
            raise InputError(
                f"the shape {quoted(entry)} needs the name of its input, as NAME:1,2,3"
            )
        name = entry[:split].strip() if split >= 0 else names[position]
        if name in shapes:
            raise InputError(f"input {quoted(name)} is given two shapes")
        shapes[name] = parse_sizes(entry[split + 1 :])
    return shapes


def parse_sizes(text: str) -> tuple[int, ...]:
    try:
        sizes = tuple(map(int, items(text.strip().strip("[]()").lower().replace("x", ","))))
    except ValueError:
        raise InputError(f"{quoted(text)} is not a shape, such as 1,3,224,224") from None
    if any(abs(size) > _LARGEST_SIZE for size in sizes):
        raise InputError(f"the sizes in {quoted(text)} must be at most {_LARGEST_SIZE}")
    return sizes


def parse_numbers(text: str, role: str) -> tuple[float, ...]:
    """One number or several, in brackets or not. Each may be a fraction."""
    try:
        words = text.strip().strip("[]()").replace(",", " ").split()
        numbers = tuple(float(Fraction(word) if "/" in word else word) for word in words)
    except (ValueError, ArithmeticError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{role} must be numbers joined by commas, not {quoted(text)}")
    return numbers
