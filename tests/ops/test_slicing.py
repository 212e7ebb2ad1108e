import numpy as np
import pytest
from helpers.single_node import (
    check,
    check_refused,
    ints,
    normal,
    onnx_result,
    table,
)

from ohai.errors import BadAttribute, ShapeError
from ohai.ops.slicing import (
    Crop,
    ReverseV2,
    SliceFusion,
    Split,
    SplitWithOverlap,
    StridedSlice,
    Unstack,
)

X = normal(4, 5, 6)


@pytest.mark.parametrize("seed", range(30))
def test_slice_matches_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    axes = (rng.permutation(3)[:2] - rng.choice([0, 3])).tolist()
    steps = rng.choice([-3, -1, 1, 2, 9], 2).tolist()
    bounds = [sorted(rng.integers(-8, 9, 2).tolist(), reverse=step < 0) for step in steps]
    inputs = X, *map(list, zip(*bounds, strict=True)), axes, steps
    check(StridedSlice(), inputs, onnx_result("Slice", *inputs))


def as_strided_slice(index):
    """The node and the parameters that TensorFlow makes of a Python index."""
    masks = dict.fromkeys(StridedSlice.attribute_names, 0)
    rows = []
    for position, item in enumerate(index):
        if isinstance(item, slice):
            masks["begin_mask"] |= (item.start is None) << position
            masks["end_mask"] |= (item.stop is None) << position
            rows.append((item.start or 0, item.stop or 0, item.step or 1))
        elif isinstance(item, int):
            masks["shrink_axis_mask"] |= 1 << position
            rows.append((item, item + 1, 1))
        else:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << position
            rows.append((0, 0, 1))
    return StridedSlice(**masks), [list(column) for column in zip(*rows, strict=True)]


INDEXES = [
    np.s_[1:3, ::2, -4:],
    np.s_[::-1, 3::-2],
    np.s_[-1, :, 2],
    np.s_[1, 2, 3],
    np.s_[..., 1],
    np.s_[1, ..., 2:4, 0],
    np.s_[None, 1:, None, ..., None],
    np.s_[3:1, -99:99],
]


@pytest.mark.parametrize("index", INDEXES, ids=str)
def test_masks_mean_what_python_does(index):
    op, parameters = as_strided_slice(index)
    check(op, [X, *parameters], np.asarray(X[index]))


OVERLAP = SplitWithOverlap(
    split_dim=1, number_split=2, ratio=(1, 1), extend_top=(0, 2), extend_bottom=(1, 0)
)
KNOWN = {
    "default axes and steps": (StridedSlice(), [X, [1, 2], [2**31 - 1, -1], [], []], X[1:, 2:-1]),
    "backwards to the start": (StridedSlice(), [X, [-1], [-(2**31)], [2], [-1]], X[..., ::-1]),
    "a huge step": (StridedSlice(), [X, [1], [4], [0], [2**31 - 1]], X[1:2]),
    "slice": (SliceFusion(), [X, [1, 0, 2], [2, -1, 3]], X[1:3, :, 2:5]),
    "slice by axes": (SliceFusion(axes=(2, 0)), [X, [4, 1], [-1, 0]], X[1:1, :, 4:]),
    "crop": (Crop(axis=1, offsets=(1, 2)), [X, normal(4, 2, 3)], X[:, 1:3, 2:5]),
    "crop by one offset": (Crop(axis=1, offsets=(2,)), [X, normal(4, 2, 3)], X[:, 2:4, 2:5]),
    "reverse": (ReverseV2(axis=(0, -1)), [X], X[::-1, :, ::-1]),
    "reverse nothing": (ReverseV2(axis=(0,)), [ints([])], ints([])),
    "split evenly": (Split(output_num=2, axis=-1), [X], [X[..., :3], X[..., 3:]]),
    "split unevenly": (Split(axis=1), [X], [X[:, :2], X[:, 2:4], X[:, 4:]]),
    "split with a rest": (Split(size_splits=(-1, 0, 1)), [X], [X[:3], X[:0], X[3:]]),
    "split by input": (Split(size_splits=(2, 2)), [X, [1, 3]], [X[:1], X[1:]]),
    "overlap": (OVERLAP, [X], [X[:, :4], X[:, 1:]]),
    "unstack": (Unstack(axis=-2), [X], [X[:, row] for row in range(5)]),
    "unstack to scalars": (Unstack(), [ints([7, 8])], [ints(7), ints(8)]),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "past the end": (
        SliceFusion(),
        [X, [3], [2]],
        ShapeError,
        "cannot take 2 from index 3 on axis 0 of [4,5,6]",
    ),
    "unequal lists": (SliceFusion(), [X, [0, 0], [1]], ShapeError, "begin [0,0], size [1]"),
    "no step": (StridedSlice(), [X, [0], [1], [0]], ShapeError, "step must not be 0"),
    "too many axes": (
        StridedSlice(),
        [X, [0] * 4, [1] * 4],
        ShapeError,
        "cannot slice 4 axes of [4,5,6]",
    ),
    "index out of range": (
        StridedSlice(shrink_axis_mask=1),
        [X, [4], [5]],
        ShapeError,
        "from index 4",
    ),
    "two ellipses": (
        StridedSlice(ellipsis_mask=3),
        [X, [0, 0], [0, 0]],
        BadAttribute,
        "more than one",
    ),
    "crop to larger": (Crop(), [X, normal(4, 5, 7)], ShapeError, "cannot take 7"),
    "crop to another rank": (Crop(), [X, normal(4)], ShapeError, "cannot crop [4,5,6] to [4]"),
    "sizes do not add up": (Split(size_splits=(3,)), [X], ShapeError, "length of 4 into [3]"),
    "countless pieces": (Split(output_num=2**40), [X], ShapeError, "pieces and has 1 outputs"),
    "too few outputs": (Unstack(), [X], ShapeError, "4 pieces and has 1 outputs"),
    "no ratio": (
        OVERLAP.replace(ratio=(0,), extend_top=(0,), extend_bottom=(0,)),
        [X],
        BadAttribute,
        "ratio [0]",
    ),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
