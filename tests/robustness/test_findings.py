"""Faults that fuzzing has found, each as the smallest model that shows it."""

import pytest
from helpers import ms_wire as wire

import ohai
from ohai.errors import ModelError


def test_a_tensor_list_without_bytes_is_no_constant():
    tensors = [wire.tensor("x"), wire.tensor("list", (0,), wire.LIST), wire.tensor("y")]
    with pytest.raises(ModelError, match="needs tensor 'list', which has no data"):
        ohai.Model(wire.model(tensors, [wire.node("add", wire.ADD, [0, 1], [2])], [0], [2]))
