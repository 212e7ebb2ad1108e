"""Runs a converted model beside its source, and measures how far their outputs differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx

from ohai.converter import source
from ohai.converter.importer import Imported
from ohai.errors import Error, InputError
from ohai.graph import Array, DType, Graph, Value
from ohai.ops.quantization import quantize
from ohai.runtime.model import Model
from ohai.support.foreign import import_onnxruntime
from ohai.support.text import dims, printable, quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Arrays by input name, in the source's layout.
Sample = Mapping[str, "ArrayLike"]
Runner = Callable[[dict[str, Array]], list[Array]]

# Sizes to try for dynamic dimensions: on the first axis, and on the others.
_TRIAL_SIZES = ((2, 32), (1, 32), (1, 224), (1, 1))


class VerificationError(Error):
    """A converted model does not agree with its source, or could not be compared with it."""


class Difference(NamedTuple):
    """`error` is the greatest difference in an output, over the source's greatest magnitude."""

    output: str
    error: float


class Verifier:
    """Holds the source's outputs for some inputs. Without samples it makes one up."""

    def __init__(self, model: source.Source, imported: Imported, samples: Iterable[Sample] | None):
        self._imported = imported
        self._dtypes = _input_dtypes(source.load(model)[0])
        run = source_runner(model)
        if samples is None:
            self._cases = [self._made_up_case(run)]
        else:
            self._cases = [(feeds, run(feeds)) for feeds in map(self._feeds, samples)]
        if not self._cases:
            raise InputError("there are no samples to verify on")

    def measure(self, graph: Graph) -> list[Difference]:
        """The worst that each output does on any sample."""
        model, tensors = Model(graph), self._imported.tensors
        names = [value.name for value in self._imported.graph.outputs]
        errors = [0.0] * len(names)
        for feeds, expected in self._cases:
            inputs = [held.from_source(feeds[name]) for name, held in self._imported.inputs.items()]
            results = model.predict(*map(_as_model_input, inputs, graph.inputs))
            for index, (name, value) in enumerate(zip(names, graph.outputs, strict=True)):
                got = results[index]
                got = value.quantization.dequantize(got) if value.quantization else got
                error = relative_error(got, tensors[name].from_source(expected[index]))
                errors[index] = max(errors[index], error)
        return list(map(Difference, names, errors))

    def require_agreement(self, graph: Graph, tolerance: float) -> list[Difference]:
        differences = self.measure(graph)
        if wrong := [f"{quoted(name)} by {e:.3g}" for name, e in differences if e > tolerance]:
            raise VerificationError(
                f"outputs differ from the source's by over {tolerance:g} of their peak: "
                + ", ".join(wrong)
            )
        return differences

    def _feeds(self, sample: Sample) -> dict[str, Array]:
        if set(sample) != set(self._imported.inputs):
            listed = ", ".join(map(quoted, self._imported.inputs))
            raise InputError(f"a sample must have an array for each of {listed}, and no other")
        feeds = {}
        for name in self._imported.inputs:
            try:
                feeds[name] = np.asarray(sample[name], self._dtypes[name])
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(f"the sample for {quoted(name)} does not suit: {error}") from None
        return feeds

    def _made_up_case(self, run: Runner) -> tuple[dict[str, Array], list[Array]]:
        for first, other in _TRIAL_SIZES:
            random, sample = np.random.default_rng(0), {}
            for name, held in self._imported.inputs.items():
                declared = enumerate(held.source_shape)
                shape = [n if n >= 0 else other if axis else first for axis, n in declared]
                # 0 and 1 are valid as tokens, as masks and as flags.
                is_whole = self._dtypes[name].kind in "biu"
                sample[name] = (
                    random.integers(0, 2, shape) if is_whole else random.normal(size=shape)
                )
            feeds = self._feeds(sample)
            try:
                return feeds, run(feeds)
            except VerificationError as error:
                failure = error
        shapes = ", ".join(dims(array.shape) for array in feeds.values())
        raise failure.at(
            f"give samples to verify on, because random inputs of {shapes} do not suit"
        )


def _as_model_input(array: Array, value: Value) -> Array:
    if value.quantization is not None and value.type is not None:
        return quantize(array.astype(np.float32), value.quantization, value.type.dtype)
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)


def _input_dtypes(model: onnx.ModelProto) -> dict[str, DType]:
    return {
        info.name: onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        for info in model.graph.input
    }


def relative_error(got: Array, expected: Array) -> float:
    """Infinite if the shapes differ, or if the two are not infinite or NaN in the same places."""
    if got.shape != expected.shape:
        return math.inf
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected) & np.isfinite(got)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    peak = np.abs(expected[finite]).max(initial=0)
    return float(np.abs(got[finite] - expected[finite]).max(initial=0) / (peak or 1))


def source_runner(model: source.Source) -> Runner:
    """Runs an ONNX model with ONNX Runtime; without that, or if it refuses, with onnx itself."""
    try:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its optimiser replaces quantised nodes with kernels that round differently.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        session = onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"])
    except Exception:  # Its errors have no common base.
        session = None

    def run(feeds: dict[str, Array]) -> list[Array]:
        try:
            return list(map(np.asarray, (session or _reference(model)).run(None, feeds)))
        except Exception as error:
            raise VerificationError(f"the source does not run: {printable(str(error))}") from None

    return run


def _reference(model: source.Source) -> Any:
    from onnx.reference import ReferenceEvaluator

    proto, folder = source.load(model)
    if folder is not None:
        onnx.load_external_data_for_model(proto, folder)
    return ReferenceEvaluator(proto)
