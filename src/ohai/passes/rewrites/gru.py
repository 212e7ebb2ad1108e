"""Recognises PyTorch's GRU, which a file spells as a loop because most phones lack that form.

The loop is three subgraphs: a check calls the body or the exit, and the body calls the check. Each
takes (index, flag, state, list of outputs), and then values that no pass changes. The reading is
exact: every node between one pass and the next is accounted for, or the loop stays.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ohai.graph import DType, Graph, Node, Operator, Shape, Value, dtypes
from ohai.ops import generation
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, Maximum, Minimum, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.comparison import Less, LessEqual, LogicalAnd
from ohai.ops.control import Call, PartialFusion, Switch
from ohai.ops.expanding import BroadcastTo
from ohai.ops.indexing import Gather, ReverseSequence
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.lists import (
    TensorListFromTensor,
    TensorListReserve,
    TensorListSetItem,
)
from ohai.ops.matmul import MatMulFusion
from ohai.ops.recurrent import GRU
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.ops.selection import Where
from ohai.ops.slicing import ReverseV2, SliceFusion, Split
from ohai.passes.rewrites.calls import Jump, copy_into
from ohai.passes.rewrites.reading import Mismatch, Reader, is_number, require

_CARRIED = 4
_ADD, _SUBTRACT, _MULTIPLY = AddFusion(), SubFusion(), MulFusion()
_SIGMOID = Activation(activation_type=ActivationType.SIGMOID)
_TANH = Activation(activation_type=ActivationType.TANH)


def replace_loop(graph: Graph, entry: Jump, subgraphs: Sequence[Graph]) -> bool:
    """If `entry` starts such a loop, run a GRU instead and call the exit."""
    try:
        loop = _read_loop(graph, entry, subgraphs)
    except Mismatch:
        return False
    _replace(graph, entry, loop)
    return True


class _Affine(NamedTuple):
    result: Value
    x: Value
    weights: Value
    bias: Value
    op: MatMulFusion


class _Loop(NamedTuple):
    """Its values belong to the caller, or to `one_pass` if they are made of constants."""

    one_pass: Graph
    carried: list[Value]  # What stands in `one_pass` for the index, flag, state and list.
    leave: Node  # The closure of the exit.
    from_input: _Affine
    from_state: _Affine
    steps: int | None  # None for all that the input has.
    is_backward: bool
    lengths: Value | None


def _read_loop(caller: Graph, entry: Jump, subgraphs: Sequence[Graph]) -> _Loop:
    require(len(entry.arguments) > _CARRIED)
    outside, fixed = Reader(caller), list(entry.arguments[_CARRIED:])
    start, goes, first_state, first_list = entry.arguments[:_CARRIED]
    _, reserved = outside.inputs(first_list, TensorListReserve)
    require(is_number(start, 0) and is_number(goes, True) and is_number(reserved, 0))

    carried = index, flag, state, outputs = [Value() for _ in range(_CARRIED)]
    one_pass = Graph([*carried, *fixed])
    inside = Reader(one_pass)
    choice = _copy_to_jump(one_pass, entry.callee, one_pass.inputs)
    condition, again, leave = inside.inputs(choice, Switch, 3)
    is_early, still_goes = inside.inputs(condition, LogicalAnd)
    counted, count = inside.inputs(is_early, Less)
    require(counted is index and still_goes is flag)
    body, arguments = _closure(inside, again, subgraphs)
    check, following = _closure(inside, _copy_to_jump(one_pass, body, arguments), subgraphs)
    require(check is entry.callee and list(following[_CARRIED:]) == fixed)
    next_index, next_flag, next_state, next_outputs = following[:_CARRIED]
    counted, stride = inside.inputs(next_index, _ADD)
    require(counted is index and is_number(stride, 1) and is_number(next_flag, True))
    appended_to, position, output = inside.inputs(next_outputs, TensorListSetItem, 3)
    require(appended_to is outputs and position is index)
    _, results = _closure(inside, leave, subgraphs)
    require(all(v in (state, outputs, *fixed) or v.data is not None for v in results))

    new_state, lengths, tested_time = _read_ending(inside, state, first_state, next_state, output)
    step_gates, from_state, size = _read_cell(inside, state, new_state)
    gates, time, axis = inside.inputs(step_gates, Gather, 3)
    require(gates in fixed and is_number(axis, 0, any_rank=True))
    require(tested_time in (None, time))
    from_input = _read_affine(outside, gates, 3 * size)
    steps = _read_count(outside, count, (gates, from_input.x))
    if time is not index:
        _require_countdown(inside, time, index, count)

    _, batch, _ = _declared(gates, rank=3)
    state_batch, state_size = _declared(first_state, rank=2)
    require(state_size in (size, -1) and (batch != 1 or state_batch == 1))
    require(not from_state.op.transpose_a)
    invariants = [from_state.weights, from_state.bias, *filter(None, [lengths])]
    sources = one_pass.ancestors(invariants)
    require(all(node.op.pure for node in sources))
    require(set(carried).isdisjoint([*invariants, *(v for n in sources for v in n.inputs)]))
    parts = from_input, from_state, steps, time is not index, lengths
    return _Loop(one_pass, carried, inside.node(leave, PartialFusion), *parts)


def _copy_to_jump(one_pass: Graph, subgraph: Graph, arguments: Sequence[Value]) -> Value:
    """Copy a subgraph whose one effect is a tail call, and give the closure that it calls."""
    effects = [node for node in subgraph.nodes if node.has_effects]
    require(len(effects) == 1 and len(effects[0].inputs) == 1)
    require(isinstance(effects[0].op, Call) and effects[0].op.is_tail_call)
    closure = effects[0].inputs[0]
    return copy_into(one_pass, subgraph, arguments).get(closure, closure)


def _closure(
    inside: Reader, value: Value, subgraphs: Sequence[Graph]
) -> tuple[Graph, Sequence[Value]]:
    node = inside.node(value, PartialFusion)
    number = node.op.attributes["sub_graph_index"]
    require(0 < number <= len(subgraphs) and len(subgraphs[number - 1].inputs) == len(node.inputs))
    return subgraphs[number - 1], node.inputs


def _read_ending(
    inside: Reader, state: Value, first_state: Value, next_state: Value, output: Value
) -> tuple[Value, Value | None, Value | None]:
    """The cell's result; and the lengths and the time, if a sequence stops at its length."""
    if next_state is output:
        return output, None, None
    keeps, kept, advanced = inside.inputs(next_state, Where, 3)
    clears, zero, given = inside.inputs(output, Where, 3)

    new_state, ended = _unbroadcast(inside, advanced), _unbroadcast(inside, keeps)
    require((_unbroadcast(inside, kept), _unbroadcast(inside, given)) == (state, new_state))
    require(_unbroadcast(inside, clears) is ended and is_number(zero, 0.0))
    for node in inside.graph.nodes:  # No broadcast may reach beyond the state's shape.
        if isinstance(node.op, BroadcastTo):
            require(len(node.inputs) == 2)
            if (shape := node.inputs[1].constant) is None:
                (like,) = inside.inputs(node.inputs[1], generation.Shape, 1)
                require(_unbroadcast(inside, like) in (state, new_state, ended))
            else:
                require(shape.tolist() == list(_declared(first_state, rank=2)))
    (is_over,) = inside.inputs(ended, Unsqueeze(axis=(1,)), 1)
    lengths, time = inside.inputs(is_over, LessEqual)
    _declared(lengths, rank=1, dtype=dtypes.INT32)
    return new_state, lengths, time


