"""Device memory, and runs that copy nothing."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.simulation import X, assert_computes_chain, build, chain_result

from ohai.devices.allocator import Allocator, Description
from ohai.errors import InputError


def tensor(name, *shape, dtype="float32"):
    return Description(name, np.dtype(dtype), shape)


@pytest.fixture
def copies(monkeypatch):
    """The shapes of the tensors that were copied to or from a device."""
    shapes, allocate = [], Allocator.allocate

    def recording(allocator, description):
        if description.name == "staging":
            shapes.append(description.shape)
        return allocate(allocator, description)

    monkeypatch.setattr(Allocator, "allocate", recording)
    return shapes


def test_counts_are_the_new_ones_and_unknown_addresses_are_harmless():
    allocator = Allocator()
    address = allocator.allocate(tensor("a", 3)).ctypes.data
    assert address % 64 == 0
    steps = [allocator.count, allocator.retain, *[allocator.release] * 3, allocator.retain]
    assert [step(address) for step in steps] == [1, 2, 1, 0, -1, -1]
    assert allocator.release(address + 4) == -1


def test_a_freed_buffer_serves_exactly_its_size_under_the_new_description():
    allocator = Allocator()
    first = allocator.allocate(tensor("first", 2, 3))
    first[...] = 7
    address = first.ctypes.data
    allocator.release(address)
    assert allocator.allocate(tensor("smaller", 5)).ctypes.data != address
    second = allocator.allocate(tensor("second", 24, dtype="uint8"))
    assert (second.ctypes.data, second.tolist()) == (address, [0] * 24)
    assert allocator.describe(address) == tensor("second", 24, dtype="uint8")


def test_empty_buffers_have_addresses_of_their_own():
    allocator = Allocator()
    addresses = {allocator.allocate(tensor("empty", 0, 3)).ctypes.data for _ in range(3)}
    assert [allocator.release(address) for address in addresses] == [0, 0, 0]


def test_destroying_a_model_empties_the_free_list_and_spares_held_buffers(simulate):
    allocator = simulate().allocator
    model = build()
    held = allocator.allocate(model.outputs[0])
    model.run([X], [held])
    assert allocator.free_bytes > 0
    gc.disable()
    try:
        watcher = weakref.ref(model)
        del model
        assert (watcher(), allocator.free_bytes) == (None, 0)
    finally:
        gc.enable()
    np.testing.assert_allclose(held, chain_result(X), rtol=1e-4)
    assert allocator.release(held.ctypes.data) == 0


def test_tensors_next_to_the_device_have_its_allocator(simulate):
    device = simulate(except_operators="Softmax")
    model = build()
    assert (model.input_allocators, model.output_allocators) == ([device.allocator], [None])
    assert simulate().allocator is device.allocator
    assert simulate(name="other").allocator is not device.allocator


@pytest.mark.parametrize("left_to_the_cpu", ["", "Abs"])
def test_a_zero_copy_run_copies_no_boundary_tensor(simulate, copies, left_to_the_cpu):
    device = simulate(except_operators=left_to_the_cpu)
    model = build()
    x, y = (device.allocator.allocate(info) for info in (*model.inputs, *model.outputs))
    x[...] = X
    model.run([x], [y])
    assert copies == []
    assert device.addresses[-1] == y.ctypes.data
    assert left_to_the_cpu or device.addresses[0] == x.ctypes.data
    np.testing.assert_allclose(y, chain_result(X), rtol=1e-4)


def test_other_memory_is_copied_in_and_out(simulate, copies):
    foreign = simulate(name="other").allocator.allocate(tensor("x", 2, 4))
    foreign[...] = X
    simulate()
    assert_computes_chain(build(), foreign)
    assert copies == [(2, 4), (2, 3)]


def test_a_callers_workspace_serves_while_it_is_large_enough(simulate):
    simulate(except_operators="Abs", features="dynamic_shapes")
    model, large = build(), np.tile(X, (100, 1))
    assert_computes_chain(model, large)
    model.resize([X.shape])
    workspace = np.zeros(model.workspace_size, np.uint8)
    model.set_workspace(workspace)
    for x, is_used in (X, True), (large, False), (X, False):  # Its owner may have freed it.
        workspace[...] = 0
        assert_computes_chain(model, x)
        assert workspace.any() == is_used


def test_eight_threads_build_run_and_destroy(simulate):
    allocator = simulate(except_operators="Abs").allocator

    def work(number):
        for turn in range(10):
            model = build()
            x = allocator.allocate(model.inputs[0])
            x[...] = expected = X * (number + turn / 10)
            (y,) = model.run([x])
            del model
            np.testing.assert_array_equal(x, expected)
            np.testing.assert_allclose(y, chain_result(expected), rtol=1e-3, atol=1e-6)
            assert allocator.release(x.ctypes.data) == 0

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("shape", [(-1, 4), (-1, 64), (-1, -1)])
def test_a_tensor_of_unknown_size_is_refused(shape):
    with pytest.raises(InputError, match=r"'x' still has the shape \[-1,"):
        Allocator().allocate(tensor("x", *shape))


def test_no_memory_for_a_copy_is_not_the_fault_of_the_device(simulate, monkeypatch):
    simulate()
    model = build()
    assert_computes_chain(model)

    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Allocator, "allocate", fail)
        model.predict(X)
    assert_computes_chain(model)
