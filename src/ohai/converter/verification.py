"""Runs a converted model beside its source, and measures how far their outputs differ."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ohai.converter import deviation
from ohai.converter.importer import Imported
from ohai.converter.source import Runner, Source, SourceInput, VerificationError
from ohai.errors import InputError
from ohai.graph import Array, Graph, Shape, TensorType, dtypes
from ohai.ops.generation import ConstantOfShape
from ohai.ops.quantization import quantize
from ohai.ops.random import RandomNormal, UniformReal
from ohai.runtime.model import Model
from ohai.shapes.samples import candidate_types, made_up
from ohai.support.text import dims, quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Arrays by input name, in the source's layout.
Sample = Mapping[str, "ArrayLike"]

_NOISY_RUNS = 8
# An error may be this many times what the source's own noise was seen to cause.
_NOISE_MARGIN = 3
# With more noise than this share of its peak, an output would hide a fault.
_LOUD_NOISE = 0.1
_ADVICE = "give real inputs to verify on (--verify-on)"


class Difference(NamedTuple):
    """`error` is the greatest difference in an output, over the source's greatest magnitude."""

    output: str
    error: float


class _Case(NamedTuple):
    feeds: dict[str, Array]
    expected: list[Array]


class Verifier:
    """Holds the source's outputs for some inputs. Without samples it makes one up."""

    def __init__(self, source: Source, imported: Imported, samples: Iterable[Sample] | None):
        self.warnings: list[str] = []
        self._imported = imported
        self._names = [value.name for value in imported.graph.outputs]
        self._is_made_up = samples is None
        self._source = source
        self._inputs = {info.name: info for info in source.inputs}
        self._shapes = {name: held.source_shape for name, held in imported.inputs.items()}
        run = source.runner(self._shapes)
        if samples is None:
            self._cases = [self._made_up_case(run)]
        else:
            self._cases = [_Case(feeds, run(feeds)) for feeds in map(self._feeds, samples)]
        if not self._cases:
            raise InputError("there are no samples to verify on")

    def measure(self, graph: Graph) -> list[Difference]:
        """The worst that each output does on any sample."""
        return self._worst(self._errors(graph))

    def require_agreement(self, graph: Graph, tolerance: float) -> list[Difference]:
        """An output may be off by `tolerance`, or by as much as rounding moves the source's own."""
        errors = self._errors(graph)
        wrong: dict[str, float] = {}
        for case, found in zip(self._cases, errors, strict=True):
            for name, error in self._unexplained(case, found, tolerance):
                wrong[name] = max(wrong.get(name, 0), error)
        if wrong:
            listed = ", ".join(f"{quoted(name)} by {error:.3g}" for name, error in wrong.items())
            advice = f". The inputs were random; if the model needs others, {_ADVICE}"
            raise VerificationError(
                f"outputs differ from the source's by over {tolerance:g} of their peak, and by "
                f"more than rounding explains: {listed}{advice if self._is_made_up else ''}"
            )
        return self._worst(errors)

    def _worst(self, errors: list[Array]) -> list[Difference]:
        return list(map(Difference, self._names, np.max(errors, 0)[:, 0].tolist()))

    def _errors(self, graph: Graph) -> list[Array]:
        """For each case, a row of `_spread` for each output."""
        model, held = Model(_without_chance(graph)), self._imported
        errors = []
        for feeds, expected in self._cases:
            inputs = [each.from_source(feeds[name]) for name, each in held.inputs.items()]
            results = model.predict(*map(deviation.as_model_input, inputs, graph.inputs))
            real = map(deviation.as_real, results, graph.outputs)
            wanted = (
                held.tensors[n].from_source(x) for n, x in zip(self._names, expected, strict=True)
            )
            errors.append(np.array(list(map(_spread, real, wanted))))
        return errors

    def _unexplained(self, case: _Case, errors: Array, tolerance: float) -> list[Difference]:
        """The mean must be explained too, or one flipped rounding would excuse every element."""
        noise = np.zeros_like(errors)
        is_wrong = errors[:, 0] > tolerance
        for _ in range(_NOISY_RUNS):
            if not is_wrong.any():
                break
            try:
                spreads = list(map(_spread, self._noisy_run(case.feeds), case.expected))
            except VerificationError:
                break
            noise = np.maximum(noise, np.nan_to_num(spreads, posinf=0))
            is_wrong &= (errors > np.maximum(tolerance, _NOISE_MARGIN * noise)).any(1)
        is_hidden = (errors[:, 0] > tolerance) & (noise[:, 0] > _LOUD_NOISE) & ~is_wrong
        if self._is_made_up and is_hidden.any():
            listed = ", ".join(map(quoted, itertools.compress(self._names, is_hidden)))
            self.warnings.append(
                f"on random inputs, rounding noise in the source could hide a fault in {listed}; "
                + _ADVICE
            )
        return list(itertools.compress(self._worst([errors]), is_wrong))

    @functools.cached_property
    def _noisy_run(self) -> Runner:
        return self._source.noisy_runner(self._shapes)

    def _feeds(self, sample: Sample) -> dict[str, Array]:
        if set(sample) != set(self._imported.inputs):
            listed = ", ".join(map(quoted, self._imported.inputs))
            raise InputError(f"a sample must have an array for each of {listed}, and no other")
        feeds = {}
        for name in self._imported.inputs:
            try:
                feeds[name] = _as_feed(sample[name], self._inputs[name])
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(f"the sample for {quoted(name)} does not suit: {error}") from None
            self._check_layout(name, feeds[name].shape)
        return feeds

    def _check_layout(self, name: str, shape: Shape) -> None:
        """An image for the converted model is the likeliest wrong sample."""
        wanted, order = self._shapes[name], self._imported.inputs[name].order
        if order and _fits(shape, [wanted[axis] for axis in order]) and not _fits(shape, wanted):
            raise InputError(
                f"the sample for {quoted(name)} is {dims(shape)}, but it must be in the source's "
                f"layout, {dims(wanted)}"
            )

    def _made_up_case(self, run: Runner) -> _Case:
        """At the first sizes that the source accepts, and that leave something to compare."""
        failures, empty = {}, []
        for shapes in self._trial_shapes():
            random = np.random.default_rng(0)
            pairs = zip(self._imported.inputs, shapes, strict=True)
            feeds = {name: _made_up(random, self._inputs[name], shape) for name, shape in pairs}
            try:
                case = _Case(feeds, run(feeds))
            except VerificationError as error:
                failures[", ".join(map(dims, dict.fromkeys(shapes)))] = error
                continue
            if any(array.size for array in case.expected):
                return case
            empty.append(case)
        if empty:
            self.warnings.append(f"random inputs give only empty outputs; {_ADVICE}")
            return empty[0]
        first, failure = next(iter(failures.items()))
        others = f", or of {len(failures) - 1} other sizes," if len(failures) > 1 else ""
        raise failure.at(f"{_ADVICE}, because random ones of {first}{others} do not suit")

    def _trial_shapes(self) -> Iterator[list[Shape]]:
        """A batch of two comes first, since more can go wrong with it."""
        declared = [
            TensorType(self._inputs[name].dtype, shape) for name, shape in self._shapes.items()
        ]
        for types in candidate_types(declared, batch=2):
            yield [each.shape for each in types]