def _unbroadcast(inside: Reader, value: Value) -> Value:
    while node := inside.find(value, BroadcastTo):
        value = node.inputs[0]
    return value


def _read_cell(inside: Reader, state: Value, new_state: Value) -> tuple[Value, _Affine, int]:
    """The input's share of the gates, the state's share, and the size of the state."""

    def terms(gate: Value, function: Activation) -> Sequence[Value]:
        return inside.inputs(inside.inputs(gate, function, 1)[0], _ADD)

    candidate, retained = inside.inputs(new_state, _ADD)
    update, change = inside.inputs(retained, _MULTIPLY)
    require(inside.inputs(change, _SUBTRACT) == (state, candidate))
    input_candidate, recalled = terms(candidate, _TANH)
    reset, state_candidate = inside.inputs(recalled, _MULTIPLY)
    input_update, state_update = terms(update, _SIGMOID)
    input_reset, state_reset = terms(reset, _SIGMOID)
    from_input, size = _read_thirds(inside, input_update, input_reset, input_candidate)
    from_state, state_size = _read_thirds(inside, state_update, state_reset, state_candidate)
    affine = _read_affine(inside, from_state, 3 * size)
    require(affine.x is state and state_size == size)
    return from_input, affine, size


def _read_thirds(inside: Reader, *parts: Value) -> tuple[Value, int]:
    node = inside.node(parts[0], Split)
    sizes = node.op.attributes["size_splits"]
    require(node.outputs == parts and len(node.inputs) == 1)
    require(node.op.attributes["axis"] in (1, -1) and len(sizes) == 3 and len(set(sizes)) == 1)
    return node.inputs[0], sizes[0]


