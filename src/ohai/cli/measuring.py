"""What the two benchmarks share: their options, and the lines that scripts match."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ohai.cli import options, output
from ohai.cli.upstream import flags
from ohai.errors import Error, InputError
from ohai.support.text import quoted

if TYPE_CHECKING:
    from ohai.diagnostics import Profile
    from ohai.graph import Array
    from ohai.runtime.model import Model

ModelArgument = Annotated[str | None, typer.Argument(metavar="MODEL", help="The .ms file.")]
ModelFlag = Annotated[str | None, typer.Option("--modelFile", metavar="FILE", help="The same.")]
Threads = Annotated[int, typer.Option("--threads", "--numThreads", min=1, help="To compute on.")]
ShapesInOrder = Annotated[
    str | None, typer.Option("--inputShapes", metavar="1,2,3:4,5", help="Every input's shape.")
]
Threshold = Annotated[
    float,
    typer.Option("--threshold", "--accuracyThreshold", help="The mean bias allowed, in percent."),
]
Profiling = Annotated[
    bool, typer.Option("--profile", "--timeProfiling", help="Time each node and operator.")
]


class AccuracyError(Error):
    """A model's outputs are too far from the expected ones."""


def report_failure(words: Sequence[str], is_usage: bool) -> None:
    output.complain(f"Run Benchmark {flags.model_name(words)} Failed : -1")


def report_success(path: str) -> None:
    output.say(f"Run Benchmark {os.path.basename(path)} Success.")


def wanted_shapes(model: Model, named: list[str] | None, in_order: str | None) -> options.Shapes:
    names = [info.name for info in model.inputs]
    if named or not in_order:
        return options.parse_shapes(named, names)
    texts = in_order.split(":")  # A scalar's is empty, but so is that after a stray colon.
    if len(texts) != len(names):
        texts = options.items(in_order, ":")
    shapes = list(map(options.parse_sizes, texts))
    if len(shapes) != len(names):
        raise InputError(f"--inputShapes has {len(shapes)} shapes, for {len(names)} inputs")
    return dict(zip(names, shapes, strict=True))


def resize(model: Model, shapes: options.Shapes) -> None:
    """Only if a shape is new: a device that compiles for fixed shapes refuses any resize."""
    if not shapes.items() <= {(info.name, info.shape) for info in model.inputs}:
        model.resize(shapes)


def report_preparation(started: float) -> None:
    output.say(f"PrepareTime = {1000 * (time.perf_counter() - started):.3f} ms")


def time_calls(stage: str, call: Callable[[], object], count: int) -> list[float]:
    """Each call's milliseconds."""
    times = []
    with output.progress() as report:
        for done in range(count):
            report(stage, done, count)
            started = time.perf_counter()
            call()
            times.append(1000 * (time.perf_counter() - started))
    return times


def report_times(path: str, model: Model, times: Sequence[float]) -> None:
    output.say(
        f"Model = {os.path.basename(path)}, NumThreads = {model.threads}, "
        f"MinRunTime = {min(times):.6f} ms, MaxRuntime = {max(times):.6f} ms, "
        f"AvgRunTime = {sum(times) / len(times):.6f} ms"
    )


def stop_dumps(model: Model) -> None:
    """Profiling takes the place of any dump that the environment asks for."""
    from ohai.diagnostics import Dump

    for probe in model.probes:
        if isinstance(probe, Dump):
            model.detach(probe)


def report_profile(profile: Profile, loops: int) -> None:
    for title, timings in ("opName", profile.by_node()), ("opType", profile.by_type()):
        total = sum(timing.seconds for timing in timings) or 1
        rows = (
            (name, f"{1000 * s / loops:.6f}", f"{s / total:.6f}", calls, f"{1000 * s:.6f}")
            for name, _, calls, s in timings
        )
        headings = [title, "avg(ms)", "percent", "calledTimes", "opTotalTime"]
        output.table(headings, rows, right=(1, 2, 3, 4))
    output.say()
    output.say(profile.table())


def report_dumps(model: Model) -> None:
    from ohai.diagnostics import Dump

    for probe in model.probes:
        if isinstance(probe, Dump) and probe.directory:
            output.say(f"Dumped file is saved to : {probe.directory}")


def check_bias(pairs: Mapping[str, tuple[Array, Array]], threshold: float) -> None:
    """`pairs` holds the actual and the expected values of each output."""
    from ohai.analysis.accuracy import mean_bias

    if math.isnan(threshold):
        raise InputError("the accuracy threshold must be a number")
    biases = {name: mean_bias(*pair) for name, pair in pairs.items()}
    for name, bias in biases.items():
        if math.isnan(bias):
            raise AccuracyError(
                f"output {quoted(name)} or its expected values hold NaN or infinity"
            )
        output.say(f"Mean bias of node/tensor {name} : {bias:g}%")
    mean = sum(biases.values()) / len(biases)
    output.say(f"Mean bias of all nodes/tensors: {mean:g}%")
    if mean > threshold:
        output.complain(f"Mean bias of all nodes/tensors is too big: {mean:g}%")
        raise AccuracyError(f"the mean bias is over the threshold of {threshold:g}%")
