"""Finds the first tensor at which a model departs from its source, another model or the CPU."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ohai.analysis.accuracy import cosine_similarity
from ohai.analysis.on_device import DeviceTrace, Overflow
from ohai.analysis.references import MsReference, OwnReference, Reference
from ohai.analysis.source_reference import SourceReference
from ohai.analysis.tracing import Counter, Step, Trace, to_real
from ohai.conversion import Progress
from ohai.converter import deviation
from ohai.converter.formats import parse_source
from ohai.diagnostics import Reproducer, save_node
from ohai.errors import InputError, UnsupportedError
from ohai.format.reader import read_graph
from ohai.format.schema import IDENTIFIER
from ohai.graph import Array, Graph, Node, Shape, Value
from ohai.graph.inputs import Shapes
from ohai.shapes.samples import made_up
from ohai.shapes.survey import input_types
from ohai.support.files import Path, read_bytes, write_atomically
from ohai.support.text import quoted

_TOLERANCE, _TOLERANCE_IN_HALVES = 1e-4, 2e-2


class Gap(NamedTuple):
    """How far a tensor is from the reference's, at the `position` where it is furthest.

    `error` is the difference over the reference's peak, masks aside. It is infinite if the shapes
    differ, or if only one side is infinite or NaN somewhere.
    """

    tensor: str
    error: float
    absolute: float
    cosine: float
    position: Shape | None
    actual: Array
    expected: Array


class Comparison(NamedTuple):
    """`tensors` are in the order that they were computed. `first` is the first that differs.

    `unchecked` are the nodes just before it that the reference has no tensor for: one of them may
    be the cause instead. `overflows` are where a device's infinities and NaNs begin.
    """

    tolerance: float
    outputs: list[Gap]
    tensors: list[tuple[Step, Gap]]
    first: tuple[Step, Gap] | None
    unchecked: list[Node]
    overflows: Sequence[Overflow] = ()

    @property
    def agrees(self) -> bool:
        is_close = all(gap.error <= self.tolerance for gap in self.outputs)
        return is_close and self.first is None and not self.overflows

    def save_first(self, folder: Path) -> Reproducer:
        """That node as a model, with its inputs and, as `expected.bin`, the reference's tensor."""
        if self.first is None:
            raise InputError("no tensor differs, so there is no node to save")
        step, gap = self.first
        saved = save_node(step.node, step.inputs, folder)
        expected = gap.expected.astype(gap.actual.dtype)
        write_atomically(os.path.join(folder, "expected.bin"), expected.tobytes())
        return saved


def compare(
    model: Path,
    reference: Path | None = None,
    inputs: Sequence[Array] | None = None,
    *,
    shapes: Shapes | None = None,
    device: str | None = None,
    fp16: bool = False,
    tolerance: float | None = None,
    seed: int = 0,
    progress: Progress = lambda stage, done, total: None,
) -> Comparison:
    """`inputs` are in the order and layout of `model`. By default they are random, at `shapes`.

    With `device` or `fp16`, the model runs on that device or on a simulated one, and the reference
    may be left out: it is then the model on the CPU. `tolerance` is 1e-4, or 0.02 with `fp16`.
    """
    is_on_device = device is not None or fp16
    if reference is None and not is_on_device:
        raise InputError("there is nothing to compare with; give a reference, a device or fp16")
    if tolerance is None:
        tolerance = _TOLERANCE_IN_HALVES if fp16 else _TOLERANCE
    if not tolerance >= 0:
        raise InputError(f"the tolerance must not be negative, and is {tolerance}")
    graph = read_graph(model)
    given = _random_inputs(graph, shapes, seed) if inputs is None else list(map(np.asarray, inputs))
    on_cpu = Trace(graph, given, functools.partial(progress, "run"))
    on_device = DeviceTrace(on_cpu, device, fp16) if is_on_device else None
    theirs: Reference = OwnReference(on_cpu)
    if reference is not None:
        real = list(map(to_real, given, graph.inputs))
        theirs = _reference(reference, graph, real, functools.partial(progress, "reference"))
    found = _compared(graph, on_device or on_cpu, theirs, tolerance, progress)
    return found._replace(overflows=list(on_device.overflows())) if on_device else found


