"""`ohai check`."""

from __future__ import annotations

from typing import Annotated

import typer

from ohai.cli import options, output


def check(
    model: options.ModelPath,
    shape: options.ShapeOption = None,
    release: Annotated[
        list[str] | None,
        typer.Option(
            "--release",
            metavar="VERSION",
            help="2.0.0, 2.1-oh4.1, 2.1 (OpenHarmony 5.0) or 2.7. Repeat it; by default all.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say whether MindSpore Lite on a phone will run a model.

    Lists the operators, types and forms that its CPU kernels refuse or get wrong, and gives a
    verdict for each release. A warning depends on the data or the processor. The status is 1 if
    anything is refused or wrong.
    """
    from ohai import phone
    from ohai.format.reader import read_graph

    releases = dict.fromkeys(map(phone.Release.named, release) if release else phone.Release)
    graph = read_graph(model)
    shapes = options.parse_shapes(shape, [value.name for value in graph.inputs])
    findings = phone.check(graph, shapes, releases)
    verdicts = {each: phone.verdict(findings, each) for each in releases}
    passes = not (findings if strict else any(verdict.errors for verdict in verdicts.values()))
    if as_json:
        output.as_json(
            {
                "ok": passes,
                "releases": {each.value: verdict._asdict() for each, verdict in verdicts.items()},
                "findings": [finding._asdict() for finding in findings],
            }
        )
    else:
        for severity, line in phone.describe(findings):
            output.say(f"{severity.value}: {line}")
        for each, verdict in verdicts.items():
            output.say(f"{model}: MindSpore Lite {each.value} ({each.home}) {verdict}")
    raise typer.Exit(0 if passes else 1)
