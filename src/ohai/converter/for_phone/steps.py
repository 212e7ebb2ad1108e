"""The order of the steps that suit a graph to a phone."""

from __future__ import annotations

import functools

from ohai.converter.for_phone import sizes
from ohai.converter.for_phone.convolutions import suit_convolutions
from ohai.converter.for_phone.layout_labels import settle_labels
from ohai.converter.for_phone.narrow_types import carry_in_floats
from ohai.converter.for_phone.recurrent import fill_tiles
from ohai.converter.for_phone.scales import spell_out_scales
from ohai.converter.for_phone.tail_calls import make_tail_calls
from ohai.converter.for_phone.tied_tables import look_up_decoded
from ohai.converter.for_phone.transposes import shield_transposes
from ohai.converter.names import make_names_unique
from ohai.errors import Error
from ohai.graph import Graph, Operand, Shape, Value
from ohai.normalize import normalize
from ohai.phone import timing
from ohai.shapes.proof import declared_form, prove_types


def settle(model: Graph) -> None:
    """What decides when a phone learns shapes, and so which sizes are worth building in."""
    make_tail_calls(model)
    sizes.keep_sums_unfolded(model)
    late = timing.Timing(model, folds_sizes=True).late
    for part in model.parts:
        sizes.squeeze_to_scalars(part)
        spell_out_scales(part, late)
    settle_labels(model)
    for part in model.parts:
        shield_transposes(part)


def around_defects(source: Graph) -> Graph:
    """A copy that avoids the forms that kernels get wrong.

    This comes after quantisation, which would be misled by the nodes that it adds.
    """
    model = source.shallow_copy()

    @functools.cache
    def proved() -> dict[Value, Operand]:
        try:
            return prove_types(normalize(source), [value.type for value in source.inputs])
        except Error:
            return {}

    def shape_of(value: Value) -> Shape:
        """Its own type also leaves open the fixed sizes that the model could be resized in."""
        assert value.type is not None
        known = value.type if value.type.is_known else proved().get(value, value.type)
        return declared_form(known).shape

    look_up_decoded(model)
    folded = timing.Timing(model, folds_sizes=True).folded
    possibly_empty = timing.possibly_empty(model)
    for part in model.parts:
        suit_convolutions(part, shape_of)
        fill_tiles(part, shape_of)
        sizes.gather_a_spare(part, possibly_empty)
        sizes.compute_empty_tensors(part)
        carry_in_floats(part, folded)
    sizes.copy_borrowed_inputs(model)
    sizes.read_all_results(model)
    make_names_unique(model)
    return model
