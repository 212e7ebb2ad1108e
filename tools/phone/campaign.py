"""Sets what `ohai check` says of a model beside what MindSpore Lite 2.0.0 does with it."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from ohai import phone
from ohai.format.reader import read_model
from ohai.graph import Graph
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
    """`check` is told a shape only where the file promises nothing of it."""
    shapes = {
        value.name: x.shape
        for value, x in zip(graph.inputs, sample, strict=True)
        if value.type
        and any(n not in (-1, m) for n, m in zip(value.type.shape, x.shape, strict=False))
    }
    return phone.check(graph, shapes, [phone.Release.V2_0])
