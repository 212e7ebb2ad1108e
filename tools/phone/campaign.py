"""Sets what `ohai check` says of a model beside what MindSpore Lite 2.0.0 does with it."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from ohai import phone
from ohai.format.reader import read_model
from ohai.graph import Graph, Shape, Value
from tools.phone.cases import Case
from tools.phone.runtime import Runtime, Sample


class Outcome(Enum):
    RUNS = "passed, and runs"
    REFUSED = "refused, and goes wrong"
    WARNED = "passed with a warning, and goes wrong"
    MISSED = "passed, and goes wrong"
    FALSE_ALARM = "refused, and runs"


class Trial(NamedTuple):
    outcome: Outcome
    remarks: list[str]


def try_case(runtime: Runtime, case: Case) -> Trial:
    graph = read_model(case.content).graph
    findings = list(dict.fromkeys(f for sample in case.samples for f in _findings(graph, sample)))
    is_refused = any(finding.severity != phone.Severity.WARNING for finding in findings)
    remarks = [f"{severity.value}: {line}" for severity, line in phone.describe(findings)]
    fault = runtime.fault(case.content, case.samples, case.tolerance)
    if fault is None:
        return Trial(Outcome.FALSE_ALARM if is_refused else Outcome.RUNS, remarks)
    if is_refused:
        return Trial(Outcome.REFUSED, [fault, *remarks])
    if node := runtime.culprit(graph, case.samples, case.tolerance):
        remarks.append(f"it begins at {node}")
    return Trial(Outcome.WARNED if findings else Outcome.MISSED, [fault, *remarks])


def _findings(graph: Graph, sample: Sample) -> list[phone.Finding]:
    """`check` is told the shapes only if the file does not promise to take them."""
    given = list(zip(graph.inputs, sample, strict=True))
    is_promised = all(_is_promised(value, x.shape) for value, x in given)
    shapes = None if is_promised else {value.name: x.shape for value, x in given}
    return phone.check(graph, shapes, [phone.Release.V2_0])


def _is_promised(value: Value, shape: Shape) -> bool:
    pairs = zip(value.type.shape if value.type else (), shape, strict=False)
    return all(size > 0 and declared in (-1, size) for declared, size in pairs)