def _fits(shape: Shape, declared: Sequence[int]) -> bool:
    return len(shape) == len(declared) and all(
        wanted in (size, -1) for size, wanted in zip(shape, declared, strict=True)
    )


def _as_feed(given: ArrayLike, info: SourceInput) -> Array:
    """A quantised input takes its integers, or the real numbers that they stand for."""
    if info.grid is not None and (array := np.asarray(given)).dtype.kind == "f":
        return quantize(array, info.grid, info.dtype)
    return np.asarray(given, info.dtype)


def _made_up(random: np.random.Generator, info: SourceInput, shape: Shape) -> Array:
    """A few numbers are settings, like a length, and must be positive."""
    wanted = TensorType(info.dtype, shape)
    if info.grid is not None:
        bounds = np.iinfo(info.dtype)
        return made_up(wanted, random, integers=(bounds.min, bounds.max))
    if wanted.rank <= 1 and wanted.size <= 4:
        return made_up(wanted, random, floats=(0.5, 1), integers=(1, 1))
    return made_up(wanted, random)


def _without_chance(graph: Graph) -> Graph:
    """Each random number becomes its mean, as in the source's runner."""
    graph = graph.shallow_copy()
    for part in graph.parts:
        for node in part.nodes:
            if isinstance(node.op, RandomNormal):
                part.insert(node.replace(op=node.op.replace(scale=0.0)))
            elif isinstance(node.op, UniformReal):
                half = ConstantOfShape(data_type=dtypes.to_id(dtypes.FLOAT32), value=(0.5,))
                part.insert(node.replace(op=half))
    return graph


def _spread(got: Array, expected: Array) -> tuple[float, float]:
    """The greatest error and the mean one. Both are infinite if the shapes differ."""
    if got.shape != expected.shape:
        return math.inf, math.inf
    errors = deviation.errors(got, expected)
    return float(errors.max(initial=0)), float(errors.sum() / max(errors.size, 1))
