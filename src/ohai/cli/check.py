"""`ohai check`."""

from __future__ import annotations

from typing import Annotated

import typer

from ohai.cli import options, output


def check(
    model: options.ModelPath,
    shape: options.ShapeOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say whether MindSpore Lite on a phone will run a model.

    Lists the operators, types and forms that its CPU kernels refuse or get wrong. A warning depends
    on the release, the build or the data. The status is 1 if anything is refused or wrong.
    """
    from ohai import phone
    from ohai.format.reader import read_graph

    graph = read_graph(model)
    findings = phone.check(graph, options.parse_shapes(shape, [v.name for v in graph.inputs]))
    warnings = sum(finding.severity == phone.Severity.WARNING for finding in findings)
    errors = len(findings) - warnings
    passes = not (findings if strict else errors)
    if as_json:
        output.as_json({"ok": passes, "findings": [finding._asdict() for finding in findings]})
    else:
        for severity, line in phone.describe(findings):
            output.say(f"{severity.value}: {line}")
        verdict = "will not run it correctly" if errors else "should run it"
        output.say(f"{model}: MindSpore Lite {verdict} (errors: {errors}, warnings: {warnings})")
    raise typer.Exit(0 if passes else 1)
