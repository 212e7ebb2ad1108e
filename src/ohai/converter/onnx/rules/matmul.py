"""Matrix products."""

from __future__ import annotations

from collections import Counter

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import matmul, total, where
from ohai.converter.algebra.movement import expand, positions, size_list, unsqueeze
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import Shape

# A tensor, with a letter for each of its axes.
Labelled = tuple[Tensor, str]


@rule("MatMul")
def product(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b)


@rule("Gemm")
def gemm(node: SourceNode, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    node.ignore("broadcast")
    a = a.move(-1, -2) if node["transA"] and a.rank > 1 else a
    b = b.transpose((1, 0)) if node["transB"] else b
    y, beta = _scaled(matmul(a, b), node["alpha"]), node["beta"]
    return y if c is None or beta == 0 else y + _scaled(c, beta)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if not x.is_float and factor != int(factor):
        raise ValueError(f"integers cannot be scaled by {factor}")
    return x * factor


@rule("Einsum")
def einsum(node: SourceNode, *operands: Tensor) -> Tensor:
    terms, result = _parse(node["equation"], [x.rank for x in operands])
    pending = [_diagonal(x, term) for x, term in zip(operands, terms, strict=True)]
    while len(pending) > 1:
        first, second, *pending = pending
        needed = result + "".join(labels for _, labels in pending)
        pending.insert(0, _contract(first, second, needed))
    return _arranged(_summed(pending[0], result), result)


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of the operands and of the result, with digits for the axes of an ellipsis."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    written = left.split(",")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(written, ranks, strict=True)]
    batch = "0123456789"[: max(spare)]
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(written, spare, strict=True)]
    if list(map(len, terms)) != ranks:
        raise ValueError(f"{equation!r} does not fit operands of ranks {ranks}")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        result = "..." + "".join(sorted(label for label, n in counts.items() if n == 1))
    return terms, result.replace("...", batch)


def _diagonal(x: Tensor, labels: str) -> Labelled:
    for label in set(labels):
        while (first := labels.index(label)) != (last := labels.rindex(label)):
            on_diagonal = positions(x, first).equals(positions(x, last))
            x = total(where(~on_diagonal, 0, x), [last])
            labels = labels[:last] + labels[last + 1 :]
    return x, labels


def _summed(operand: Labelled, needed: str) -> Labelled:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return total(x, axes) if axes else x, "".join(label for label in labels if label in needed)


def _arranged(operand: Labelled, order: str) -> Tensor:
    """With its axes in `order`, and an axis of 1 for each label that it lacks."""
    x, labels = operand
    x = x.transpose(labels.index(label) for label in order if label in labels)
    return unsqueeze(x, [axis for axis, label in enumerate(order) if label not in labels])


def _may_stretch(depth: Shape) -> bool:
    """A single axis of the wrong size fails the product, but several may merge to the right one."""
    return 1 in depth or (len(depth) > 1 and not symbols.is_static(depth))


def _contract(first: Labelled, second: Labelled, needed: str) -> Labelled:
    first, second = _summed(first, needed + second[1]), _summed(second, needed + first[1])
    batch = "".join(label for label in first[1] if label in second[1] and label in needed)
    depth = "".join(label for label in first[1] if label not in needed)
    rows = "".join(label for label in first[1] if label not in second[1])
    columns = "".join(label for label in second[1] if label not in first[1])
    labels = batch + rows + columns
    if not depth:
        return _arranged(first, labels) * _arranged(second, labels), labels
    a, b = _arranged(first, batch + rows + depth), _arranged(second, batch + depth + columns)
    lead, inner = len(batch), len(depth)
    # An axis that is summed over may be 1 on one side only.
    if _may_stretch(a.shape[-inner:]):
        a = expand(a, size_list(b)[lead : lead + inner])
    if _may_stretch(b.shape[lead : lead + inner]):
        b = expand(b, [*size_list(a)[-inner:], *[1] * len(columns)])
    y = matmul(merge(a, *[1] * lead, len(rows), inner), merge(b, *[1] * lead, inner, len(columns)))
    shape = [*size_list(y)[:lead], *size_list(a)[lead:-inner], *size_list(b)[lead + inner :]]
    return reshape(y, shape), labels
