"""`ohai benchmark`."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import ohai
from ohai.cli import measuring, options, output
from ohai.cli.upstream import flags
from ohai.errors import DeviceError, InputError, UnsupportedError
from ohai.support.files import spare_inputs
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from ohai.devices import DeviceOptions
    from ohai.graph import Array, Shape
    from ohai.runtime.context import Context
    from ohai.runtime.model import Model

DIALECT = flags.Dialect(
    measuring.report_failure,
    switches=("--timeProfiling", "--enableFp16"),
    inert={
        "--modelType": ("MindIR", "MindIR_Lite"),
        # The expected values are compared as numbers, whatever their type.
        "--benchmarkDataType": ("FLOAT", "INT8", "UINT8", "INT32", "INT64"),
        # Each names a CPU runtime of MindSpore Lite.
        "--provider": ("litert", "mindrt"),
        "--interOpParallelNum": ("1",),
        # It only permits running branches side by side, and changes no result.
        "--enableParallel": ("false", "true"),
        **dict.fromkeys(("--enableParallelPredict", "--perfProfiling"), ("false",)),
        "--perfEvent": (),
    },
)
_PHONE_DEVICES = ("GPU", "NPU", "ASCEND", "ASCEND310", "ASCEND310P", "ASCEND910")


def benchmark(
    model: measuring.ModelArgument = None,
    model_flag: measuring.ModelFlag = None,
    device: Annotated[
        str,
        typer.Option(metavar="NAME", help="CPU, a device's name, NNRT for the first one, or Auto."),
    ] = "CPU",
    threads: measuring.Threads = 2,
    bind: Annotated[
        int,
        typer.Option(
            "--bind", "--cpuBindMode", min=0, max=2, help="Cores: 0 any, 1 big, 2 little."
        ),
    ] = 1,
    cores: Annotated[
        str, typer.Option("--cores", "--cpuCoreList", metavar="0,1", help="It outranks --bind.")
    ] = "",
    performance: Annotated[
        int,
        typer.Option(
            "--performance-mode",
            "--nnrtPerformanceMode",
            min=0,
            max=4,
            help="For a device: 0 its own choice, 1 low, 2 medium, 3 high, 4 extreme.",
        ),
    ] = 0,
    loops: Annotated[int, typer.Option("--loops", "--loopCount", min=1, help="Timed runs.")] = 10,
    warmup: Annotated[
        int, typer.Option("--warmup", "--warmUpLoopCount", min=0, help="Runs before those.")
    ] = 3,
    fp16: Annotated[
        bool,
        typer.Option(
            "--fp16", "--enableFp16", help="Allow float16: weights on the CPU, all on a device."
        ),
    ] = False,
    profile: measuring.Profiling = False,
    trace: Annotated[
        str | None, typer.Option(metavar="FILE", help="Profile, and save a trace for Perfetto.")
    ] = None,
    shape: options.ShapeOption = None,
    shapes: measuring.ShapesInOrder = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--input", "--inDataFile", metavar="A,B", help="Input files; by default, random values."
        ),
    ] = None,
    layout: options.ArrayLayout = None,
    expected: Annotated[
        str | None,
        typer.Option(
            "--expected",
            "--benchmarkDataFile",
            metavar="FILE",
            help="Check against these outputs, as text or from `run -o`, instead of timing.",
        ),
    ] = None,
    threshold: measuring.Threshold = 0.5,
    cosine: Annotated[
        float,
        typer.Option(
            "--cosine",
            "--cosineDistanceThreshold",
            help="The least mean cosine similarity, from -1.",
        ),
    ] = -1.1,
    config: Annotated[
        str | None,
        typer.Option(
            "--config", "--configFile", metavar="FILE", help="As for OH_AI_ModelLoadConfig."
        ),
    ] = None,
    key: options.DecryptKey = None,
) -> None:
    """Time a model, or check its outputs. Takes the flags of MindSpore Lite's benchmark.

    MINDSPORE_DUMP_CONFIG dumps tensors. The status is 255 after any failure.
    """
    from ohai.cli.files.inputs import files_of, read_inputs, split_sources
    from ohai.format.weights.external import weights_path
    from ohai.runtime.context import Affinity
    from ohai.runtime.tensor import as_input

    path = flags.one_model(model, model_flag)
    sources = [source for text in files or () for source in split_sources(text)]
    spare_inputs([trace], [path, weights_path(path), config, expected, *files_of(sources)])
    context = ohai.Context(
        threads, Affinity(bind), _cores(cores), _device(device, fp16, performance), fp16=fp16
    )
    build = _builder(context, config)
    started = time.perf_counter()
    built = build(path, key=key)
    wanted = measuring.wanted_shapes(built, shape, shapes)
    measuring.resize(built, wanted)
    measuring.report_preparation(started)

    if sources:
        arrays = read_inputs(built.graph.inputs, sources, wanted, layout)
        measuring.resize(
            built, {i.name: a.shape for i, a in zip(built.inputs, arrays, strict=True)}
        )
        inputs = list(map(as_input, arrays, built.inputs))
    else:
        inputs = _random_inputs(built)
    if device.upper() != "CPU":
        placed = sum(entry.device != "CPU" for entry in built.placement)
        name = built.device.name if built.device else "CPU"
        output.say(f"Device = {name}, NodesOnDevice = {placed} of {len(built.placement)}")

    if expected is None:
        _time(path, built, inputs, warmup, loops, profile or trace is not None, trace)
    else:
        _check(built, inputs, expected, threshold, cosine)
    measuring.report_dumps(built)
    measuring.report_success(path)


def _cores(text: str) -> tuple[int, ...]:
    words, allowed = options.items(text), os.sched_getaffinity(0)
    for word in words:
        if word not in map(str, allowed):
            listed = ",".join(map(str, sorted(allowed)))
            raise InputError(f"there is no core {quoted(word)} to run on, only {listed}")
    return tuple(map(int, words))


def _device(name: str, fp16: bool, performance: int) -> DeviceOptions | None:
    """None for the CPU, which is also what Auto comes to where there is no device."""
    kind = name.upper()
    if kind in _PHONE_DEVICES:
        raise UnsupportedError(f"ohai does not serve --device={name}; see `ohai devices`")
    if kind != "CPU":
        from ohai.devices import DeviceOptions, find_device

        if kind not in ("NNRT", "AUTO"):
            return DeviceOptions(name, performance, fp16=fp16)
        if find_device(0) is not None:
            return DeviceOptions(0, performance, fp16=fp16)
        if kind == "NNRT":
            raise DeviceError("there is no NNRT device; for one: pip install onnx onnxruntime")
    return None


def _builder(context: Context, config: str | None) -> functools.partial[Model]:
    """What is slow to import or to look up is done here, outside the preparation time."""
    from ohai.runtime.config_file import ConfigFile, read_config_file

    settings = ConfigFile() if config is None else read_config_file(config)
    context = context._replace(cpu_nodes=settings.cpu_nodes)
    return functools.partial(ohai.Model, context=context, weights_dir=settings.weights_dir)


def _random_inputs(model: Model) -> list[Array]:
    """Floats from 0.1 to 1, and whole numbers of 0 or 1."""
    import numpy as np

    from ohai.shapes.samples import made_up

    random, arrays = np.random.default_rng(0), []
    for info in model.inputs:
        name = quoted(info.name)
        if -1 in info.shape:
            raise InputError(f"input {name} is {dims(info.shape)}; give its sizes with --shape")
        if info.dtype.kind not in "biuf":
            raise InputError(f"input {name} holds strings; give them with --input")
        arrays.append(made_up(info.type, random, floats=(0.1, 1)))
    return arrays


def _time(
    path: str,
    model: Model,
    inputs: Sequence[Array],
    warmup: int,
    loops: int,
    profiled: bool,
    trace: str | None,
) -> None:
    """The outputs are reused, as a C program's are."""
    import numpy as np

    from ohai.diagnostics import Profile

    outputs = [None if -1 in o.shape else np.zeros(o.shape, o.dtype) for o in model.outputs]
    run = functools.partial(model.run, inputs, outputs)
    if profiled:
        measuring.stop_dumps(model)
    measuring.time_calls("warm up", run, warmup)
    profile = model.attach(Profile()) if profiled else None
    times = measuring.time_calls("benchmark", run, loops)
    if profile is not None:
        measuring.report_profile(profile, loops)
        if trace is not None:
            profile.save_trace(trace)
    measuring.report_times(path, model, times)


