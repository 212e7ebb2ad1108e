"""A model's graph as a picture: DOT text, which Graphviz turns into the other formats."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator

from ohai.devices.split.node_choice import CPU, Placement
from ohai.errors import FileError, InputError, UnsupportedError
from ohai.format.encryption import KeyLike
from ohai.format.reader import decrypted, read_graph
from ohai.graph import Graph, Node, Value
from ohai.graph.inputs import Shapes
from ohai.ops.control import PartialFusion
from ohai.shapes.survey import Survey, operator_name
from ohai.support.files import Path, spare_inputs, write_atomically
from ohai.support.text import printable, quoted

_TEXT_FORMATS = ("dot", "gv")
_RENDERED_FORMATS = ("svg", "png", "pdf")
_LONGEST_LINE = 48
_MOST_WEIGHTS_SHOWN = 6
_RENDER_SECONDS = 120
_PORT, _PLAIN, _WEIGHTED, _ON_DEVICE = "#eeeeee", "#ffffff", "#dbe9f6", "#d5f0d5"


def draw(
    model: Path,
    destination: Path,
    shapes: Shapes | None = None,
    placement: Iterable[Placement] = (),
    key: KeyLike | None = None,
) -> None:
    """The suffix of `destination` picks the format. Nodes placed on a device are green."""
    kind = os.path.splitext(destination)[1][1:].lower()
    if kind not in _TEXT_FORMATS + _RENDERED_FORMATS:
        suffixes = ", ".join(f".{name}" for name in _RENDERED_FORMATS + _TEXT_FORMATS)
        raise InputError(f"{quoted(os.fspath(destination))} must end in one of {suffixes}")
    spare_inputs([destination], [model])
    text = to_dot(Survey(read_graph(decrypted(model, key)), shapes), placement).encode()
    write_atomically(destination, text if kind in _TEXT_FORMATS else _render(text, kind))


def to_dot(survey: Survey, placement: Iterable[Placement] = ()) -> str:
    on_device = {entry.node for entry in placement if entry.device != CPU}
    lines = [
        "digraph model {",
        'graph [fontname="sans-serif" ranksep=0.3]',
        'node [fontname="sans-serif" fontsize=10 shape=box style="rounded,filled"]',
        'edge [fontname="sans-serif" fontsize=9 color="#666666"]',
        *_statements(survey.graph, "g0", survey, on_device),
    ]
    for index, part in enumerate(survey.graph.subgraphs, 1):
        title = _label(f"subgraph {index}", part.name)
        lines += [f"subgraph cluster_{index} {{", f"label={title}"]
        lines += [*_statements(part, f"g{index}", survey, on_device), "}"]
    return "\n".join([*lines, "}", ""])


def _statements(graph: Graph, prefix: str, survey: Survey, on_device: set[str]) -> Iterator[str]:
    """Identifiers are made up, so that a name from the model is never anything but a label."""
    sources: dict[Value, str] = {}

    def edges(values: Iterable[Value], target: str) -> Iterator[str]:
        for value in values:
            if value in sources:
                label = _label(f" {survey.type_of(value) or ''}")
                yield f"{sources[value]} -> {target} [label={label}]"

    def port(value: Value, identifier: str) -> str:
        return f'{identifier} [label={_label(value.name)} shape=ellipse fillcolor="{_PORT}"]'

    for index, value in enumerate(graph.inputs):
        sources[value] = f"{prefix}_in{index}"
        yield port(value, sources[value])
    for index, node in enumerate(graph.nodes):
        identifier, weights = f"{prefix}_node{index}", _weights(node)
        fill = _ON_DEVICE if node.name in on_device else _WEIGHTED if weights else _PLAIN
        label = _label(_title(node), node.name, *weights)
        yield f'{identifier} [label={label} fillcolor="{fill}"]'
        yield from edges(node.inputs, identifier)
        sources.update(dict.fromkeys(node.outputs, identifier))
    for index, value in enumerate(graph.outputs):
        yield port(value, f"{prefix}_out{index}")
        yield from edges([value], f"{prefix}_out{index}")


def _title(node: Node) -> str:
    if isinstance(node.op, PartialFusion):
        return f"PartialFusion of subgraph {node.op.sub_graph_index}"
    activation = getattr(node.op, "activation_type", None)
    return f"{operator_name(node)} {getattr(activation, 'name', '') if activation else ''}".strip()


def _weights(node: Node) -> list[str]:
    stored = (value for value in node.inputs if value.data is not None)
    real = (v for v in stored if v.quantization or (v.type and v.type.dtype.kind == "f"))
    return [str(value.type) for value in real][:_MOST_WEIGHTS_SHOWN]


def _label(*lines: str) -> str:
    """Graphviz reads escapes such as \\N, and HTML entities, even between quotes."""
    short = (s if len(s) <= _LONGEST_LINE else "..." + s[3 - _LONGEST_LINE :] for s in lines)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in short) + '"'


def _render(text: bytes, kind: str) -> bytes:
    program = shutil.which("dot")
    if program is None:
        raise UnsupportedError(
            f"a .{kind} file needs Graphviz's `dot` program; install it, or write a .dot file"
        )
    try:
        done = subprocess.run(
            [program, f"-T{kind}"], input=text, capture_output=True, timeout=_RENDER_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise FileError(f"Graphviz took over {_RENDER_SECONDS} s; write a .dot file") from None
    if done.returncode:
        raise FileError(
            f"Graphviz failed: {printable(done.stderr.decode(errors='replace').strip())}"
        )
    return done.stdout
