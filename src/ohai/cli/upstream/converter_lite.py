"""`ohai converter-lite`, which `ohai convert` becomes when given MindSpore Lite's flags."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Annotated

import typer

from ohai.cli import options, output
from ohai.cli.options import Layout
from ohai.cli.upstream import flags
from ohai.errors import InputError, UnsupportedError
from ohai.support.files import spare_inputs

_IO_TYPES = {"DEFAULT": "float32", "FLOAT": "float32", "INT8": "int8", "UINT8": "uint8"}


def _report_failure(words: Sequence[str], is_usage: bool) -> None:
    if is_usage:
        output.say("Flags Init failed. Ret: -1")
    else:
        output.complain("Convert failed. Ret: -1")


DIALECT = flags.Dialect(
    _report_failure,
    switches=("--fp16", "--trainModel", "--infer", "--encryption"),
    inert={
        "--optimize": ("general",),
        "--saveType": ("MINDIR_LITE",),
        "--optimizeTransformer": ("false",),
        **dict.fromkeys(("--weightFile", "--decryptKey", "--decryptMode"), ()),
    },
)
_OWN_FLAGS = {
    *("--fmk", "--modelFile", "--outputFile", "--configFile", "--trainModel", "--infer"),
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
        str, typer.Option("--inputDataType", help="FLOAT; with FULL_QUANT, INT8 or UINT8.")
    ] = "DEFAULT",
    output_type: Annotated[
        str, typer.Option("--outputDataType", help="The same as that of the inputs.")
    ] = "DEFAULT",
    fp16: Annotated[bool, typer.Option("--fp16", help="Store weights as float16.")] = False,
    train: Annotated[bool, typer.Option("--trainModel", help="Make a training model.")] = False,
    infer: Annotated[bool, typer.Option("--infer", help="Verify against the source.")] = False,
    encrypt: Annotated[bool, typer.Option("--encryption", help="Insist on a key.")] = False,
    key: options.EncryptKey = None,
) -> None:
    """Convert with the flags of MindSpore Lite's converter_lite. `ohai convert` takes them too."""
    from ohai.cli import convert_job
    from ohai.cli.upstream.converter_config import read_config

    source = flags.one_model(model, model_flag)
    if encrypt and key is None:
        raise typer.TyperException("--encryption=true needs an --encryptKey")
    if not os.path.basename(destination):
        raise InputError(f"--outputFile={destination} names a folder; add a file's name")
    destination = destination.removesuffix(".ms") + ".ms"
    spare_inputs([destination], [config])
    io_dtype, framework = _io_dtype(input_type, output_type), fmk.strip().upper()
    if framework == "THIRDPARTY":
        layouts = input_format, output_format or Layout.NCHW
        if shape or fp16 or train or infer or io_dtype != "float32" or layouts != ("NHWC", "NCHW"):
            raise InputError(
                "a third-party model is wrapped unread; only --configFile describes it"
            )
        _wrap(source, config, destination, key)
    elif framework in ("ONNX", "TFLITE"):
        quantizing = read_config(config, io_dtype) if config else convert_job.Quantizing()
        if io_dtype != "float32" and quantizing.folders is None:
            raise UnsupportedError(f"--inputDataType={input_type} needs quant_type=FULL_QUANT")
        settings = {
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


def _io_dtype(input_type: str, output_type: str) -> str:
    chosen = set()
    for flag, name in ("--inputDataType", input_type), ("--outputDataType", output_type):
        if name.strip().upper() not in _IO_TYPES:
            raise UnsupportedError(
                f"ohai does not serve {flag}={name}, only {', '.join(_IO_TYPES)}"
            )
        chosen.add(_IO_TYPES[name.strip().upper()])
    if len(chosen) > 1:
        raise UnsupportedError("ohai does not serve an --inputDataType unlike the --outputDataType")
    return chosen.pop()


def _wrap(source: str, config: str | None, destination: str, key: str | None) -> None:
    from ohai.converter.third_party import convert_third_party

    if config is None:
        raise InputError("--fmk=THIRDPARTY needs a --configFile with a [third_party_model] section")
    convert_third_party(source, config, destination, key)
