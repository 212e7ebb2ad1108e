import numpy as np
import pytest
from helpers.engines import assert_agree, reference, run
from helpers.native_cases import LAYOUTS, Case, Placed, check
from helpers.single_node import normal

from ohai.errors import RunError

SCATTERS = ["ScatterNdUpdate", "TensorScatterAdd", "TensorScatterMax"]


def indices_into(shape, count, dtype="int32"):
    return np.random.default_rng(count).integers(0, shape, (count, len(shape))).astype(dtype)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
def test_gather(engine, dtype, index_type):
    indices = np.array([[0, 4, -1, -5], [2, 2, -3, 1]] * 90, index_type)
    for layout in LAYOUTS:
        case = Case()
        x = case.place(Placed(normal(5, 5, 5, dtype=dtype), layout))
        choices = [Placed(indices, layout), 3, [-1]]
        case.check(engine, *(case("Gather", x, i, axis) for i in choices for axis in range(3)))


@pytest.mark.parametrize("kind", SCATTERS)
@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_repeated_indices_apply_in_order(engine, kind, index_type):
    for shape, depth, count in [
        ((1,), 1, 5),
        ((50,), 1, 70_000),
        ((7, 9), 1, 9000),
        ((300, 33), 1, 2000),
        ((4, 5, 8), 2, 100),
        ((4, 5, 6), 3, 500),
    ]:
        indices, updates = (
            indices_into(shape[:depth], count, index_type),
            normal(count, *shape[depth:]),
        )
        check(engine, kind, normal(*shape), indices, updates, tolerance=0, wide=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scatter_of_views(engine, layout):
    indices = Placed(indices_into((4, 4), 9), layout)
    x, updates = (Placed(normal(*shape), layout) for shape in ((4, 4, 5), (9, 5)))
    check(engine, "TensorScatterAdd", x, indices, updates)
    check(engine, "ScatterNd", indices, Placed(normal(9, dtype="int32"), layout), [4, 4])


def test_a_number_beats_nan_in_a_maximum(engine):
    x, updates = np.float32([np.nan, 1, np.nan, -np.inf]), np.float32([2, np.nan, np.nan, np.inf])
    for row in ((), (9,)):
        wide_x, wide_updates = (np.multiply.outer(a, np.ones(row, "f")) for a in (x, updates))
        check(engine, "TensorScatterMax", wide_x, np.int32([[0], [1], [2], [3]]), wide_updates)


@pytest.mark.parametrize("kind", SCATTERS)
@pytest.mark.parametrize("bad", [300, -301, 2**31 - 1, -(2**31), 2**32, -(2**63)])
def test_a_bad_index_is_named_and_the_next_run_is_sound(engine, kind, bad):
    case, indices = Case(), indices_into((300,), 4000, "int32" if abs(bad) <= 2**31 else "int64")
    graph = case.returning(case(kind, case("Abs", normal(300, 32)), indices, normal(4000, 32)))
    executor = engine.executor(graph)
    indices[-1] = bad
    with pytest.raises(RunError, match=f"^node .*{bad}"):
        run(executor, [case.arrays[0], indices, case.arrays[2]])
    assert not executor.python_nodes
    assert_agree(run(executor, case.arrays), reference(graph, case.arrays))


def test_negative_indices_count_back_except_in_a_maximum(engine):
    inputs = normal(4, 3), np.int32([[-1], [-4]]), normal(2, 3)
    check(engine, "TensorScatterAdd", *inputs)
    with pytest.raises(RunError, match=r"-[14]"):
        check(engine, "TensorScatterMax", *inputs)


@pytest.mark.parametrize("kind", SCATTERS)
def test_many_single_values_with_an_unusual_index_among_them(engine, kind):
    x, indices, updates = normal(300), indices_into((300,), 500), normal(500)
    check(engine, kind, x, indices, updates)
    indices[201] = -7
    if kind != "TensorScatterMax":  # Its indices do not count from the end.
        check(engine, kind, x, indices, updates)
    indices[201] = 300
    with pytest.raises(RunError, match=r"^node .*300"):
        check(engine, kind, x, indices, updates)


def test_reversed_sequences(engine):
    x = normal(5, 5, 3)
    for axis, layout in enumerate(["dense", "permuted"]):
        lengths = np.array([0, 5, 1, 2, 4], ["int32", "int64"][axis])
        check(
            engine, "ReverseSequence", Placed(x, layout), lengths, seq_dim=axis, batch_dim=1 - axis
        )
    for bad in (-1, 6):
        with pytest.raises(RunError, match=f"length {bad} does not fit"):
            check(engine, "ReverseSequence", x, np.int32([0, 1, 2, 3, bad]), batch_dim=1)


@pytest.mark.parametrize(("dtype", "index_type"), [("float32", "int32"), ("int64", "int64")])
def test_elements_and_slices(engine, dtype, index_type):
    for layout in LAYOUTS:
        case = Case()
        x = case.place(Placed(normal(4, 6, 5, dtype=dtype), layout))
        indices = case.place(Placed(normal(3, 4, 4, dtype=index_type) % 8 - 4, layout))
        updates = case.place(Placed(normal(3, 4, 4, dtype=dtype), layout))
        results = [case("GatherD", x, [axis], indices) for axis in (0, 1, -1)]
        results += [case("ScatterElements", x, indices, updates, axis=axis) for axis in (0, 1, -1)]
        for depth in (1, 2, 3):
            rows = case.place(Placed(indices_into((4, 6, 5)[:depth], 700, index_type) - 2, layout))
            found = case("GatherNd", x, rows)
            results += [found, case("ScatterNdUpdate", case("Neg", x), rows, found)]
        case.check(engine, *results, tolerance=0, wide=False)


def test_a_scatter_of_nothing(engine):
    nothing = np.zeros((0, 2), "int32")
    check(engine, "ScatterNdUpdate", normal(3, 4), nothing, normal(0))
    check(engine, "ScatterNd", nothing, normal(0), [3, 4])
    check(engine, "ScatterElements", normal(3, 4), nothing, normal(0, 2))


@pytest.mark.parametrize("bad", [30, -31, 2**31 - 1, -(2**31), 2**32, -(2**63)])
def test_a_gather_names_a_bad_index(engine, bad):
    x, indices = normal(30, 2), indices_into((30,), 9000, "int32" if abs(bad) <= 2**31 else "int64")
    indices[-7] = bad
    forms = {
        "Gather": (indices, 0),
        "GatherD": ([0], indices),
        "GatherNd": (indices,),
        "ScatterElements": (indices, normal(9000, 1)),
    }
    for kind, others in forms.items():
        with pytest.raises(RunError, match=rf"^node .*\({kind}\): index {bad} is outside"):
            check(engine, kind, x, *others)
