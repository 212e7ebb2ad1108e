"""Turns raw uint8 images into a model's inputs: crop, channel swap, then mean and scale."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ohai.devices.errors import PreprocessingError
from ohai.errors import Error
from ohai.graph import Array, Format, TensorType, Value, dtypes
from ohai.support.text import dims, quoted

# One input's settings by key. Keys are unique across groups, and switches are 0 or 1.
Settings = Mapping[str, float]

_CHANNELS = range(4)
_GROUPS = {
    "input_para": ("src_h", "src_w"),
    "crop_func": ("load_start_pos_h", "load_start_pos_w", "crop_size_h", "crop_size_w"),
    "swap_func": ("rbuv_swap_switch", "ax_swap_switch"),
    "dtc_func": tuple(f"{k}_chn_{n}" for k in ("mean", "min", "var_reci") for n in _CHANNELS),
}


class ImagePreprocessor:
    """A run's text overrides, key by key, the defaults of the model's AIPP file."""

    def __init__(self, defaults: str | None, inputs: Sequence[Value]) -> None:
        self._inputs = inputs
        self._defaults = [{}] * len(inputs) if defaults is None else _parse_file(defaults)
        self._check_count(len(self._defaults), "objects in the file")

    def __call__(self, settings: str, images: Sequence[Array]) -> list[Array]:
        blocks = [_parse_block(block) for block in settings.split("!")]
        self._check_count(len(blocks), "blocks in the settings")
        self._check_count(len(images), "images")
        results = []
        for image, value, defaults, block in zip(
            images, self._inputs, self._defaults, blocks, strict=True
        ):
            try:
                results.append(_convert(image, value, {**defaults, **block}))
            except Error as error:
                raise error.at(f"input {quoted(value.name)}") from None
        return results

    def _check_count(self, count: int, what: str) -> None:
        if count != len(self._inputs):
            raise PreprocessingError(f"there are {count} {what} for {len(self._inputs)} inputs")


def _parse_file(text: str) -> list[Settings]:
    try:
        document = json.loads(text)
        return [
            {
                key: _value(group, key, json.dumps(value).strip('"'))
                for group, entries in groups.items()
                for key, value in _known(group, entries).items()
            }
            for groups in document
        ]
    except (AttributeError, TypeError):
        raise PreprocessingError("it must be a list with an object of groups per input") from None
    except (ValueError, RecursionError) as error:
        raise PreprocessingError(f"it is not JSON: {error}") from None


def _parse_block(block: str) -> Settings:
    settings: dict[str, float] = {}
    for text in filter(str.strip, block.split(";")):
        group, _, body = (part.strip() for part in text.partition(":"))
        pairs = (pair.partition("=") for pair in body.split(",") if pair.strip())
        entries = _known(group, {key.strip(): value.strip() for key, _, value in pairs})
        settings |= {key: _value(group, key, value) for key, value in entries.items()}
    return settings


def _known(group: str, entries: Mapping[str, str]) -> Mapping[str, str]:
    if group not in _GROUPS:
        raise PreprocessingError(f"{quoted(group)} is not one of the groups {', '.join(_GROUPS)}")
    for key in entries:
        if key not in _GROUPS[group]:
            known = ", ".join(_GROUPS[group])
            raise PreprocessingError(f"{group} has no key {quoted(key)}; its keys are {known}")
    return entries


def _value(group: str, key: str, text: str) -> float:
    if group == "swap_func":
        wanted = "true or false"
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
    elif group == "dtc_func":
        wanted = "a number"
        if re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", text) and math.isfinite(
            float(text)
        ):
            return float(text)
    else:
        wanted = "a whole number of pixels"
        if re.fullmatch(r"\d{1,9}", text):
            return int(text)
    raise PreprocessingError(f"{key} must be {wanted}, not {quoted(text)}")


def _convert(image: Array, target: Value, settings: Settings) -> Array:
    wanted = target.type
    assert wanted is not None
    if not settings and (image.dtype, image.size) == (wanted.dtype, wanted.size):
        return np.ascontiguousarray(image).reshape(wanted.shape)
    if image.dtype != dtypes.UINT8 or wanted.rank != 4:
        given = TensorType(image.dtype, image.shape)
        raise PreprocessingError(
            f"it needs a uint8 image for a 4-D input, not {given} for {wanted}"
        )
    planar = target.format == Format.NCHW
    batch, height, width, channels = (
        wanted.shape[a] for a in ((0, 2, 3, 1) if planar else range(4))
    )
    pixels = _crop(_as_pixels(image, batch, (height, width), settings), (height, width), settings)
    pixels = _swap(pixels, settings)
    # The fourth channel of a packed image is alpha or padding.
    if channels not in (pixels.shape[3], 3 if pixels.shape[3] == 4 else None):
        raise PreprocessingError(f"the image has {pixels.shape[3]} channels, not {channels}")
    values = _normalize(pixels[..., :channels], settings)
    if wanted.dtype.kind in "iu":
        bounds = np.iinfo(wanted.dtype)
        values = np.clip(np.rint(values), bounds.min, bounds.max)
    return np.array(values.transpose(0, 3, 1, 2) if planar else values, wanted.dtype, order="C")


def _as_pixels(image: Array, batch: int, plane: tuple[int, int], settings: Settings) -> Array:
    """The image is packed rows of pixels, whatever shape its tensor was given."""
    own = image.shape[-3:-1] if image.ndim >= 3 and image.shape[-1] <= len(_CHANNELS) else plane
    height, width = int(settings.get("src_h", own[0])), int(settings.get("src_w", own[1]))
    count = batch * height * width
    if not count or image.size not in (count * (n + 1) for n in _CHANNELS):
        raise PreprocessingError(
            f"{image.size} bytes are not {dims((batch, height, width))} pixels of 1 to 4 channels"
        )
    return image.reshape(batch, height, width, -1)


def _crop(pixels: Array, plane: tuple[int, int], settings: Settings) -> Array:
    crops = any(key in settings for key in _GROUPS["crop_func"])
    window = []
    for axis, source, wanted in zip("hw", pixels.shape[1:3], plane, strict=True):
        start = int(settings.get(f"load_start_pos_{axis}", 0))
        size = int(settings.get(f"crop_size_{axis}", wanted if crops else source))
        if size != wanted:
            raise PreprocessingError(f"crop_size_{axis} must be the input's {wanted}, not {size}")
        if start + size > source:
            raise PreprocessingError(f"a crop of {size} at {start} passes src_{axis}, {source}")
        window.append(slice(start, start + size))
    return pixels[:, window[0], window[1]]


def _swap(pixels: Array, settings: Settings) -> Array:
    order = list(range(pixels.shape[3]))
    for key, least in (("ax_swap_switch", 4), ("rbuv_swap_switch", 3)):
        if settings.get(key) and len(order) < least:
            raise PreprocessingError(f"{key} needs {least} channels, not {len(order)}")
    if settings.get("ax_swap_switch"):
        order = order[1:] + order[:1]
    if settings.get("rbuv_swap_switch"):
        order[0], order[2] = order[2], order[0]
    return pixels[..., order]


def _normalize(pixels: Array, settings: Settings) -> Array:
    mean, least, scale = (
        np.array([settings.get(f"{key}_chn_{n}", default) for n in range(pixels.shape[3])])
        for key, default in (("mean", 0.0), ("min", 0.0), ("var_reci", 1.0))
    )
    return np.asarray((pixels - mean - least) * scale)
