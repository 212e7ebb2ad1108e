"""Chooses the subcommand, and turns its failure into one line and an exit status."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import ohai
from ohai.cli import (
    benchmark,
    benchmark_train,
    bundle,
    check,
    compare,
    convert,
    devices,
    inspect,
    output,
    run,
)
from ohai.cli.upstream import converter_lite, flags
from ohai.errors import Error

_FAILED, _MISUSED, _UPSTREAM_FAILED = 1, 2, 255
# Their status 1 is an answer, as that of `diff` is.
_ANSWER_BY_STATUS = ("check", "compare")
_DIALECTS = {
    "benchmark": benchmark.DIALECT,
    "benchmark-train": benchmark_train.DIALECT,
    "converter-lite": converter_lite.DIALECT,
}
# The optional packages, by the name under which each is imported.
_DISTRIBUTIONS = {"onnx": "onnx", "google": "protobuf", "PIL": "pillow"}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if words[0] == "convert" and converter_lite.is_spoken(words[1:]):
        words[0] = "converter-lite"
    output.prepare_streams()
    try:
        status = _dispatch(words)
        sys.stdout.flush()
    except BrokenPipeError:
        output.discard_stdout()
        return _FAILED
    except OSError as error:  # Files raise FileError, so this is usually a full disk under stdout.
        output.discard_stdout()
        output.error(str(error))
        return _FAILED
    return status


def _dispatch(words: list[str]) -> int:
    command, dialect = words[0], _DIALECTS.get(words[0])
    is_usage = False
    try:
        given = [command, *flags.translate(words[1:], dialect)] if dialect else words
        return int(_application()(given, prog_name="ohai", standalone_mode=False) or 0)
    except typer.TyperException as error:
        topic = "ohai" if command not in _COMMANDS else f"ohai {command}"
        is_usage, message = True, f"{error.format_message().rstrip('.')}; see `{topic} --help`"
    except Error as error:
        message = str(error)
    except MemoryError:
        message = "there is not enough memory"
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _DISTRIBUTIONS:
            raise
        message = f"this needs the package {package}: pip install {_DISTRIBUTIONS[package]}"
    output.error(message)
    if dialect:
        dialect.report_failure(words[1:], is_usage)
        return _UPSTREAM_FAILED
    return _MISUSED if is_usage or command in _ANSWER_BY_STATUS else _FAILED


_COMMANDS: dict[str, Callable[..., None]] = {
    "convert": convert.convert,
    "inspect": inspect.inspect,
    "run": run.run,
    "compare": compare.compare,
    "check": check.check,
    "benchmark": benchmark.benchmark,
    "benchmark-train": benchmark_train.benchmark_train,
    "devices": devices.devices,
    "bundle": bundle.bundle,
    "converter-lite": converter_lite.converter_lite,
}


def _application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown" if sys.stdout.isatty() else None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback()(_ohai)
    for name, function in _COMMANDS.items():
        application.command(name)(function)
    return application


def _show_version(wanted: bool) -> None:
    if wanted:
        output.say(f"ohai {ohai.__version__}")
        raise typer.Exit


def _ohai(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Convert, inspect, run, check and time MindSpore Lite (.ms) models."""
