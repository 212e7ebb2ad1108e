"""`ohai compare`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

import typer

from ohai.cli import options, output
from ohai.support.files import spare_inputs
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from ohai.analysis.comparison import Comparison, Gap
    from ohai.analysis.on_device import Overflow

_MOST_SHOWN = 5
_MODEL_SUFFIXES = (".ms", ".onnx", ".tflite", ".tflite")
_MEASURES = ["error", "absolute", "cosine"]


def compare(
    model: options.ModelPath,
    reference: Annotated[
        str | None,
        typer.Argument(
            metavar="REFERENCE",
            help="Its source, or another .ms file. With --device or --fp16, by default the CPU.",
        ),
    ] = None,
    files: options.InputFiles = None,
    device: options.DeviceName = None,
    fp16: Annotated[
        bool, typer.Option("--fp16", help="Compute in float16; without --device, simulate that.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The error allowed, as a share of each tensor's peak: 1e-4, or 0.02 in fp16.",
        ),
    ] = None,
    save: Annotated[
        str | None,
        typer.Option(
            "--save-node",
            metavar="FOLDER",
            help="Save the first node that differs, with its inputs.",
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every tensor.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the random inputs.")] = 0,
    shape: options.ShapeOption = None,
    layout: options.ArrayLayout = None,
    as_json: options.Json = False,
    resize: options.Resize = None,
    mean: options.Mean = "0",
    scale: options.Scale = "1",
    std: options.Std = "1",
    bgr: options.Bgr = False,
) -> None:
    """Find the first tensor at which two models differ, or a device and the CPU.

    Both run on the given inputs, or else on random ones. The status is 1 if they differ.
    """
    from ohai import analysis
    from ohai.cli.files.images import Preparation
    from ohai.cli.files.inputs import files_of, read_inputs
    from ohai.diagnostics.reproducer import replaced_files
    from ohai.format.reader import read_graph

    if device is None and not fp16:
        if reference is None:
            raise typer.TyperException("give a REFERENCE, --device or --fp16")
    elif reference is not None and not reference.lower().endswith(_MODEL_SUFFIXES):
        files = [reference, *(files or ())]
        reference = None
    if save is not None:
        spare_inputs(replaced_files(save), [model, reference, *files_of(files)])
    if reference is not None and model.lower().endswith((".onnx", ".tflite")):
        model, reference = reference, model
    values = read_graph(model).inputs
    shapes = options.parse_shapes(shape, [value.name for value in values])
    how = Preparation.of(resize, mean, scale, std, bgr)
    inputs = read_inputs(values, files, shapes, layout, how) if files else None
    with output.progress() as report:
        result = analysis.compare(
            model,
            reference,
            inputs,
            shapes=shapes,
            device=device,
            fp16=fp16,
            tolerance=tolerance,
            seed=seed,
            progress=report,
        )
    saved = result.save_first(save) if save is not None and result.first else None
    if as_json:
        output.as_json(_as_json(result) | {"saved": saved and saved._asdict()})
    else:
        _report(result, every)
        if saved:
            output.say(f"Saved that node as {saved.model}, with its inputs beside it.")
    raise typer.Exit(0 if result.agrees else 1)


def _report(result: Comparison, every: bool) -> None:
    if every:
        rows = ((g.tensor, step.node.op.primitive, *_measures(g)) for step, g in result.tensors)
        output.table(["tensor", "operator", *_MEASURES], rows, right=(2, 3, 4))
    rows = ((gap.tensor, dims(gap.actual.shape), *_measures(gap)) for gap in result.outputs)
    output.table(["output", "shape", *_MEASURES], rows, right=(2, 3, 4))
    output.say()
    if result.overflows:
        _report_overflows(*result.overflows)
    if result.agrees:
        output.say(
            f"The models agree to {result.tolerance:g}; tensors compared: {len(result.tensors)}."
        )
    elif result.first is None:
        if not result.overflows:
            output.say("The outputs differ, although no node does when they run one by one.")
    else:
        step, gap = result.first
        output.say(f"First difference: {step.node}, tensor {quoted(gap.tensor)}")
        output.say(f"  {_describe(gap)}")
        if result.unchecked:
            listed = ", ".join(map(str, result.unchecked[:_MOST_SHOWN]))
            output.say(f"  It may come from a node that the reference has no tensor for: {listed}")


def _report_overflows(first: Overflow, *later: Overflow) -> None:
    from ohai.analysis.on_device import LARGEST_HALF

    output.say(f"First overflow: {first.node}, tensor {quoted(first.tensor)}")
    if first.peak > LARGEST_HALF:
        output.say(f"  Its magnitude reaches {first.peak:.4g}; float16 ends at {LARGEST_HALF:g}.")
    else:
        output.say("  It fits float16, but not all that the node computes on the way does.")
    if later:
        listed = ", ".join(str(overflow.node) for overflow in later[:_MOST_SHOWN])
        output.say(f"  Further overflows, {len(later)} in all: {listed}")


def _measures(gap: Gap) -> tuple[str, ...]:
    return f"{gap.error:.2e}", f"{gap.absolute:.2e}", f"{gap.cosine:.6f}"


def _describe(gap: Gap) -> str:
    if gap.position is None:
        return f"It is {dims(gap.actual.shape)}, and the reference's is {dims(gap.expected.shape)}."
    actual, expected = float(gap.actual[gap.position]), float(gap.expected[gap.position])
    return (
        f"It is off by {gap.error:.3g} of the peak: "
        f"at {dims(gap.position)} it is {actual:.7g}, and the reference's is {expected:.7g}."
    )


def _as_json(result: Comparison) -> dict[str, object]:
    def record(gap: Gap, **more: str) -> dict[str, object]:
        measures = zip(_MEASURES, (gap.error, gap.absolute, gap.cosine), strict=True)
        numbers = {name: x if math.isfinite(x) else None for name, x in measures}
        return {"tensor": gap.tensor, **more, **numbers, "position": gap.position}

    tensors = [record(g, node=s.node.name, operator=s.node.op.primitive) for s, g in result.tensors]
    pairs = zip(result.tensors, tensors, strict=True)
    return {
        "agrees": result.agrees,
        "first": next((entry for pair, entry in pairs if pair is result.first), None),
        "overflows": [
            {"tensor": tensor, "node": node.name, "operator": node.op.primitive, "peak": peak}
            for node, tensor, peak in result.overflows
        ],
        "unchecked": [node.name for node in result.unchecked],
        "outputs": list(map(record, result.outputs)),
        "tensors": tensors,
    }