def _read_affine(reader: Reader, value: Value, columns: int) -> _Affine:
    result, added = value, list[Value]()
    if reader.find(value, _ADD):
        value, *added = reader.inputs(value, _ADD)
    node = reader.node(value, MatMulFusion)
    op, operands = node.op, [*node.inputs, *added]
    require(len(operands) == 3)
    assert isinstance(op, MatMulFusion)
    x, weights, bias = operands
    require(op.activation_type == ActivationType.NO_ACTIVATION)
    require(_declared(weights, rank=2)[0 if op.transpose_b else 1] == columns)
    require(_declared(bias, rank=1) == (columns,))
    return _Affine(result, x, weights, bias, op)


def _read_count(outside: Reader, count: Value, sequences: Sequence[Value]) -> int | None:
    if count.constant is not None:
        require(count.constant.shape == () and count.constant.dtype == dtypes.INT32)
        require(count.constant.item() > 0)
        return int(count.constant)
    shape, index, axis = outside.inputs(count, Gather, 3)
    require(is_number(index, 0) and is_number(axis, 0, any_rank=True))
    require(outside.inputs(shape, generation.Shape, 1)[0] in sequences)
    return None


def _require_countdown(inside: Reader, time: Value, index: Value, count: Value) -> None:
    last, passes = inside.inputs(time, _SUBTRACT)
    require(passes is index)
    if count.constant is not None and last.constant is not None:
        require(is_number(last, int(count.constant) - 1))
    else:
        whole, one = inside.inputs(last, _SUBTRACT)
        require(whole is count and is_number(one, 1))


def _declared(value: Value, rank: int, dtype: DType = dtypes.FLOAT32) -> Shape:
    """Where a file declares a wrong shape, the GRU's own checks refuse the real one."""
    require(value.type is not None and (value.type.dtype, value.type.rank) == (dtype, rank))
    assert value.type is not None
    return value.type.shape


def _replace(graph: Graph, entry: Jump, loop: _Loop) -> None:
    """Compute what the loop would have, and call its exit."""
    invariants = [loop.from_state.weights, loop.from_state.bias, *filter(None, [loop.lengths])]
    for node in loop.one_pass.ancestors(invariants):
        graph.insert(node)
    name = loop.from_input.result.name
    outputs, last_state = _add_gru(graph, name, loop, entry.arguments[2])
    as_list = graph.add(TensorListFromTensor(), outputs, name=f"{name}/list")
    results = {loop.carried[2]: last_state, loop.carried[3]: as_list}
    leave = graph.insert(loop.leave.replace(inputs=[results.get(v, v) for v in loop.leave.inputs]))
    graph.insert(entry.call.replace(inputs=leave.outputs))
    graph.prune()


def _add_gru(graph: Graph, name: str, loop: _Loop, state: Value) -> tuple[Value, Value]:
    """The output of each pass, and the last state."""
    numbers = itertools.count()

    def add(op: Operator, *inputs: Value | list[int] | int) -> Value:
        values = [v if isinstance(v, Value) else graph.constant(v, dtypes.INT32) for v in inputs]
        return graph.add(op, *values, name=f"{name}/{op.primitive}:{next(numbers)}")

    def one_direction(value: Value) -> Value:
        return add(Unsqueeze(axis=(0,)), value)

    def matrix(affine: _Affine) -> Value:
        weights = affine.weights
        return one_direction(
            weights if affine.op.transpose_b else add(Transpose(), weights, [1, 0])
        )

    x, lengths = loop.from_input.x, []
    if loop.from_input.op.transpose_a:
        x = add(Transpose(), x, [0, 2, 1])
    if loop.steps is not None:
        x = add(SliceFusion(), x, [0], [loop.steps])
    shape = add(generation.Shape(), x)
    batch = add(Gather(), shape, [1], 0)
    state = add(BroadcastTo(), state, add(Concat(axis=0), [1], batch, [1]))
    if loop.lengths is not None:
        within = add(Minimum(), add(Maximum(), loop.lengths, 0), add(Gather(), shape, 0, 0))
        lengths = [add(BroadcastTo(), within, batch)]
    flip, within_lengths = ReverseV2(axis=(0,)), ReverseSequence(seq_dim=0, batch_dim=1)
    if loop.is_backward:
        x = add(within_lengths, x, *lengths) if lengths else add(flip, x)
    bias = one_direction(add(Concat(axis=0), loop.from_input.bias, loop.from_state.bias))
    inputs = [x, matrix(loop.from_input), matrix(loop.from_state), bias, state, *lengths]
    y, last = graph.add_node(GRU(linear_before_reset=1), inputs, 2, f"{name}/GRU").outputs
    y = add(Squeeze(axis=(1,)), y)
    if loop.is_backward and lengths:
        y = add(flip, add(within_lengths, y, *lengths))
    return y, add(Squeeze(axis=(0,)), last)
