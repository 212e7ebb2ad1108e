"""`ohai inspect`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from ohai.cli import options, output
from ohai.support.text import dims

if TYPE_CHECKING:
    from ohai.analysis.summary import Port, Summary
    from ohai.devices.split.node_choice import Placement
    from ohai.graph import TensorType


def inspect(
    model: options.ModelPath,
    nodes: Annotated[bool, typer.Option("--nodes", help="List every node.")] = False,
    graph: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Draw the graph: as .dot, or through Graphviz as .svg, .png or .pdf.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Show which nodes this device takes, and why not the rest."
        ),
    ] = None,
    shape: options.ShapeOption = None,
    threads: options.Threads = None,
    key: options.DecryptKey = None,
    as_json: options.Json = False,
) -> None:
    """Show a model's inputs, outputs, operators, weights, FLOPs and memory."""
    from ohai import analysis
    from ohai.format.reader import decrypted, read_graph

    names = [value.name for value in read_graph(decrypted(model, key)).inputs] if shape else []
    shapes = options.parse_shapes(shape, names)
    summary = analysis.summarize(model, shapes, device, threads, key)
    if graph is not None:
        analysis.draw(model, graph, shapes, summary.placement or (), key)
    if as_json:
        output.as_json(_as_json(summary))
        return
    _print_totals(model, summary)
    _print_tables(summary, nodes)
    if summary.placement is not None:
        _print_placement(summary.placement)


def _print_totals(model: str, summary: Summary) -> None:
    subgraphs = f", in {summary.subgraphs + 1} subgraphs" if summary.subgraphs else ""
    uncounted = sum(node.flops is None for node in summary.nodes)
    rest = f", without {uncounted} nodes whose shapes only a run can tell" if uncounted else ""
    lines = {
        "model": f"{model}, {output.size(summary.file_bytes)}",
        "origin": f"{summary.framework}, {summary.version or 'no version'}",
        "nodes": f"{len(summary.nodes)}{subgraphs}",
        "parameters": output.count(summary.parameters),
        "FLOPs": output.count(summary.flops) + rest,
    }
    if memory := summary.memory:
        parts = (f"{name} {output.size(nbytes)}" for name, nbytes in memory._asdict().items())
        lines["memory"] = f"{output.size(memory.total)} ({', '.join(parts)})"
    if not all(port.type.is_known for port in summary.inputs):
        shapes = ", ".join(f"{name} {dims(shape)}" for name, shape in summary.measured_at.items())
        lines["counted at"] = f"{shapes}; choose others with --shape"
    for title, text in (*lines.items(), *(("problem", problem) for problem in summary.problems)):
        output.say(f"{title:12}{text}")


def _print_tables(summary: Summary, nodes: bool) -> None:
    for role, ports in ("input", summary.inputs), ("output", summary.outputs):
        output.table([role, "type", "shape", "layout"], map(_port_row, ports))
    output.table(
        ["operator", "nodes", "parameters", "FLOPs"],
        ((name, n, output.count(p), output.count(f)) for name, n, p, f in summary.operators),
        right=(1, 2, 3),
    )
    if summary.encodings:
        output.table(
            ["encoding", "tensors", "elements", "stored"],
            ((name, n, output.count(e), output.size(b)) for name, n, e, b in summary.encodings),
            right=(1, 2, 3),
        )
    if nodes:
        rows = (
            (
                name,
                operator,
                " ".join(str(t or "?") for t in types),
                weights,
                "?" if f is None else f,
            )
            for name, operator, types, weights, f in summary.nodes
        )
        output.table(["node", "operator", "outputs", "parameters", "FLOPs"], rows, right=(3, 4))


def _port_row(port: Port) -> tuple[str, ...]:
    """A layout label means something only on four axes."""
    value, grid = port.value, port.value.quantization
    kind = str(_type(port.type)["dtype"])
    if grid:
        kind += f" (scale {grid.scale[0]:.6g}, zero point {grid.zero_point[0]})"
    return value.name, kind, dims(port.type.shape), value.format.name if port.type.rank == 4 else ""


def _print_placement(placement: list[Placement]) -> None:
    output.table(["node", "operator", "device", "reason"], placement)
    output.say()
    for device, count in Counter(entry.device for entry in placement).most_common():
        output.say(f"{device}: {count} of {len(placement)} nodes ({count / len(placement):.0%})")


def _type(given: TensorType) -> dict[str, object]:
    from ohai.graph import dtypes

    return {"dtype": dtypes.name(given.dtype), "shape": given.shape}


def _port(port: Port) -> dict[str, object]:
    value, grid = port.value, port.value.quantization
    quantization = grid and {"scale": float(grid.scale[0]), "zero_point": int(grid.zero_point[0])}
    layout = value.format.name
    return {"name": value.name, **_type(port.type), "layout": layout, "quantization": quantization}


def _as_json(summary: Summary) -> dict[str, object]:
    memory, placement = summary.memory, summary.placement
    return summary._asdict() | {
        "inputs": list(map(_port, summary.inputs)),
        "outputs": list(map(_port, summary.outputs)),
        "parameters": summary.parameters,
        "flops": summary.flops,
        "operators": [row._asdict() for row in summary.operators],
        "nodes": [
            node._asdict() | {"outputs": [each and _type(each) for each in node.outputs]}
            for node in summary.nodes
        ],
        "encodings": [row._asdict() for row in summary.encodings],
        "memory": memory and memory._asdict() | {"total": memory.total},
        "placement": None if placement is None else [entry._asdict() for entry in placement],
    }
