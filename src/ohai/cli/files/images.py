"""From an image file to a model's input."""

from __future__ import annotations

import io
import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ohai.cli.options import parse_numbers, parse_sizes
from ohai.errors import FileError, InputError
from ohai.graph import Array, Format, TensorType, Value, dtypes
from ohai.graph.evaluation import checked_type
from ohai.support.files import read_bytes
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from PIL.Image import Image

# Those that Pillow decodes itself. For some others it would start a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Preparation(NamedTuple):
    """`(pixel - mean) * scale / std`, after resizing and cropping the centre.

    `resize` is the length of the shorter side, or a width and a height.
    """

    resize: tuple[int, ...] = ()
    mean: tuple[float, ...] = (0,)
    scale: tuple[float, ...] = (1,)
    std: tuple[float, ...] = (1,)
    bgr: bool = False
    crop: tuple[int, ...] = ()
    method: str = "BILINEAR"

    @staticmethod
    def of(resize: str | None, mean: str, scale: str, std: str, bgr: bool) -> Preparation:
        sizes = parse_sizes(resize or "")
        if len(sizes) > 2 or min(sizes, default=1) < 1:
            raise InputError(f"--resize must be N or WxH, not {quoted(resize or '')}")
        numbers = map(parse_numbers, (mean, scale, std), ("--mean", "--scale", "--std"))
        return Preparation(sizes, next(numbers), next(numbers), next(numbers), bgr)

    @property
    def keeps_pixels(self) -> bool:
        return (self.mean, self.scale, self.std) == ((0,), (1,), (1,))


def read_image(path: str, value: Value, wanted: TensorType, how: Preparation) -> Array:
    """A batch of one, unless the input has no batch axis. Real numbers, unless it takes bytes."""
    axis = _channel_axis(value, wanted)
    height, width, channels = np.roll(wanted.shape[-3:], -1 if axis == -3 else 0).tolist()
    if wanted.rank == 4 and wanted.shape[0] > 1:
        raise InputError(f"it takes a batch of {wanted.shape[0]}; give --shape with a batch of 1")
    image = _fitted(_open(path, _MODES[channels]), width, height, how)
    pixels = np.asarray(image).reshape(image.height, image.width, channels)
    if how.bgr and channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    if not (how.keeps_pixels and wanted.dtype == dtypes.UINT8):
        pixels = _normalized(pixels, how)
    pixels = pixels.transpose(2, 0, 1) if axis == -3 else pixels
    return pixels[None] if wanted.rank == 4 else pixels


def _channel_axis(value: Value, wanted: TensorType) -> int:
    """Labels are often wrong, so they decide only where the sizes cannot."""
    axes = (-3, -1) if value.format == Format.NCHW else (-1, -3)
    for axis in axes if wanted.rank in (3, 4) else ():
        if wanted.shape[axis] in _MODES:
            return axis
    raise InputError(
        f"its shape {dims(wanted.shape)} is not that of an image of 1, 3 or 4 channels"
    )


def _open(path: str, mode: str) -> Image:
    import PIL.Image
    import PIL.ImageOps

    content = read_bytes(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image: Image = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
            image = PIL.ImageOps.exif_transpose(image)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits instead of scaling them.
                image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert(mode)
    except PIL.UnidentifiedImageError:
        raise FileError(f"{quoted(path)} is not an image of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise FileError(f"cannot read the image {quoted(path)}: {error}") from None


def _fitted(image: Image, width: int, height: int, how: Preparation) -> Image:
    """A width or a height of -1 follows the image."""
    import PIL.Image

    if len(how.resize) == 1:
        ratio = how.resize[0] / min(image.size)
        size = round(image.width * ratio), round(image.height * ratio)
    elif how.resize or how.crop:
        size = (how.resize[0], how.resize[1]) if how.resize else image.size
    else:
        size = width if width > 0 else image.width, height if height > 0 else image.height
    checked_type(TensorType(dtypes.FLOAT32, (*size, len(image.getbands()))))
    crop = how.crop or (width if width > 0 else size[0], height if height > 0 else size[1])
    left, top = (size[0] - crop[0]) // 2, (size[1] - crop[1]) // 2
    if min(left, top) < 0:
        raise InputError(f"cannot crop {crop[0]}x{crop[1]} from an image of {size[0]}x{size[1]}")
    image = image.resize(size, PIL.Image.Resampling[how.method])
    return image.crop((left, top, left + crop[0], top + crop[1]))


def _normalized(pixels: Array, how: Preparation) -> Array:
    channels = pixels.shape[-1]
    for role, numbers in ("mean", how.mean), ("scale", how.scale), ("std", how.std):
        if len(numbers) not in (1, channels):
            raise InputError(f"the {role} has {len(numbers)} numbers, for {channels} channels")
    if not all(how.std):
        raise InputError("the std must not be 0")
    real: Array = (pixels - np.array(how.mean, float)) * how.scale / how.std
    return real.astype(dtypes.FLOAT32)