def _check(
    model: Model, inputs: Sequence[Array], path: str, threshold: float, cosine: float
) -> None:
    from ohai.analysis.accuracy import cosine_similarity

    names = [info.name for info in model.outputs]
    expected = _expected(path, names)
    actual = dict(zip(names, model.run(inputs), strict=True))
    pairs = {name: (array, expected[name]) for name, array in actual.items() if name in expected}
    for name, (got, wanted) in pairs.items():
        if got.dtype.kind not in "biuf" or wanted.dtype.kind not in "biuf":
            raise UnsupportedError(f"output {quoted(name)} holds no numbers to compare")
        if _trimmed(got.shape) != _trimmed(wanted.shape):
            raise InputError(
                f"output {quoted(name)} is {dims(got.shape)}, "
                f"and {quoted(path)} has {dims(wanted.shape)}"
            )
    measuring.check_bias(pairs, threshold)
    if cosine >= -1:
        mean = sum(cosine_similarity(*pair) for pair in pairs.values()) / len(pairs)
        output.say(f"Cosine distance of all nodes/tensors: {100 * mean:g}%")
        if mean < cosine:
            raise measuring.AccuracyError(
                f"the mean cosine similarity {mean:g} is below {cosine:g}"
            )


def _expected(path: str, names: Sequence[str]) -> dict[str, Array]:
    """Text lists every output. Arrays may be some of them, as `run --select` saves."""
    from ohai.analysis.accuracy import read_expected
    from ohai.cli.files.arrays import ARRAY_SUFFIXES, load_arrays

    if path.lower().endswith(ARRAY_SUFFIXES):
        expected = load_arrays(path, names)
        if list(expected) == [""] and len(names) == 1:
            return {names[0]: expected[""]}
        fits = bool(expected) and set(expected) <= set(names)
    else:
        expected = read_expected(path)
        fits = set(expected) == set(names)
    if not fits:
        listed, given = (", ".join(map(quoted, each)) or "nothing" for each in (expected, names))
        raise InputError(f"{quoted(path)} lists {listed}, and the model gives {given}")
    return expected


def _trimmed(shape: Shape) -> Shape:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape
