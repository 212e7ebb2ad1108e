import re
import tracemalloc

import numpy as np
import pytest
from helpers.single_node import normal

import ohai
from ohai.errors import Error
from ohai.graph import Graph
from ohai.ops.lists import (
    TensorList,
    TensorListFromTensor,
    TensorListGetItem,
    TensorListReserve,
    TensorListSetItem,
    TensorListStack,
)

X = normal(3, 2)
ZEROS = np.zeros_like(X)


class Lists:
    """Builds a model of list operators around the input `x`."""

    def __init__(self):
        self.graph = Graph()
        self.x = self.graph.input("x", X.shape)

    def reserve(self, count, shape=-1):
        return self.graph.add(TensorListReserve(element_dtype=43), ints(shape), ints(count))

    def split(self):
        return self.graph.add(TensorListFromTensor(), self.x, ints(-1))

    def set(self, source, index, item=None):
        return self.graph.add(TensorListSetItem(), source, ints(index), item or self.x)

    def get(self, source, index, shape=-1):
        return self.graph.add(TensorListGetItem(), source, ints(index), ints(shape))

    def stack(self, source, count=-1, shape=-1):
        return self.graph.add(TensorListStack(num_elements=count), source, ints(shape))

    def run(self, *outputs):
        self.graph.outputs = list(outputs)
        return ohai.Model(self.graph).predict(X)


def ints(values):
    return Graph.constant(values, "int32")


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda m: m.stack(m.split(), 3), X),
        (lambda m: m.get(m.split(), 1), X[1]),
        (lambda m: m.stack(m.set(m.reserve(3), 1)), np.stack([ZEROS, X, ZEROS])),
        (lambda m: m.stack(m.set(m.set(m.reserve(0), 0), 1)), np.stack([X, X])),
        (lambda m: m.get(m.reserve(2, [3, 2]), 1), ZEROS),
        (lambda m: m.get(m.reserve(2, [-1, 2]), 1, [3, 2]), ZEROS),
        (lambda m: m.stack(m.reserve(0, [-1, 2])), np.zeros((0, 0, 2), "f")),
        (lambda m: m.stack(m.reserve(0)), np.zeros(0, "f")),
        (lambda m: m.get(m.set(m.reserve(2**31 - 1), 2**31 - 2), 2**31 - 2), X),
    ],
)
def test_list_operators(build, expected):
    lists = Lists()
    (y,) = lists.run(build(lists))
    assert (y.dtype, y.shape, y.tolist()) == (expected.dtype, expected.shape, expected.tolist())


def test_setting_an_item_leaves_the_old_list():
    lists = Lists()
    old = lists.split()
    new = lists.set(old, 0, lists.get(old, 2))
    after, before = lists.run(lists.stack(new), lists.stack(old))
    assert np.array_equal(before, X)
    assert np.array_equal(after, X[[2, 1, 2]])


def test_a_long_list_keeps_copies_and_shares_all_but_one_path():
    buffer, items = np.zeros((), np.int32), TensorList()
    for index in range(5000):
        buffer[...] = index
        items = items.with_item(index, buffer)
    assert sorted((index, int(item)) for index, item in items.items()) == [
        (index, index) for index in range(5000)
    ]
    tracemalloc.start()
    items.with_item(7, buffer)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5000 * 8 / 4  # Far less than a pointer for each item.


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: m.get(m.split(), 3), "index 3 is outside a list of 3 float32 tensors"),
        (lambda m: m.stack(m.set(m.reserve(1), 2)), "index 2 is outside a list of 1"),
        (lambda m: m.stack(m.reserve(-1)), "cannot have -1 items"),
        (lambda m: m.stack(m.split(), 2), "num_elements is 2"),
        (lambda m: m.stack(m.set(m.split(), 1)), "cannot stack [3,2] with [2]"),
        (lambda m: m.stack(m.set(m.split(), 1, ints([1, 2]))), "cannot put int32[2] in a list"),
        (lambda m: m.stack(m.reserve(2)), "the shape of its items is unknown"),
        (lambda m: m.stack(m.reserve(2**30, [100])), "OHAI_MAX_TENSOR_BYTES"),
        (lambda m: m.stack(m.x), "a tensor list is needed, not float32[3,2]"),
        (lambda m: m.get(m.split(), [0, 1]), "the index must be one integer, not int32[2]"),
    ],
)
def test_refusal(build, message):
    lists = Lists()
    with pytest.raises(Error, match=re.escape(message)):
        lists.run(build(lists))
