"""What is in a model file, and what it takes to run."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ohai.analysis.encodings import Encoding, encodings
from ohai.cpu import Memory
from ohai.devices.split.node_choice import Placement
from ohai.errors import Error
from ohai.format.blocks import weights_per_byte
from ohai.format.encryption import KeyLike
from ohai.format.reader import read_file
from ohai.format.schema import Framework
from ohai.graph import Graph, Node, Shape, TensorType, Value, dtypes
from ohai.graph.inputs import Shapes
from ohai.normalize import normalize, require_supported
from ohai.passes.editing import with_input_types
from ohai.runtime.model import Model
from ohai.runtime.needs import memory_needs
from ohai.shapes.outputs import output_types
from ohai.shapes.survey import Survey, all_nodes, operator_name
from ohai.support.files import Path


class Port(NamedTuple):
    """An input or an output. `value` has its name, layout label and quantisation."""

    value: Value
    type: TensorType


class NodeSummary(NamedTuple):
    """A type or a count that only a run can tell is None."""

    name: str
    operator: str
    outputs: list[TensorType | None]
    parameters: int
    flops: int | None


class OperatorSummary(NamedTuple):
    operator: str
    nodes: int
    parameters: int
    flops: int


class Summary(NamedTuple):
    """The nodes, FLOPs, memory and placement are those at the input shapes `measured_at`."""

    file_bytes: int
    version: str
    framework: str
    subgraphs: int
    inputs: list[Port]
    outputs: list[Port]
    measured_at: dict[str, Shape]
    nodes: list[NodeSummary]
    encodings: list[Encoding]
    memory: Memory | None
    placement: list[Placement] | None
    # Why the model does not build on the CPU.
    problems: list[str]

    @property
    def parameters(self) -> int:
        return sum(node.parameters for node in self.nodes)

    @property
    def flops(self) -> int:
        return sum(node.flops or 0 for node in self.nodes)

    @property
    def operators(self) -> list[OperatorSummary]:
        """The most costly first."""
        counts, parameters, costs = Counter[str](), Counter[str](), Counter[str]()
        for node in self.nodes:
            counts[node.operator] += 1
            parameters[node.operator] += node.parameters
            costs[node.operator] += node.flops or 0
        rows = (
            OperatorSummary(name, n, parameters[name], costs[name]) for name, n in counts.items()
        )
        return sorted(rows, key=lambda row: (-row.flops, -row.nodes, row.operator))


def summarize(
    path: Path,
    shapes: Shapes | None = None,
    device: str | None = None,
    threads: int | None = None,
    key: KeyLike | None = None,
) -> Summary:
    """Nothing is built, unless `device` asks where each node would run."""
    content, file = read_file(path, key=key)
    graph = file.graph
    survey = Survey(graph, shapes)
    measured_at = {v.name: t.shape for v, t in zip(graph.inputs, survey.input_types, strict=True)}
    declared = [value.type for value in graph.inputs if value.type]
    inputs = survey.input_types if shapes else declared
    memory, problems = None, []
    try:
        require_supported(graph)
        memory = memory_needs(graph, threads, shapes=[t.shape for t in survey.input_types])
    except Error as error:
        problems.append(str(error))
    counted: set[Value] = set()
    return Summary(
        len(content),
        file.version,
        next((known.name for known in Framework if known == file.framework), str(file.framework)),
        len(graph.subgraphs),
        list(map(Port, graph.inputs, inputs)),
        list(map(Port, graph.outputs, _output_types(graph, inputs))),
        measured_at,
        [_node(node, survey, counted) for node in all_nodes(graph)],
        encodings(content),
        memory,
        None if device is None else _placement(survey, device, threads, bool(shapes)),
        problems,
    )


def _output_types(graph: Graph, inputs: list[TensorType]) -> list[TensorType]:
    try:
        return output_types(normalize(graph), inputs)
    except Error:
        unknown = TensorType(dtypes.FLOAT32, (-1,))
        return [value.type or unknown for value in graph.outputs]


def _node(node: Node, survey: Survey, counted: set[Value]) -> NodeSummary:
    inputs = [operand for value in node.inputs if (operand := survey.operand(value))]
    result = survey.operand(node.outputs[0]) if node.outputs else None
    is_known = result is not None and len(inputs) == len(node.inputs)
    return NodeSummary(
        node.name,
        operator_name(node),
        list(map(survey.type_of, node.outputs)),
        _count_parameters(node, survey.graph, counted),
        node.op.flops(inputs, result) if result and is_known else None,
    )


def _count_parameters(node: Node, graph: Graph, counted: set[Value]) -> int:
    """The real numbers among the constants. A shared one counts for its first reader."""
    total = 0
    for value in node.inputs:
        if value.data is None or value in counted:
            continue
        each = int(value.data.dtype.kind == "f" or value.quantization is not None)
        if not each and value.data.dtype == dtypes.UINT8:
            each = max(weights_per_byte(part, node) for part in graph.parts)
        if each:
            counted.add(value)
            total += each * value.data.size
    return total


def _placement(survey: Survey, device: str, threads: int | None, fixed: bool) -> list[Placement]:
    """With `fixed`, as if the file had those shapes: some devices take no model that may resize."""
    graph = with_input_types(survey.graph, survey.input_types) if fixed else survey.graph
    model = Model(graph, threads, device=device)
    shapes = [given.shape for given in survey.input_types]
    if shapes != [info.shape for info in model.inputs]:
        model.resize(shapes)
    model.require_known_shapes()
    return model.placement
