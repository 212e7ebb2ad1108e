"""`ohai.convert`: from a source model to a checked `.ms` file."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ohai import phone
from ohai.converter.for_phone.steps import around_defects
from ohai.converter.formats import SourceLike, read_source
from ohai.converter.importer import InputShapes, import_source
from ohai.converter.quantization import Calibrated, Dynamic, Scheme, Weights
from ohai.converter.verification import Difference, Sample, Verifier
from ohai.errors import Error, FileError, InputError
from ohai.format.encryption import Key, KeyLike
from ohai.format.reader import read_graph
from ohai.format.schema import Framework
from ohai.format.writer import save_model, write_model
from ohai.graph import DType, Graph, dtypes
from ohai.passes.for_file import Fusion
from ohai.passes.quantizer import to_float16
from ohai.passes.quantizer.ends import end_type, retype_inputs, retype_outputs
from ohai.support import log
from ohai.support.files import Path, spare_inputs
from ohai.support.text import quoted
from ohai.train import make_trainable

# Called with the name of a stage, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]

_SCHEMES: dict[str, Scheme] = {"weights": Weights(), "dynamic": Dynamic()}


class Conversion(NamedTuple):
    """`differences` has an entry for each output of a verified model, after any quantisation."""

    graph: Graph
    warnings: list[str]
    differences: list[Difference]
    framework: Framework = Framework.ONNX
    key: Key | None = None

    def to_bytes(self) -> bytes:
        content = write_model(self.graph, framework=self.framework)
        return self.key.encrypt(content) if self.key else content


def convert(
    source: SourceLike,
    destination: Path | None = None,
    input_format: str | None = None,
    *,
    output_format: str | None = None,
    input_shapes: InputShapes | None = None,
    input_type: str | None = None,
    output_type: str | None = None,
    fusions: Fusion = Fusion.ALL,
    fp16: bool = False,
    quantize: Scheme | str | None = None,
    trainable: bool | Mapping[str, Any] = False,
    verify: bool | Iterable[Sample] = False,
    tolerance: float = 1e-3,
    key: KeyLike | None = None,
    progress: Progress | None = None,
    warn: Callable[[str], None] = log.warning,
) -> Conversion:
    """Convert an ONNX or TensorFlow Lite model, given as a path, bytes or an `onnx.ModelProto`.

    The formats apply to inputs and outputs of four axes; `input_shapes` are in the source's order.
    Without an `input_format`, channels-first images become NHWC. All else keeps its shape.
    The types, float32, int8 or uint8, apply to quantised inputs and outputs; int32 to int64 ones.
    `trainable` may hold the options of `ohai.train.make_trainable`. `verify` may be samples: arrays
    by input name, in the source's layout. The float model must then agree with the source to
    `tolerance` of each output's peak, or to the source's own rounding noise. `key` encrypts
    the file. After any failure, `destination` is as it was.
    """
    input_dtype, output_dtype = end_type(input_type), end_type(output_type)
    scheme = _with_end_types(_scheme(quantize), input_type, output_type)
    defaults: Mapping[str, Any] | None = {} if trainable else None
    training = trainable if isinstance(trainable, Mapping) else defaults
    if (scheme is not None) + bool(fp16) + (training is not None) > 1:
        raise InputError("choose only one of fp16, quantize and trainable")
    if not tolerance >= 0:
        raise InputError(f"the tolerance must not be negative, and is {tolerance}")
    secret = None if key is None else Key(key)
    _check_folder(destination)
    source = read_source(source)
    spare_inputs([destination], source.files())
    report = progress or _ignore

    report("import", 0, 1)
    imported = import_source(
        source,
        input_format,
        output_format,
        input_shapes,
        functools.partial(report, "import"),
        avoid_loops=training is not None or isinstance(scheme, Calibrated),
        fusions=fusions,
    )
    warnings: list[str] = []

    def note(*messages: str) -> None:
        warnings.extend(messages)
        for message in messages:
            warn(message)

    note(*imported.warnings)
    graph, verifier, differences = imported.graph, None, []
    if verify is not False and verify is not None:
        with _stage(report, "verify"):
            verifier = Verifier(source, imported, None if verify is True else verify)
            differences = verifier.require_agreement(around_defects(graph), tolerance)
        note(*verifier.warnings)
    if fp16 or scheme is not None:
        with _stage(report, "quantize"):
            graph = to_float16(graph) if scheme is None else scheme.apply(graph, note)
            differences = verifier.measure(graph) if verifier else []
    elif imported.has_half_weights and training is None:
        graph = to_float16(graph, exact=True)
    note(*_retype(graph, input_dtype, output_dtype))
    if training is not None:
        with _stage(report, "differentiate"):
            graph = read_graph(make_trainable(graph, **training))
    else:
        graph = around_defects(graph)
    note(*_device_warnings(graph))
    if destination is not None:
        with _stage(report, "write"):
            save_model(graph, destination, framework=source.framework, key=secret)
    return Conversion(graph, warnings, differences, source.framework, secret)


def _device_warnings(graph: Graph) -> list[str]:
    """What `ohai check` would say."""
    try:
        findings = phone.check(graph)
    except Error as error:
        return [f"ohai may not run the converted model: {error}"]
    return [f"for MindSpore Lite on a device, {line}" for _, line in phone.describe(findings)]


def _ignore(stage: str, done: int, total: int) -> None:
    pass


@contextlib.contextmanager
def _stage(report: Progress, name: str) -> Iterator[None]:
    report(name, 0, 1)
    yield
    report(name, 1, 1)


def _scheme(quantize: Scheme | str | None) -> Scheme | None:
    if quantize is None or isinstance(quantize, Weights | Dynamic | Calibrated):
        return quantize
    if (scheme := _SCHEMES.get(str(quantize).strip().lower())) is None:
        raise InputError(
            f"quantize must be 'weights', 'dynamic', or a Weights, Dynamic or Calibrated, "
            f"not {quantize!r}"
        )
    return scheme


def _with_end_types(scheme: Scheme | None, *wanted: str | None) -> Scheme | None:
    """Calibration finds a range for an end whose neighbour stays float, too."""
    if not isinstance(scheme, Calibrated) or not any(wanted):
        return scheme
    own = scheme.io_dtype if isinstance(scheme.io_dtype, tuple) else (scheme.io_dtype,) * 2
    first, last = (
        new if new and new != "int32" else old for new, old in zip(wanted, own, strict=True)
    )
    return scheme._replace(io_dtype=(first, last))


def _retype(graph: Graph, input_dtype: DType | None, output_dtype: DType | None) -> Iterator[str]:
    """In place. It gives a warning for a type that no tensor could take."""
    sides = (
        ("input", input_dtype, retype_inputs, graph.inputs),
        ("output", output_dtype, retype_outputs, graph.outputs),
    )
    for role, dtype, retype, ends in sides:
        if dtype is not None:
            retype(graph, dtype)
            if not any(end.type and end.type.dtype == dtype for end in ends):
                kind = "int64" if dtype == dtypes.INT32 else "quantised"
                yield f"no {role} can become {dtype}, which is for {kind} ones"


def _check_folder(destination: Path | None) -> None:
    """Before the work, so that a mistyped path costs no time."""
    if destination is not None and not os.path.isdir(os.path.dirname(os.path.abspath(destination))):
        raise FileError(f"cannot write {quoted(os.fspath(destination))}: its folder does not exist")
