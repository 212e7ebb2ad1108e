"""Checks a layout of the arena from the steps' reads and writes, sharing no code with it."""

import itertools


def check_plan(plan):
    layout = plan.layout
    offsets = dict(zip(layout.slots.tolist(), layout.offsets.tolist(), strict=True))
    sizes = dict(zip(offsets, layout.sizes.tolist(), strict=True))
    check_layout(plan.fragments, sizes, offsets, layout.arena_bytes)


def check_layout(fragments, sizes, offsets, total):
    uses = {}
    for time, fragment in enumerate(fragments):
        for slot in set(fragment.touched) & set(sizes):
            uses.setdefault(slot, []).append(time)
        for view in fragment.inputs + fragment.results:
            if view.slot in sizes and 0 not in view.shape:
                first, end = _extent(view)
                assert 0 <= first < end <= sizes[view.slot], f"{view} leaves its slot"
    for slot in uses:
        assert offsets[slot] % 64 == 0
        assert 0 <= offsets[slot] <= total - sizes[slot]
    for a, b in itertools.combinations(uses, 2):
        shared = min(offsets[s] + sizes[s] for s in (a, b)) - max(offsets[a], offsets[b])
        start, end = max(uses[a][0], uses[b][0]), min(uses[a][-1], uses[b][-1])
        if shared > 0 and start <= end:
            handed_on = {(a, b), (b, a)} & set(fragments[start].overwritable.items())
            in_place = start == end and handed_on and offsets[a] == offsets[b]
            assert in_place, f"slots {a} and {b} overlap while both are live"


def _extent(view):
    reaches = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    first = view.offset + sum(reach for reach in reaches if reach < 0)
    last = view.offset + sum(reach for reach in reaches if reach > 0)
    return first * view.dtype.itemsize, (last + 1) * view.dtype.itemsize
