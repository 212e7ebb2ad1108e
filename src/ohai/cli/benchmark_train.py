"""`ohai benchmark-train`."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import ohai
from ohai.cli import measuring, options, output
from ohai.cli.upstream import flags
from ohai.errors import Error, InputError
from ohai.support.files import spare_inputs
from ohai.support.text import quoted

if TYPE_CHECKING:
    from ohai.graph import Array
    from ohai.runtime.model import Model
    from ohai.train import Trainer

DIALECT = flags.Dialect(
    measuring.report_failure,
    switches=("--timeProfiling", "--virtualBatch"),
    inert={
        # One chooses between two interfaces to the same engine, and one only permits float16.
        **dict.fromkeys(("--unifiedApi", "--enableFp16"), ("false", "true")),
        "--warmUpLoopCount": ("0",),
        "--layerCheckSum": ("false",),
        "--bbModelFile": (),
    },
)


def benchmark_train(
    model: measuring.ModelArgument = None,
    model_flag: measuring.ModelFlag = None,
    data: Annotated[
        str | None,
        typer.Option(
            "--data",
            "--inDataFile",
            metavar="PREFIX",
            help="Raw batches in PREFIX1.bin, PREFIX2.bin...; by default one is made up.",
        ),
    ] = None,
    epochs: Annotated[int, typer.Option(min=0, help="Passes over the batches.")] = 1,
    expected: Annotated[
        str | None,
        typer.Option(
            "--expected",
            "--expectedDataFile",
            metavar="PREFIX",
            help="The first batch's float32 outputs after training, numbered in order of name.",
        ),
    ] = None,
    threshold: measuring.Threshold = 0.5,
    export: Annotated[
        str | None,
        typer.Option(
            "--export", "--exportFile", metavar="NAME", help="Save NAME.ms and NAME_qt.ms."
        ),
    ] = None,
    inference: Annotated[
        str | None,
        typer.Option(
            "--inference", "--inferenceFile", metavar="NAME", help="The same, for inference."
        ),
    ] = None,
    loss_names: Annotated[
        str,
        typer.Option(
            "--loss-name", "--lossName", metavar="A,B", help="Parts of loss nodes' names."
        ),
    ] = "",
    virtual_batch: Annotated[
        bool,
        typer.Option(
            "--virtual-batch", "--virtualBatch", help="Update once in as many steps as epochs."
        ),
    ] = False,
    shape: options.ShapeOption = None,
    shapes: measuring.ShapesInOrder = None,
    threads: measuring.Threads = 1,
    profile: measuring.Profiling = False,
) -> None:
    """Time training, and check and export its result. Takes the flags of benchmark_train.

    An inference model is only run. The status is 255 after any failure.
    """
    from ohai.train import Trainer

    path, names = flags.one_model(model, model_flag), options.items(loss_names)
    exports = [file for name in (export, inference) for file, _ in _export_files(name)]
    spare_inputs(exports, [path])
    if len(set(map(os.path.realpath, exports))) < len(exports):
        raise InputError("--export and --inference would write the same file; name them apart")
    started = time.perf_counter()
    built = _build(path, threads, names)
    measuring.resize(built, measuring.wanted_shapes(built, shape, shapes))
    built.require_known_shapes()
    if isinstance(built, Trainer):
        built.training = True
        if virtual_batch:
            built.set_virtual_batch(epochs)
    elif export or inference or virtual_batch:
        raise InputError(
            f"{quoted(path)} is an inference model, which cannot be trained or exported"
        )
    measuring.report_preparation(started)

    batches = _made_up_batch(built) if data is None else _read_batches(built, data)
    if epochs:
        _train(path, built, batches, epochs, profile)
    exported = []
    if isinstance(built, Trainer):
        built.training = False
        exported = _export(built, export, False) + _export(built, inference, True)
    if expected is not None:
        first = dict(zip((info.name for info in built.inputs), batches[0], strict=True))
        _check(built, first, expected, threshold)
        for saved, is_quantized in exported:
            output.say(f"Checking {saved}")
            _check(
                _build(saved, threads, names),
                first,
                expected,
                math.inf if is_quantized else threshold,
            )
    measuring.report_dumps(built)
    measuring.report_success(path)


def _build(path: str, threads: int, loss_names: Sequence[str]) -> Model:
    from ohai.train import DEFAULT_LOSS_NAMES, NotTrainable, Trainer

    try:
        return Trainer(path, threads, loss_names=loss_names or DEFAULT_LOSS_NAMES)
    except NotTrainable:
        return ohai.Model(path, threads)


def _made_up_batch(model: Model) -> list[list[Array]]:
    """Floats from 0 to 1, and whole numbers of 0, which is a valid label."""
    import numpy as np

    from ohai.shapes.samples import made_up

    random = np.random.default_rng(0)
    return [[made_up(info.type, random, floats=(0, 1), integers=(0, 0)) for info in model.inputs]]


def _read_batches(model: Model, prefix: str) -> list[list[Array]]:
    from ohai.cli.files.inputs import read_raw

    columns = []
    for number, info in enumerate(model.inputs, 1):
        try:
            columns.append(
                read_raw(f"{prefix}{number}.bin", info.type.with_shape((-1, *info.shape)))
            )
        except Error as error:
            raise error.at(f"input {quoted(info.name)}") from None
    counts = [len(column) for column in columns]
    if len(set(counts)) != 1 or not counts[0]:
        raise InputError(
            f"the files {quoted(prefix + '*.bin')} hold {counts} batches; each needs as many"
        )
    return [[column[index, ...] for column in columns] for index in range(counts[0])]


def _train(
    path: str, model: Model, batches: list[list[Array]], epochs: int, profiled: bool
) -> None:
    from ohai.diagnostics import Profile

    def epoch() -> None:
        for batch in batches:
            model.run(batch)

    if profiled:
        measuring.stop_dumps(model)
    profile = model.attach(Profile()) if profiled else None
    times = measuring.time_calls("train", epoch, epochs)
    if profile is not None:
        model.detach(profile)
        measuring.report_profile(profile, epochs)
    measuring.report_times(path, model, times)


def _export_files(name: str | None) -> list[tuple[str, bool]]:
    """The paths, and whether each is quantised."""
    if name is None:
        return []
    stem = name.removesuffix(".ms")
    return [(f"{stem}_qt.ms", True), (f"{stem}.ms", False)]


def _export(trainer: Trainer, name: str | None, inference_only: bool) -> list[tuple[str, bool]]:
    files = _export_files(name)
    for path, is_quantized in files:
        trainer.export(path, inference_only=inference_only, quantize=is_quantized)
    return files


def _check(model: Model, batch: dict[str, Array], prefix: str, threshold: float) -> None:
    from ohai.cli.files.inputs import read_raw
    from ohai.graph import TensorType, dtypes

    results = model.predict(*(batch[info.name] for info in model.inputs))
    actual = dict(zip((info.name for info in model.outputs), results, strict=True))
    pairs = {}
    for number, name in enumerate(sorted(actual), 1):
        wanted = TensorType(dtypes.FLOAT32, actual[name].shape)
        pairs[name] = actual[name], read_raw(f"{prefix}{number}.bin", wanted)
    measuring.check_bias(pairs, threshold)
