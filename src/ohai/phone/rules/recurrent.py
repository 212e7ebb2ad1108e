"""Rules for recurrent layers."""

from __future__ import annotations

from ohai.ops.recurrent import GRU, LSTM
from ohai.phone import facts
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL, Release, before


@rule(GRU)
def gru(site: Site) -> Faults:
    if site.op.linear_before_reset:
        yield Fault(WRONG, "it ignores linear_before_reset", before(Release.V2_7))
    if any(site.values(position) is None for position in range(1, min(site.count, 4))):
        yield Fault(REFUSED, "its weights must be constants")


@rule(GRU, LSTM)
def partial_tiles(site: Site) -> Faults:
    r, batched = site.shape(2), site.shape(4) or site.shape(0)
    if site.count < 5 or not (r and len(r) == 3):
        return
    batch = batched[1] if batched and len(batched) == 3 else None
    is_open = site.is_late and site.values(4) is None
    if batch and facts.whole_units(site.op, r[2], batch) != r[2]:
        yield Fault(WRONG, f"on x86 it is wrong for a batch of {batch} with {r[2]} units", WHEEL)
    elif is_open and facts.whole_units(site.op, r[2], None) != r[2]:
        # A batch that is left open is often 1.
        is_likely = isinstance(site.op, LSTM) and site.subject.has_guessed_sizes
        message = f"on x86 it is wrong for some batch sizes with {r[2]} units"
        yield Fault(WRONG if is_likely else WARNING, message, WHEEL)


@rule(GRU)
def growing_batch(site: Site) -> Faults:
    """For one sample it uses its weights in place, and for several it frees them as a copy."""
    declared, built, now = site.node.inputs[0].type, site.built_shape, site.result_shape
    batches = [shape[2] for shape in (built, now) if shape and len(shape) == 4]
    passes_one = not site.is_late and 1 in batches and max(batches) > 1
    is_open = site.is_late and not (declared and declared.rank == 3 and declared.shape[1] > 0)
    if passes_one or is_open:
        severity = REFUSED if passes_one and batches[0] == 1 else WARNING
        yield Fault(severity, "it crashes when its batch grows from 1")
