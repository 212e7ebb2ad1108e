"""`ohai convert`."""

from __future__ import annotations

import os
from collections.abc import Collection
from enum import Enum
from typing import Annotated, Any

import typer

from ohai.cli import options, output
from ohai.cli.options import Layout
from ohai.errors import FileError
from ohai.support.files import spare_inputs
from ohai.support.text import quoted

_CHECKING, _SMALLER, _TRAINING = "Verification", "Smaller models", "Training"


class Quantize(str, Enum):
    weights = "weights"
    dynamic = "dynamic"
    full = "full"


_IMAGE_OPTIONS = ("resize", "mean", "scale", "std", "bgr", "layout")
# The options that mean something only to some schemes.
_SCHEME_OPTIONS = {
    Quantize.weights: ("bits", "block_size", "per_tensor", "min_size", "min_channels", "skip"),
    Quantize.dynamic: ("min_size", "skip"),
    Quantize.full: (
        "calibration",
        "samples",
        "method",
        "io_type",
        "per_tensor",
        "skip",
        *_IMAGE_OPTIONS,
    ),
}
_TRAINING_OPTIONS = (
    "loss",
    "optimizer",
    "learning_rate",
    "weight_decay",
    "batch_size",
    "train_only",
    "train_output",
)


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def convert(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="An .onnx or .tflite file, or a .ms file to write as ONNX."
        ),
    ],
    destination: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, beside the source."),
    ] = None,
    shape: options.ShapeOption = None,
    input_format: Annotated[
        Layout | None,
        typer.Option(
            case_sensitive=False,
            help="The layout of all 4-D inputs. By default, only NCHW images become NHWC.",
        ),
    ] = None,
    output_format: Annotated[
        Layout | None,
        typer.Option(
            case_sensitive=False, help="The layout of 4-D outputs. By default, the source's."
        ),
    ] = None,
    key: options.EncryptKey = None,
    verify: Annotated[
        bool, _option(_CHECKING, "Check the outputs against the source's.", "--verify")
    ] = False,
    verify_on: Annotated[
        list[str] | None,
        _option(
            _CHECKING, "Verify on this file's inputs, in the source's layout.", metavar="FILE.npz"
        ),
    ] = None,
    tolerance: Annotated[
        float, _option(_CHECKING, "The error allowed, as a share of each output's peak.", min=0)
    ] = 1e-3,
    fp16: Annotated[bool, _option(_SMALLER, "Store weights as float16.", "--fp16")] = False,
    quantize: Annotated[
        Quantize | None,
        _option(
            _SMALLER, "Integer weights; int8 products; or calibrated int8.", case_sensitive=False
        ),
    ] = None,
    bits: Annotated[int, _option(_SMALLER, "For each weight.", min=1, max=16)] = 8,
    block_size: Annotated[
        int | None, _option(_SMALLER, "Weights to a scale: 32 for 4 bits, 0 for no blocks.", min=0)
    ] = None,
    per_tensor: Annotated[
        bool, _option(_SMALLER, "One scale for a tensor, not one per channel.", "--per-tensor")
    ] = False,
    min_size: Annotated[int, _option(_SMALLER, "Leave smaller weights in float.", min=0)] = 0,
    min_channels: Annotated[int, _option(_SMALLER, "The same, by channels.", min=0)] = 0,
    skip: Annotated[
        list[str] | None, _option(_SMALLER, "A node to leave in float.", metavar="NODE")
    ] = None,
    calibration: Annotated[
        list[str] | None,
        _option(_SMALLER, "Samples: .bin, .npy, .npz or images.", metavar="[NAME=]FOLDER"),
    ] = None,
    samples: Annotated[int | None, _option(_SMALLER, "Use only this many samples.", min=1)] = None,
    method: Annotated[str, _option(_SMALLER, "max_min, kl or removal_outlier.")] = "max_min",
    io_type: Annotated[
        str, _option(_SMALLER, "Of inputs and outputs: float32, int8 or uint8.")
    ] = "float32",
    config: Annotated[
        str | None, _option(_SMALLER, "A quantisation file for converter_lite.", metavar="FILE")
    ] = None,
    layout: options.ArrayLayout = None,
    resize: options.Resize = None,
    mean: options.Mean = "0",
    scale: options.Scale = "1",
    std: options.Std = "1",
    bgr: options.Bgr = False,
    trainable: Annotated[
        bool, _option(_TRAINING, "Add a loss, gradients and an optimiser.", "--trainable")
    ] = False,
    loss: Annotated[str, _option(_TRAINING, "cross_entropy, bce or mse.")] = "cross_entropy",
    optimizer: Annotated[str, _option(_TRAINING, "sgd, momentum, adam or adamw.")] = "adam",
    learning_rate: Annotated[float | None, _option(_TRAINING, "The optimiser's rate.")] = None,
    weight_decay: Annotated[float | None, _option(_TRAINING, "The optimiser's decay.")] = None,
    batch_size: Annotated[int | None, _option(_TRAINING, "Samples in a step.", min=1)] = None,
    train_only: Annotated[
        list[str] | None, _option(_TRAINING, "Train only these weights.", metavar="PATTERN")
    ] = None,
    train_output: Annotated[
        str | None, _option(_TRAINING, "The output that the loss reads.", metavar="NAME")
    ] = None,
) -> None:
    """Convert an ONNX or TensorFlow Lite model to .ms, or a .ms model to ONNX.

    Example: ohai convert net.onnx -o net.ms --verify

    Shapes are in the source's order. For converter_lite's flags, see `ohai converter-lite --help`.
    """
    from ohai.cli import convert_job
    from ohai.cli.files.arrays import load_arrays
    from ohai.cli.files.calibration import Folders
    from ohai.cli.files.images import Preparation
    from ohai.cli.upstream.converter_config import read_config
    from ohai.converter.quantization import Calibrated, Dynamic, Weights
    from ohai.passes.for_file import Fusion

    if key is not None and source.lower().endswith(".ms"):
        _refuse(context, set(context.params) - {"source", "destination", "key"}, "a conversion")
        if not destination or destination.lower().endswith(".onnx"):
            raise typer.TyperException("name the encrypted .ms file with -o")
        convert_job.encrypt(source, destination, key)
        output.say(f"Wrote {destination}, {output.size(os.path.getsize(destination))}")
        return

    is_export = source.lower().endswith(".ms") or (destination or "").lower().endswith(".onnx")
    is_named = bool(destination)
    ending = ".onnx" if is_export else "_train.ms" if trainable else ".ms"
    destination = destination or os.path.splitext(source)[0] + ending
    spare_inputs([destination], [config, *(verify_on or ())])
    if is_export:
        _refuse(
            context, set(context.params) - {"source", "destination", "shape"}, "a conversion to .ms"
        )
        if not is_named and os.path.exists(destination):
            raise FileError(f"{quoted(destination)} exists, and may be the model's source; use -o")
        if destination.lower().endswith(".ms"):
            raise typer.TyperException("a .ms model can be converted only to .onnx")
        convert_job.to_onnx(source, destination, shape)
        output.say(f"Wrote {destination}, {output.size(os.path.getsize(destination))}")
        return

    quantize = quantize or (Quantize.full if calibration else None)
    _check_combination(context, quantize, trainable)
    fusions = Fusion.ALL
    if config is not None:
        quantizing, fusions = read_config(config)
    elif quantize == Quantize.full:
        how = Preparation.of(resize, mean, scale, std, bgr)
        scheme = Calibrated((), method, not per_tensor, io_type, skip or ())
        folders = Folders(calibration or (), how, samples, layout=layout)
        quantizing = convert_job.Quantizing(scheme, folders)
    elif quantize == Quantize.weights:
        weights = Weights(bits, not per_tensor, min_size, min_channels, skip or (), block_size)
        quantizing = convert_job.Quantizing(weights)
    else:
        quantizing = convert_job.Quantizing(Dynamic(min_size, skip or ()) if quantize else None)
    training = {name: context.params[name] for name in _TRAINING_OPTIONS}
    training["trainable"] = training.pop("train_only") or None
    training["output"] = training.pop("train_output")
    conversion = convert_job.to_ms(
        source,
        destination,
        shape,
        quantizing,
        input_format.value if input_format else None,
        output_format=output_format.value if output_format else None,
        fusions=fusions,
        fp16=fp16,
        trainable=trainable and training,
        verify=list(map(load_arrays, verify_on)) if verify_on else verify,
        tolerance=tolerance,
        key=key,
    )
    size, graph = output.size(os.path.getsize(destination)), conversion.graph
    output.say(f"Wrote {destination}, {size}, {len(graph.nodes)} nodes")
    for value in graph.inputs:
        label = f" {value.format.name}" if value.type and value.type.rank == 4 else ""
        output.say(f"  input {value.name}: {value.type}{label}")
    for name, error in conversion.differences:
        output.say(f"  output {name}: within {error:.1e} of the source's peak")


def _check_combination(context: typer.Context, quantize: Quantize | None, trainable: bool) -> None:
    """An option that would have no effect is a mistake."""
    if context.params["config"] is not None:
        _refuse(context, ("quantize", "calibration"), "a conversion without --config")
    if quantize == Quantize.full and not context.params["calibration"]:
        raise typer.TyperException("--quantize full needs --calibration")
    for scheme, names in _SCHEME_OPTIONS.items():
        idle = set(names) - set(_SCHEME_OPTIONS[quantize] if quantize else ())
        _refuse(context, idle, f"--quantize {scheme.value}")
    if not trainable:
        _refuse(context, _TRAINING_OPTIONS, "--trainable")
    if not (context.params["verify"] or context.params["verify_on"]):
        _refuse(context, ["tolerance"], "--verify")


def _refuse(context: typer.Context, names: Collection[str], purpose: str) -> None:
    for parameter in context.command.params:
        origin = context.get_parameter_source(parameter.name or "")
        if parameter.name in names and origin is not None and origin.name == "COMMANDLINE":
            raise typer.TyperException(f"{parameter.opts[0]} is only for {purpose}")
