"""A build's work grows in step with the node count. Calls are counted, since a clock would vary."""

import cProfile
import pstats

import pytest
from helpers import large_graphs

import ohai
from ohai.graph import Value


def calls_to_build(graph):
    with cProfile.Profile() as profile:
        ohai.Model(graph, 1)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("make", large_graphs.SHAPES)
def test_four_times_the_nodes_take_four_times_the_calls(make, monkeypatch):
    # This makes a search through a list of values count too.
    monkeypatch.setattr(Value, "__eq__", lambda a, b: a is b)
    small, large = (calls_to_build(make(count)) for count in (90, 360))
    assert large < 4.3 * small