def _compared(
    graph: Graph,
    trace: Trace | DeviceTrace,
    theirs: Reference,
    tolerance: float,
    progress: Progress,
) -> Comparison:
    outputs = [
        _closest(value.name, actual, theirs.output(position, value))
        for position, (value, actual) in enumerate(zip(graph.outputs, trace.outputs, strict=True))
    ]
    gaps: dict[Value, tuple[Step, Gap]] = {}
    guessed = set()
    for done, step in enumerate(trace.steps.values(), 1):
        for value, array in zip(step.node.outputs, step.outputs, strict=True):
            candidates, is_sure = theirs.tensor(step.node, value)
            if value in graph.outputs:
                candidates, is_sure = theirs.output(graph.outputs.index(value), value), True
            if array.dtype.kind in "biuf" and any(
                c.size == array.size or is_sure for c in candidates
            ):
                gaps[value] = step, _closest(value.name, to_real(array, value), candidates)
                if not is_sure:
                    guessed.add(value)
        progress("compare", done, len(trace.steps))

    # A guessed pair that differs was a wrong guess, unless the difference reaches an output.
    agreeing = {value for value, (_, gap) in gaps.items() if gap.error <= tolerance}
    wrong = [v for v, gap in zip(graph.outputs, outputs, strict=True) if gap.error > tolerance]
    blamed = {value for node in _upstream(graph, wrong, agreeing) for value in node.outputs}
    for value in guessed - agreeing:
        if value not in blamed or gaps[value][1].position is None:
            del gaps[value]
    first = next((pair for value, pair in gaps.items() if value not in agreeing), None)
    unchecked = _upstream(graph, first[0].node.inputs, set(gaps)) if first else []
    return Comparison(tolerance, outputs, list(gaps.values()), first, unchecked)


def _upstream(graph: Graph, values: Sequence[Value], stops: set[Value]) -> list[Node]:
    """The nodes that `values` depend on without passing through `stops`, nearest first."""
    wanted, found = set(values) - stops, []
    for node in reversed(graph.nodes):
        if wanted.intersection(node.outputs):
            found.append(node)
            wanted.update(value for value in node.inputs if value not in stops)
    return found


def _reference(path: Path, graph: Graph, inputs: Sequence[Array], progress: Counter) -> Reference:
    content = read_bytes(path)
    if content[4:8] == IDENTIFIER:
        return MsReference(read_graph(path), graph, inputs, progress)
    return SourceReference(parse_source(content, os.fspath(path)), graph, inputs, progress)


def _random_inputs(graph: Graph, shapes: Shapes | None, seed: int) -> list[Array]:
    random, arrays = np.random.default_rng(seed), []
    for value, wanted in zip(graph.inputs, input_types(graph, shapes), strict=True):
        if not wanted.is_known or wanted.dtype.kind not in "biuf":
            raise InputError(
                f"cannot make up input {quoted(value.name)}, which is {wanted}; "
                "give its shape or its values"
            )
        is_picture = wanted.dtype.kind in "iu" and wanted.dtype.itemsize == 1
        arrays.append(made_up(wanted, random, integers=(0, 255 if is_picture else 1)))
    return arrays


def _closest(name: str, actual: Array, candidates: Sequence[Array]) -> Gap:
    if actual.dtype.kind not in "biuf":
        raise UnsupportedError(f"{quoted(name)} holds no numbers to compare")
    gaps = [_gap(name, actual, candidate) for candidate in candidates]
    return min(gaps, key=lambda gap: (gap.error, gap.position is None))


def _gap(name: str, actual: Array, expected: Array) -> Gap:
    if np.squeeze(actual).shape != np.squeeze(expected).shape:
        return Gap(name, math.inf, math.inf, math.nan, None, actual, expected)
    expected = expected.reshape(actual.shape)
    got, wanted = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    errors, finite = deviation.errors(got, wanted), np.isfinite(got) & np.isfinite(wanted)
    absolute = float(deviation.distances(got, wanted).max(initial=0))
    index = np.unravel_index(errors.argmax(), actual.shape) if actual.size else ()
    error = float(errors.max(initial=0))
    is_all_lost = error > 0 and not finite.any()
    cosine = math.nan if is_all_lost else cosine_similarity(got[finite], wanted[finite])
    return Gap(name, error, absolute, cosine, tuple(map(int, index)), actual, expected)
