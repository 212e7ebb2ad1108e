"""`ohai converter-lite`, which `ohai convert` becomes when given MindSpore Lite's flags."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, TypeVar

import typer

from ohai.cli import options, output
from ohai.cli.options import Layout
from ohai.cli.upstream import flags
from ohai.errors import InputError, UnsupportedError
from ohai.support.files import spare_inputs

_T = TypeVar("_T")

_IO_TYPES = {
    "DEFAULT": None,
    **dict.fromkeys(("FLOAT", "FLOAT32"), "float32"),
    **{name: name.lower() for name in ("INT8", "UINT8", "INT32")},
}
_OPTIMIZES = {"GENERAL": True, "NONE": False}


def _report_failure(words: Sequence[str], is_usage: bool) -> None:
    if is_usage:
        output.say("Flags Init failed. Ret: -1")
    else:
        output.complain("Convert failed. Ret: -1")


DIALECT = flags.Dialect(
    _report_failure,
    switches=("--fp16", "--trainModel", "--infer", "--encryption"),
    inert={
        "--saveType": ("MINDIR_LITE",),
        "--optimizeTransformer": ("false",),
        **dict.fromkeys(("--weightFile", "--decryptKey", "--decryptMode"), ()),
    },
)
_OWN_FLAGS = {
    *("--fmk", "--modelFile", "--outputFile", "--configFile", "--trainModel", "--infer"),
    "--optimize",
    *("--inputDataFormat", "--outputDataFormat", "--inputDataType", "--outputDataType"),
    "--encryption",
    *DIALECT.inert,
}


def is_spoken(words: Sequence[str]) -> bool:
    return any(word.partition("=")[0] in _OWN_FLAGS for word in words)


def converter_lite(
    fmk: Annotated[
        str, typer.Option("--fmk", metavar="ONNX|TFLITE|THIRDPARTY", help="The source's kind.")
    ],
    destination: Annotated[
        str, typer.Option("--outputFile", "-o", metavar="FILE", help="'.ms' is added if missing.")
    ],
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help="The source.")] = None,
    model_flag: Annotated[
        str | None, typer.Option("--modelFile", metavar="FILE", help="The source.")
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(
            "--configFile", metavar="FILE", help="Quantisation, or a third party's tensors."
        ),
    ] = None,
    shape: options.ShapeOption = None,
    input_format: Annotated[
        Layout, typer.Option("--inputDataFormat", case_sensitive=False, help="Of 4-D inputs.")
    ] = Layout.NHWC,
    output_format: Annotated[
        Layout | None,
        typer.Option("--outputDataFormat", case_sensitive=False, help="Of 4-D outputs."),
    ] = None,
    input_type: Annotated[
        str, typer.Option("--inputDataType", help="FLOAT32, INT8 or UINT8 if quantised; INT32.")
    ] = "DEFAULT",
    output_type: Annotated[
        str, typer.Option("--outputDataType", help="As for the inputs.")
    ] = "DEFAULT",
    optimize: Annotated[
        str, typer.Option("--optimize", metavar="general|none", help="Whether to fuse operators.")
    ] = "general",
    fp16: Annotated[bool, typer.Option("--fp16", help="Store weights as float16.")] = False,
    train: Annotated[bool, typer.Option("--trainModel", help="Make a training model.")] = False,
    infer: Annotated[bool, typer.Option("--infer", help="Verify against the source.")] = False,
    encrypt: Annotated[bool, typer.Option("--encryption", help="Insist on a key.")] = False,
    key: options.EncryptKey = None,
) -> None:
    """Convert with the flags of MindSpore Lite's converter_lite. `ohai convert` takes them too."""
    from ohai.cli import convert_job
    from ohai.cli.upstream.converter_config import ConverterConfig, read_config
    from ohai.cli.upstream.fusion_names import UNOPTIMIZED

    source = flags.one_model(model, model_flag)
    if encrypt and key is None:
        raise typer.TyperException("--encryption=true needs an --encryptKey")
    if not os.path.basename(destination):
        raise InputError(f"--outputFile={destination} names a folder; add a file's name")
    destination = destination.removesuffix(".ms") + ".ms"
    spare_inputs([destination], [config])
    types = {
        "input_type": _served("--inputDataType", input_type, _IO_TYPES),
        "output_type": _served("--outputDataType", output_type, _IO_TYPES),
    }
    optimizes, framework = _served("--optimize", optimize, _OPTIMIZES), fmk.strip().upper()
    if framework == "THIRDPARTY":
        layouts = input_format, output_format or Layout.NCHW
        is_retyped = not set(types.values()) <= {None, "float32"}
        if shape or fp16 or train or infer or is_retyped or layouts != ("NHWC", "NCHW"):
            raise InputError(
                "a third-party model is wrapped unread; only --configFile describes it"
            )
        _wrap(source, config, destination, key)
    elif framework in ("ONNX", "TFLITE"):
        quantizing, fusions = read_config(config) if config else ConverterConfig()
        settings = types | {
            "fusions": fusions if optimizes else fusions & UNOPTIMIZED,
            "output_format": output_format and output_format.value,
            "fp16": fp16,
            "trainable": train,
        }
        convert_job.to_ms(
            source,
            destination,
            shape,
            quantizing,
            input_format.value,
            verify=infer,
            key=key,
            **settings,
        )
    else:
        raise UnsupportedError(
            f"ohai does not serve --fmk={fmk}; it converts ONNX, TFLITE and THIRDPARTY"
        )
    output.say("CONVERT RESULT SUCCESS:0")


def _served(flag: str, given: str, choices: Mapping[str, _T]) -> _T:
    if given.strip().upper() not in choices:
        raise typer.TyperException(f"ohai does not serve {flag}={given}, only {', '.join(choices)}")
    return choices[given.strip().upper()]


def _wrap(source: str, config: str | None, destination: str, key: str | None) -> None:
    from ohai.converter.third_party import convert_third_party

    if config is None:
        raise InputError("--fmk=THIRDPARTY needs a --configFile with a [third_party_model] section")
    convert_third_party(source, config, destination, key)
