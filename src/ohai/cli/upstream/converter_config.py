"""The configuration files of MindSpore Lite's converter. No setting is dropped without a word."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from ohai.cli import output
from ohai.cli.convert_job import Quantizing
from ohai.cli.files import images
from ohai.cli.files.calibration import Folders
from ohai.cli.files.images import Preparation
from ohai.cli.options import items, parse_numbers
from ohai.cli.upstream import fusion_names
from ohai.converter.quantization import Calibrated, Dynamic, Weights
from ohai.errors import ConfigError, Error
from ohai.passes.for_file import Fusion
from ohai.support.ini import Sections, read_ini, settings
from ohai.support.text import quoted

_T = TypeVar("_T")

_KEYS = {
    "common_quant_param": "quant_type bit_num min_quant_weight_size min_quant_weight_channel "
    "skip_quant_node enable_encode debug_info_save_path workspace",
    "weight_quant_param": "per_channel bias_correction dequant_strategy "
    "quant_strategy update_mindir max_segments",
    "mixed_bit_weight_quant_param": "init_scale auto_tune use_cv_data max_iterations",
    "full_quant_param": "activation_quant_method bias_correction per_channel target_device "
    "smooth_alpha enable_smooth_shift",
    "data_preprocess_param": "calibrate_path calibrate_size input_type image_to_format "
    "normalize_mean normalize_std resize_width resize_height resize_method center_crop_width "
    "center_crop_height",
    "dynamic_quant_param": "quant_strategy",
    "registry": "plugin_path disable_fusion fusion_blacklists",
}
# The values at which each of these asks for nothing. At others it is refused, or has no effect.
_REFUSED = {
    "plugin_path": (),
    "quant_strategy": ("alwc",),
    "target_device": ("cpu",),
}
_IGNORED = {
    **dict.fromkeys(("auto_tune", "enable_smooth_shift", "use_cv_data"), ("false",)),
    **dict.fromkeys(("max_iterations", "max_segments", "smooth_alpha", "workspace"), ()),
    "update_mindir": ("true",),
    "bias_correction": ("false",),
    "debug_info_save_path": (),
    "dequant_strategy": ("default",),
}
_TRUTHS = {"true": True, "false": False}
_METHODS = {"MAX_MIN": "max_min", "KL": "kl", "REMOVAL_OUTLIER": "removal_outlier"}
_RESAMPLING = {"LINEAR": "BILINEAR", "NEAREST": "NEAREST", "CUBIC": "BICUBIC"}


class ConverterConfig(NamedTuple):
    quantizing: Quantizing = Quantizing()
    fusions: Fusion = Fusion.ALL


class _Section:
    """An empty value counts as absent."""

    def __init__(self, sections: Sections, name: str) -> None:
        self._name = name
        self._entries = sections.get(name, {})

    def text(self, key: str) -> str:
        return self._entries.get(key, "")

    def needed(self, key: str) -> str:
        if not self.text(key):
            raise ConfigError(f"[{self._name}] needs {key}")
        return self.text(key)

    def whole(self, key: str, default: int = 0) -> int:
        text = self.text(key) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 11):
            raise ConfigError(f"{key} must be a whole number, not {quoted(text)}")
        return int(text)

    def choice(self, key: str, choices: Mapping[str, _T], default: str = "") -> _T:
        text = self.text(key) or default or self.needed(key)
        for name, choice in choices.items():
            if name.lower() == text.lower():
                return choice
        raise ConfigError(f"{key} must be one of {', '.join(choices)}, not {quoted(text)}")

    def size(self, prefix: str) -> tuple[int, ...]:
        sizes = self.whole(f"{prefix}_width"), self.whole(f"{prefix}_height")
        if any(sizes) and not all(sizes):
            raise ConfigError(f"{prefix}_width and {prefix}_height must both be above 0")
        return sizes if all(sizes) else ()


def read_config(path: str) -> ConverterConfig:
    """Folders are relative to the working directory, as they are for MindSpore Lite."""
    stored = read_ini(path, comment_marks="#;")
    try:
        sections = _checked(stored)
        quantizing = _quantizing(sections) if set(sections) - {"registry"} else Quantizing()
        return ConverterConfig(quantizing, _fusions(_Section(sections, "registry")))
    except Error as error:
        raise error.at(quoted(path)) from None


def _checked(stored: Sections) -> Sections:
    """Without empty values."""
    if not stored:
        raise ConfigError("it has no [section]")
    sections: Sections = {}
    for name, entries in stored.items():
        if not (given := {key: value for key, value in entries.items() if value}):
            continue
        if name not in _KEYS:
            raise ConfigError(
                f"ohai does not serve the section [{name}] for an ONNX or TensorFlow Lite model"
            )
        sections[name] = settings({name: given}, name, _KEYS[name].split())
        for key, value in sections[name].items():
            if key in _REFUSED and value.lower() not in _REFUSED[key]:
                raise ConfigError(f"ohai does not serve {key}={value}")
            if key in _IGNORED and value.lower() not in _IGNORED[key]:
                output.warn(f"{key}={value} has no effect in ohai")
    return sections


def _fusions(registry: _Section) -> Fusion:
    fusions = fusion_names.without(items(registry.text("fusion_blacklists")))
    is_disabled = registry.choice("disable_fusion", {"on": True, "off": False, **_TRUTHS}, "off")
    return fusions & fusion_names.UNOPTIMIZED if is_disabled else fusions


def _quantizing(sections: Sections) -> Quantizing:
    common = _Section(sections, "common_quant_param")
    kinds = {"WEIGHT_QUANT": Weights, "FULL_QUANT": Calibrated, "DYNAMIC_QUANT": Dynamic}
    kind, bits = common.choice("quant_type", kinds), common.whole("bit_num", 8)
    least, skip = common.whole("min_quant_weight_size"), items(common.text("skip_quant_node"))
    if kind is Weights:
        per_channel = _Section(sections, "weight_quant_param").choice(
            "per_channel", _TRUTHS, "true"
        )
        channels = common.whole("min_quant_weight_channel")
        weights = Weights(bits, per_channel, least, channels, skip, block_size=0)
        mixed = _Section(sections, "mixed_bit_weight_quant_param")
        return Quantizing(weights if bits else weights._replace(bits=16, max_error=_error(mixed)))
    if bits != 8:
        raise ConfigError(f"bit_num must be 8 for {common.text('quant_type')}, not {bits}")
    if kind is Dynamic:
        return Quantizing(Dynamic(least, skip))
    full = _Section(sections, "full_quant_param")
    method = full.choice("activation_quant_method", _METHODS, "MAX_MIN")
    scheme = Calibrated((), method, full.choice("per_channel", _TRUTHS, "true"), skip=skip)
    return Quantizing(scheme, _folders(_Section(sections, "data_preprocess_param")))


def _error(mixed: _Section) -> float:
    error, *others = parse_numbers(mixed.text("init_scale") or "0.02", "init_scale")
    if others or not 0 < error < 1:
        raise ConfigError(f"init_scale must lie between 0 and 1, not {mixed.text('init_scale')}")
    return error


def _folders(data: _Section) -> Folders:
    how = Preparation(
        resize=data.size("resize"),
        mean=parse_numbers(data.text("normalize_mean") or "0", "normalize_mean"),
        std=parse_numbers(data.text("normalize_std") or "1", "normalize_std"),
        # Upstream decodes with OpenCV, so blue comes first unless the file says otherwise.
        bgr=data.choice("image_to_format", {"RGB": False, "BGR": True, "GRAY": False}, "BGR"),
        crop=data.size("center_crop"),
        method=data.choice("resize_method", _RESAMPLING, "LINEAR"),
    )
    suffixes = data.choice("input_type", {"BIN": (), "IMAGE": images.SUFFIXES})
    most = data.whole("calibrate_size") or None
    return Folders(items(data.needed("calibrate_path")), how, most, suffixes)
