"""Lowers one node to a fragment of a plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering import lower
from ohai.cpu.planning.tables import Table
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.code import Code
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import Node


class Fragment(NamedTuple):
    """Native steps, and then the node's reference if it `runs_in_python`."""

    node: Node
    code: Code
    inputs: tuple[View, ...]
    results: tuple[View, ...]
    runs_in_python: bool
    touched: tuple[int, ...]  # Every slot that is read or written.
    sizes: Mapping[int, int]
    tables: Mapping[int, Table]
    overwritable: Mapping[int, int]  # An output's slot, and the slot whose memory it may take.
    scratch_bytes: int


def make_fragment(new_builder: Callable[[], FragmentBuilder], native: bool) -> Fragment:
    builder = new_builder()
    if all(0 in result.shape for result in builder.types) and not builder.node.has_effects:
        return _fragment(builder, builder.inputs, False)
    if native:
        try:
            with np.errstate(all="ignore"):  # Rules compute tables, from any attributes.
                lower(builder)
        except NotNative:
            builder = new_builder()
        else:
            return _fragment(builder, builder.inputs, False)
    inputs = tuple(view if 0 in view.shape else builder.dense(view) for view in builder.inputs)
    builder.steer(lib.STEP_PAUSE)
    return _fragment(builder, inputs, True)


def make_copy(builder: FragmentBuilder) -> Fragment:
    """Brings a result that lies elsewhere to its home."""
    copy(builder, builder.output(), builder.inputs[0])
    return _fragment(builder, builder.inputs, False)


def _fragment(builder: FragmentBuilder, inputs: tuple[View, ...], runs_in_python: bool) -> Fragment:
    results = tuple(view or builder.output(index) for index, view in enumerate(builder.results))
    touched = builder.slots
    if runs_in_python or touched:  # The inputs also stay to explain a kernel's failure.
        touched.update(view.slot for view in inputs + results)
    overwritable = {
        result.slot: over.slot
        for result in results
        if (over := builder.overwritable.get(result.slot))
        and over._replace(slot=result.slot).is_same(result)
        and all(view.is_same(over) for view in inputs if view.slot == over.slot)
    }
    return Fragment(
        builder.node,
        builder.code,
        inputs,
        results,
        runs_in_python,
        tuple(sorted(touched)),
        builder.sizes,
        builder.tables,
        overwritable,
        builder.scratch_bytes,
    )
