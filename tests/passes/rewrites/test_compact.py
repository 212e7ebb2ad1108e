import numpy as np
from helpers.native_cases import Case
from helpers.rewritten import fused
from helpers.single_node import normal, table

from ohai.graph import Quantization, Value


def stored(dtype, size=256, axis=None):
    if dtype == "float16":
        return Value("w", data=normal(size, size, dtype=dtype))
    count = 1 if axis is None else size
    grid = Quantization(abs(normal(count)), normal(count, dtype="int32"), axis or 0)
    return Value("w", data=normal(size, size, dtype=dtype), quantization=grid)


def is_kept(w, nodes):
    return any(w in node.inputs for node in nodes)


@table(
    ("w", "transposed", "kept"),
    {
        "float16": (stored("float16"), False, True),
        "one scale": (stored("int8"), False, True),
        "a scale per column": (stored("int8", axis=1), False, True),
        "a scale per column, transposed": (stored("int8", axis=0), True, True),
        "a scale per row": (stored("int8", axis=0), False, False),
        "int16": (stored("int16"), False, False),
        "a small matrix": (stored("int8", size=16), False, False),
    },
)
def test_which_matrices_stay_compact(w, transposed, kept):
    g = Case()
    nodes = fused(g, g("MatMulFusion", normal(2, len(w.data)), w, transpose_b=transposed))
    assert len(nodes) == 1
    assert is_kept(w, nodes) == kept


@table(
    ("w", "axis", "kept"),
    {
        "float16": (stored("float16"), 0, True),
        "one scale": (stored("int8"), 0, True),
        "a scale per row": (stored("int8", axis=0), 0, True),
        "a scale per column": (stored("int8", axis=1), 0, False),
        "columns": (stored("int8"), 1, False),
    },
)
def test_which_tables_are_decoded_only_where_they_are_read(w, axis, kept):
    g = Case()
    assert is_kept(w, fused(g, g("Gather", w, np.int32([[3, -1], [100, 3]]), axis))) == kept
