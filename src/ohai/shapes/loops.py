"""Shape inference through a loop whose passes are all alike."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ohai.errors import Error
from ohai.graph import NeedsData, Operand, TensorType, Value, dtypes
from ohai.graph.evaluation import checked_type
from ohai.ops.control import Repeat
from ohai.sizes import larger


def body_inputs(op: Repeat, operands: Sequence[Operand]) -> dict[Value, Operand]:
    """What is known of them in every pass. That of a state is its type."""
    count, go, *arguments = operands
    is_count = count.dtype in (dtypes.INT32, dtypes.INT64) and count.size == 1
    if not (is_count and _is_flag(go)):
        raise NeedsData
    states = [Operand(x.dtype, x.shape) for x in arguments[: op.states]]
    return dict(zip(op.body.inputs, [*states, *arguments[op.states :]], strict=True))


def loop_results(
    op: Repeat, operands: Sequence[Operand], known: Mapping[Value, Operand]
) -> list[Operand]:
    """Given what is `known` in the body. Raises NeedsData if a pass changes a state's type."""
    if not all(value in known for value in op.body.outputs):
        raise NeedsData
    count, go, *arguments = operands
    go_on, *results = (known[value] for value in op.body.outputs)
    types: list[TensorType] = [*arguments[: op.states]]
    if not _is_flag(go_on) or types != results[: op.states]:
        raise NeedsData
    for item in results[op.states :]:
        if not (_always_holds(go) and _always_holds(go_on)):
            raise NeedsData
        types.append(item.with_shape((larger(count.one_int(), 0), *item.shape)))
    return [Operand(result.dtype, checked_type(result).shape) for result in types]


@contextlib.contextmanager
def faults_left_to_the_run() -> Iterator[None]:
    """A fault in the body is one only if there is a pass."""
    try:
        yield
    except Error:
        raise NeedsData from None


def _is_flag(operand: Operand) -> bool:
    return operand.dtype == dtypes.BOOL and operand.size == 1


def _always_holds(flag: Operand) -> bool:
    return flag.data is not None and bool(flag.data.all())
