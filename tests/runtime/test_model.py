import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.engines import Recorder, assert_agree, poisoned
from helpers.patterns import Sketch, activation
from helpers.single_node import normal, table

import ohai
from ohai.errors import ConfigError, FileError, InputError, LimitError, ShapeError
from ohai.format.writer import write_model

TABLE, WEIGHTS = normal(10, 4), normal(4, 3)
X, IDS = normal(2, 4), np.int32([7, 1])


def network():
    g = Sketch()
    x, ids = g.graph.input("x", (-1, 4)), g.graph.input("ids", (-1,), "int32")
    y = g("MatMulFusion", g("AddFusion", x, g("Gather", TABLE, ids, 0)), WEIGHTS)
    y = activation(g, y, "RELU")
    y.name = "y"
    return g.returning(y)


def expected(x=X, ids=IDS):
    return [np.maximum((x + TABLE[ids]) @ WEIGHTS, 0)]


def identity(dtype):
    g = Sketch()
    return ohai.Model(g.returning(g.input((-1,), dtype)))


def refused(error, message):
    return pytest.raises(error, match=rf"\A[^\n]*{re.escape(message)}[^\n]*\Z")


@pytest.fixture
def model():
    model = ohai.Model(network())
    model.resize([X.shape, IDS.shape])
    return model


def test_every_kind_of_source(tmp_path):
    content, path = write_model(network()), tmp_path / "réseau 1.ms"
    path.write_bytes(content)
    for source in (content, bytearray(content), memoryview(content), path, str(path)):
        assert_agree(ohai.Model(source).predict(X, IDS), expected())
    with refused(FileError, "absent.ms"):
        ohai.Model(tmp_path / "absent.ms")


def test_arrays_go_in_order_or_by_name(model):
    assert_agree(model.predict(ids=IDS, x=X), expected())
    assert_agree(model.predict(X, ids=IDS), expected())


@table(
    ("ordered", "named", "message"),
    {
        "too few": ((X,), {}, "1 arrays were given; the model takes 'x', 'ids'"),
        "too many": ((X, IDS, X), {}, "3 arrays were given"),
        "an unknown name": ((X,), {"id": IDS}, "there is no input 'id'"),
        "one given twice": ((X,), {"x": X}, "no array was given for input 'ids'"),
        "ragged": (([[1], [1, 2]], IDS), {}, "input 'x' is not an array"),
    },
)
def test_wrong_arrays(model, ordered, named, message):
    with refused(InputError, message):
        model.predict(*ordered, **named)


@table(
    ("dtype", "given"),
    {
        "int64 ids": ("int32", np.int64([-(2**31), 2**31 - 1])),
        "a list": ("float32", [1, 2.5]),
        "bytes to floats": ("float32", np.uint8([255])),
        "bool to integers": ("uint8", [True, False]),
        "an empty list": ("int32", []),
        "strided": ("float32", normal(9)[::-2]),
        "the other byte order": ("float32", np.array([1.5, 2], ">f4")),
        "unaligned": ("float32", np.frombuffer(bytes(1) + normal(3).tobytes(), "f", offset=1)),
    },
)
def test_casts_that_lose_nothing(dtype, given):
    (result,) = identity(dtype).predict(given)
    assert result.dtype == dtype
    assert result.tolist() == list(given)


@table(
    ("dtype", "given", "message"),
    {
        "too large": ("int32", [2**31], "takes int32, which cannot hold 2147483648"),
        "negative": ("uint8", [-1], "takes uint8, which cannot hold -1"),
        "overflowing": ("float32", [1e300], "takes float32, which cannot hold 1e"),
        "fractions": ("int32", [1.5], "takes int32, not float64"),
        "numbers to bool": ("bool", [2], "takes bool, not int64"),
        "text": ("float32", ["1"], "takes float32, not"),
        "nothing": ("float32", None, "takes float32, not object"),
    },
)
def test_casts_that_would_lose_something(dtype, given, message):
    with refused(InputError, message):
        identity(dtype).predict(given)


def test_shapes_before_and_after_a_resize():
    model = ohai.Model(network())
    assert [(info.name, info.shape) for info in model.outputs] == [("y", (-1, 3))]
    model.resize({"x": np.array([5, 4])})
    assert [info.shape for info in model.inputs] == [(5, 4), (-1,)]
    model.resize({"ids": [5]})
    assert (model.outputs[0].shape, model.outputs[0].nbytes) == ((5, 3), 60)


def test_running_with_an_unknown_dimension_names_the_input():
    with refused(InputError, "input 'x' still has the shape [-1,4]; resize"):
        ohai.Model(network()).run([X, IDS])


def test_an_impossible_reshape_names_the_node():
    g = Sketch()
    graph = g.returning(g("Reshape", g.input((2, 3)), [4, 2]))
    with refused(ShapeError, "node 'Reshape-op0' (Reshape): cannot reshape [2,3] to [4,2]"):
        ohai.Model(graph)


