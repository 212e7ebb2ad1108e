import numpy as np
import pytest
from helpers.c_programs import CC, ROOT, WARNINGS, compile_c, run
from numpy.testing import assert_array_equal

import ohai
from ohai.cli import config
from ohai.errors import FileError, InputError, ShapeError, UnsupportedError
from ohai.format.writer import write_model
from ohai.graph import Graph
from ohai.ops.layout import Transpose
from ohai.ops.registry import CUSTOM_TYPES, Unsupported

X = np.float32([[1, 2, 3], [4, 5, 6]])

HOST = r"""
#include <ohai.h>
int main(int argc, char **argv) {
  if (argc != 3 || OHAI_RegisterKernel("Repeat", argv[1], "repeat_shape", "repeat_run")) return 1;
  OHAI_ManagerHandle manager = OHAI_ManagerCreate(1);
  OHAI_ModelId id;
  OHAI_ModelInfo info;
  if (OHAI_ManagerLoadFromFile(manager, argv[2], NULL, &id)) return 2;
  if (OHAI_ManagerDescribe(manager, id, &info)) return 3;
  *(float *)OH_AI_TensorGetMutableData(info.inputs.handle_list[0]) = 7;
  if (OHAI_ManagerRun(manager, id, info.inputs, info.outputs)) return 4;
  return ((const float *)OH_AI_TensorGetData(info.outputs.handle_list[0]))[1] == 7 ? 0 : 5;
}
"""


@pytest.fixture(autouse=True)
def forget_registrations():
    built_in = dict(CUSTOM_TYPES)
    yield
    CUSTOM_TYPES.clear()
    CUSTOM_TYPES.update(built_in)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "lib répéter.so"
    source = ROOT / "examples" / "c" / "repeat_kernel.c"
    run(*CC, *WARNINGS, *config.CFLAGS, "-shared", "-fPIC", source, "-o", path)
    return path


def file_with(custom_type, counted=False, **attr):
    """The node reads a transposed view, which is not dense."""
    graph = Graph()
    inputs = [graph.add(Transpose(), graph.input("x", X.shape), graph.constant([1, 0], "int32"))]
    inputs += [graph.input("count", (), "int32")] if counted else []
    op = Unsupported(name="Custom", fields={"type": custom_type, "attr": attr})
    graph.outputs = [graph.add(op, *inputs, name="mine")]
    return write_model(graph)


def register_offset(sign):
    @ohai.register_operator
    class Offset(ohai.CustomOperator):
        def infer(self, x):
            return x

        def reference(self, x):
            return x + sign * int(self.attr["by"])


def test_a_python_class_serves_the_models_built_after_it():
    content = file_with("Offset", by=b"10")
    with pytest.raises(UnsupportedError, match="Custom 'Offset'") as _:
        ohai.Model(content)
    register_offset(1)
    first = ohai.Model(content)
    register_offset(-1)
    assert_array_equal(ohai.Model(content).predict(X)[0], X.T - 10)
    assert_array_equal(first.predict(X)[0], X.T + 10)


def test_a_shape_rule_sees_plain_numbers_at_every_size():
    @ohai.register_operator
    class Narrow(ohai.CustomOperator):
        def infer(self, x):
            return x.with_shape((x.shape[0], {2: 1, 4: 3}.get(x.shape[1], x.shape[1])))

        def reference(self, x):
            return x[:, : {2: 1, 4: 3}.get(x.shape[1])]

    model = ohai.Model(file_with("Narrow"))
    for rows, kept in (2, 1), (5, 5), (4, 3), (7, 7), (2, 1):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        assert_array_equal(model.predict(x)[0], x.T[:, :kept])


class IsInf(ohai.CustomOperator):
    pass


class Hollow(ohai.CustomOperator):
    pass


@pytest.mark.parametrize(
    ("cls", "message"), [(IsInf, "built in"), (Hollow, "two methods"), (int, "not a subclass")]
)
def test_bad_classes_are_refused(cls, message):
    with pytest.raises(InputError, match=message):
        ohai.register_operator(cls)


def test_a_c_kernel_follows_attributes_shapes_and_data(library):
    ohai.register_kernel("Repeat", library, "repeat_shape", "repeat_run")
    model = ohai.Model(file_with("Repeat", times=b"2"))
    assert model.outputs[0].shape == (3, 4)
    for x in X, X[:1], X[:0]:
        assert_array_equal(model.predict(x)[0], x.T.repeat(2, -1))
    counted = ohai.Model(file_with("Repeat", counted=True))
    for count in 1, 5:
        assert_array_equal(counted.predict(X, count)[0], X.T.repeat(count, -1))
    with pytest.raises(ShapeError, match=r"node 'mine'.*-500: it repeats from 1 to 1000"):
        counted.predict(X, 0)


def test_a_c_program_registers_a_kernel(library, tmp_path):
    (tmp_path / "host.c").write_text(HOST)
    (tmp_path / "model.ms").write_bytes(file_with("Repeat", times=b"2"))
    run(compile_c(tmp_path / "host.c", tmp_path), library, tmp_path / "model.ms")


def test_what_cannot_be_loaded_is_named(library, tmp_path):
    with pytest.raises(FileError, match="exports no function 'missing'"):
        ohai.register_kernel("Repeat", library, "repeat_shape", "missing")
    with pytest.raises(FileError, match=r"cannot load .*none\.so"):
        ohai.register_kernel("Repeat", tmp_path / "none.so", "a", "b")
    assert "Repeat" not in CUSTOM_TYPES


def test_a_model_that_names_a_library_does_not_load_it(library, tmp_path):
    copy = tmp_path / "named.so"
    copy.write_bytes(library.read_bytes())
    with pytest.raises(UnsupportedError):
        ohai.Model(file_with(str(copy), library=bytes(copy)))
    with open("/proc/self/maps") as maps:
        assert str(copy) not in maps.read()
