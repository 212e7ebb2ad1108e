"""`ohai run`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

import ohai
from ohai.cli import options, output
from ohai.cli.files.class_names import read_labels
from ohai.errors import InputError
from ohai.support.files import spare_inputs
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from ohai.graph import Array

_TOP_WITH_LABELS = 5
_VALUES_SHOWN = 6


def run(
    model: options.ModelPath,
    files: options.InputFiles = None,
    destination: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Save the outputs as .npz, or one as .npy."
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option("--top-k", "--top", min=1, help="List the best classes.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Class names: one on each line, or JSON.")
    ] = None,
    softmax: Annotated[bool, typer.Option("--softmax", help="Rank by probability.")] = False,
    select: Annotated[
        str | None, typer.Option(metavar="NAME", help="Save or rank only this output.")
    ] = None,
    shape: options.ShapeOption = None,
    layout: options.ArrayLayout = None,
    device: options.DeviceName = None,
    threads: options.Threads = None,
    key: options.DecryptKey = None,
    resize: options.Resize = None,
    mean: options.Mean = "0",
    scale: options.Scale = "1",
    std: options.Std = "1",
    bgr: options.Bgr = False,
) -> None:
    """Run a model on arrays, raw files or images.

    Example: ohai run net.ms photo.jpg --scale 1/255 --labels classes.txt
    """
    from ohai.analysis.tracing import to_real
    from ohai.cli.files.arrays import save_arrays
    from ohai.cli.files.images import Preparation
    from ohai.cli.files.inputs import files_of, read_inputs

    spare_inputs([destination], [model, labels, *files_of(files)])
    how = Preparation.of(resize, mean, scale, std, bgr)
    built = ohai.Model(model, threads, device=device, key=key)
    graph = built.graph
    if select is not None and all(select != value.name for value in graph.outputs):
        listed = ", ".join(quoted(value.name) for value in graph.outputs)
        raise InputError(f"there is no output {quoted(select)}; the model gives {listed}")
    shapes = options.parse_shapes(shape, [value.name for value in graph.inputs])
    arrays = built.predict(*read_inputs(graph.inputs, files or [], shapes, layout, how))
    results = [
        pair for pair in zip(graph.outputs, arrays, strict=True) if select in (None, pair[0].name)
    ]
    if destination is not None:
        save_arrays(destination, {value.name: array for value, array in results})
    if top or labels or softmax:
        value, scores = results[0]
        _rank(value.name, to_real(scores, value), top or _TOP_WITH_LABELS, labels, softmax)
    else:
        rows = ((value.name, a.dtype.name, dims(a.shape), _preview(a)) for value, a in results)
        output.table(["output", "type", "shape", "values"], rows)


def _preview(array: Array) -> str:
    shown = array.ravel()[:_VALUES_SHOWN].tolist()
    text = " ".join(f"{x:.5g}" if isinstance(x, float) else str(x) for x in shown)
    return text + (" ..." if array.size > _VALUES_SHOWN else "")


def _rank(name: str, scores: Array, top: int, labels: str | None, softmax: bool) -> None:
    """The classes lie along the last axis that is longer than 1. Each other position is a row."""
    import numpy as np

    if scores.dtype.kind not in "iuf" or not scores.size:
        raise InputError(f"output {quoted(name)} holds no scores; choose another with --select")
    classes = next((size for size in reversed(scores.shape) if size > 1), 1)
    rows = scores.reshape(-1, classes).astype(np.float64)
    names = read_labels(labels, classes) if labels else [""] * classes
    if softmax:
        with np.errstate(all="ignore"):
            rows = np.exp(rows - rows.max(1, keepdims=True))
            rows /= rows.sum(1, keepdims=True)
    lines: list[tuple[object, ...]] = [
        (number, index, f"{row[index]:.4f}", names[index])
        for number, row in enumerate(rows)
        for index in np.argsort(-row, kind="stable")[:top]
    ]
    shown = slice(0 if len(rows) > 1 else 1, 4 if labels else 3)
    headings = ["row", "class", "probability" if softmax else "score", "label"][shown]
    output.table(headings, (line[shown] for line in lines), range(3 - shown.start))