@table(
    ("shapes", "error", "message"),
    {
        "a misfit": ([(2, 5), (2,)], ShapeError, "(AddFusion)"),
        "negative": ([(-1, 4), (2,)], InputError, "input 'x' cannot take the shape [-1,4]"),
        "fractions": ([(2.5, 4), (2,)], InputError, "is not a shape"),
        "a number": ([2, 2], InputError, "is not a shape"),
        "too few": ([(2, 4)], InputError, "1 shapes were given"),
        "an unknown name": ({"z": (1,)}, InputError, "there is no input 'z'"),
        "huge": ([(2**70, 4), (1,)], LimitError, "OHAI_MAX_TENSOR_BYTES"),
    },
)
def test_a_failed_resize_changes_nothing(model, shapes, error, message):
    before = model.inputs, model.outputs
    with refused(error, message):
        model.resize(shapes)
    assert (model.inputs, model.outputs) == before
    assert_agree(model.run([X, IDS]), expected())


def test_run_takes_only_the_current_types(model):
    with refused(InputError, "input 'ids' is int32[2], not int64[2]"):
        model.run([X, IDS.astype(np.int64)])
    with refused(InputError, "input 'x' is float32[2,4], not float32[1,4]"):
        model.run([X[:1], IDS])


def test_results_belong_to_the_caller():
    g = Sketch()
    x, stored = g.input((3,)), g.graph.constant([1, 2], "float32")
    negated = g("Neg", x)
    model, given = ohai.Model(g.returning(x, stored, negated, negated)), normal(3)
    for observer in (None, Recorder()):
        results = model.run([given], observer=observer)
        for index, wanted in enumerate([normal(3), [1, 2], -given, -given]):
            np.testing.assert_array_equal(results[index], wanted)
            results[index][...] = np.nan


@pytest.mark.parametrize("observer", [None, Recorder()])
def test_results_go_into_any_array_of_their_type(model, observer):
    x = X.copy()
    for array in (np.empty((2, 3), "f"), np.empty((3, 2), "f").T, x.ravel()[:6].reshape(2, 3)):
        assert model.run([x, IDS], [array], observer)[0] is array
        assert_agree([array], expected())


@table(
    ("outputs", "message"),
    {
        "another shape": ([np.zeros((3, 3), "f")], "output 'y' is float32[2,3], not float32[3,3]"),
        "read-only": ([np.broadcast_to(np.float32(0), (2, 3))], "is read-only"),
        "a list": ([[0.0]], "output 'y' is float32[2,3], not [0.0]"),
        "too many": ([None, None], "2 arrays were given for 1 outputs"),
        "none": ([], "0 arrays were given for 1 outputs"),
    },
)
@pytest.mark.parametrize("observer", [None, Recorder()])
def test_wrong_output_arrays(model, observer, outputs, message):
    with refused(InputError, message):
        model.run([X, IDS], outputs, observer)


def test_instances_of_one_file_share_weights_but_not_shapes():
    first, second = (ohai.Model(write_model(network())) for _ in range(2))
    assert first.graph is second.graph
    assert_agree(first.predict(X, IDS), expected())
    assert_agree(second.predict(X[:1], IDS[:1]), expected(X[:1], IDS[:1]))
    assert first.outputs[0].shape == (2, 3)
    del first
    assert_agree(second.predict(X, IDS), expected())


def test_threads_take_turns_on_one_model(model):
    def predict(rows):
        x, ids = normal(rows % 13, 4), np.arange(rows % 13) % 10
        assert_agree(model.predict(x, ids), expected(x, ids))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(predict, range(100)))


def test_models_share_a_workspace_at_any_alignment(model):
    other = ohai.Model(network())
    other.resize([(1, 4), (1,)])
    memory = poisoned("uint8", (model.workspace_size + 1,))[1:]
    for user in (model, other):
        user.set_workspace(memory)
    assert_agree(other.predict(X[:1], IDS[:1]), expected(X[:1], IDS[:1]))
    assert_agree(model.predict(X, IDS), expected())
    assert (memory != 0xFF).any()
    model.set_workspace(None)
    memory[...] = 0xFF
    assert_agree(model.predict(X, IDS), expected())
    assert (memory == 0xFF).all()


def test_a_workspace_that_is_too_small(model):
    size = model.workspace_size
    with refused(InputError, f"has {size - 1} bytes, and the model needs {size}"):
        model.set_workspace(np.empty(size - 1, np.uint8))
    model.set_workspace(poisoned("uint8", (size,)))
    x, ids = normal(900, 4), np.arange(900) % 10
    assert_agree(model.predict(x, ids), expected(x, ids))


def test_an_observer_sees_each_of_the_files_nodes(model):
    recorder = Recorder()
    assert_agree(model.run([X, IDS], observer=recorder), expected())
    assert recorder.started == recorder.finished == list(model.graph.nodes)
    product = model.graph.nodes[2].outputs[0]
    assert_agree([recorder.values[product]], [(X + TABLE[IDS]) @ WEIGHTS])


def test_an_observer_that_raises_stops_only_that_run(model):
    class Impatient(Recorder):
        def after(self, node, inputs, outputs):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.run([X, IDS], observer=Impatient())
    assert_agree(model.run([X, IDS], observer=Recorder()), expected())


def test_the_instruction_set_can_be_chosen(monkeypatch):
    monkeypatch.setenv("OHAI_ISA", " Reference ")
    model = ohai.Model(network())
    assert_agree(model.predict(X, IDS), expected())
    assert model.native_call is None
    monkeypatch.setenv("OHAI_ISA", "mmx")
    with refused(ConfigError, "OHAI_ISA is 'mmx', and this machine has"):
        ohai.Model(network())


def test_a_negative_thread_count():
    with refused(InputError, "must not be negative"):
        ohai.Model(network(), threads=-1)
