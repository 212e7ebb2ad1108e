"""Rules for matrix products."""

from __future__ import annotations

import math

from ohai.format import blocks
from ohai.ops.matmul import Affine, FullConnection, MatMulFusion
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.support.text import dims

PRODUCTS = (FullConnection, MatMulFusion)


@rule(MatMulFusion)
def matrix_product(site: Site) -> Faults:
    if site.rank(1) == 1 and not site.op.transpose_b:
        yield Fault(REFUSED, "its right operand is a vector; reshape it to a column")
    right, bias = site.shape(1), site.shape(2)
    if right and len(right) > 1 and bias is not None:
        columns = right[-2 if site.op.transpose_b else -1]
        if math.prod(bias) != 1 and (math.prod(bias), bias[-1]) != (columns, columns):
            yield Fault(
                WRONG, f"its bias {dims(bias)} is not one value for each of {columns} columns"
            )


@rule(*PRODUCTS)
def weights_in_blocks(site: Site) -> Faults:
    weights = site.node.inputs[1:2]
    if any(blocks.recognised(part, w) for part in site.subject.model.parts for w in weights):
        yield Fault(
            WARNING,
            "it decodes its blocks of weights in every run, which takes many times as long as the "
            "product; for a phone, quantise the float model with a block size of 0",
            was_run=False,
        )


@rule(FullConnection)
def dense_bias(site: Site) -> Faults:
    if site.op.has_bias != (site.count == 3):
        yield Fault(REFUSED, f"has_bias disagrees with its {site.count} inputs")


@rule(Affine)
def affine(site: Site) -> Faults:
    yield Fault(
        WARNING,
        "after the first run it computes one row, as if the input had slid by a frame",
        was_run=False,
    )
