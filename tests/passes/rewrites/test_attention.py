import numpy as np
import pytest
from helpers.engines import ENGINES
from helpers.native_cases import Case, constant
from helpers.patterns import attention
from helpers.rewritten import kinds
from helpers.single_node import normal, table

QUERY, KEY, VALUE = (normal(2, 5, 5, seed=seed) for seed in range(3))


@pytest.mark.parametrize("filler", [None, 0.0])
@pytest.mark.parametrize("mask", [None, normal(5, 5), constant(normal(3, 1, 1, 5))])
def test_attention_becomes_one_node(mask, filler):
    g = Case()
    query, key = g("MulFusion", QUERY, 0.5), g("DivFusion", KEY, 3.0)
    assert kinds(g, attention(g, query, key, VALUE, mask, filler=filler)) == "ScaledAttention"


@table(
    "change",
    {
        "another axis": {"axis": 1},
        "another filler": {"filler": 1.0},
        "constant keys": {"key": constant(KEY)},
        "constant values": {"value": constant(VALUE)},
    },
)
def test_near_misses(change):
    g = Case()
    y = attention(g, **{"query": QUERY, "key": KEY, "value": VALUE} | change)
    assert "ScaledAttention" not in kinds(g, y)


@pytest.mark.parametrize("position", range(4))
def test_a_step_that_is_also_an_output(position):
    g = Case()
    y = attention(g, QUERY, KEY, VALUE, normal(5, 5))
    assert "ScaledAttention" not in kinds(g, y, g.graph.nodes[position].outputs[0])


def cache_update(g, past, room):
    kept = g("Where", normal(2, past, 1) > 0, normal(2, past, 20), 0.5)
    joined = g("Concat", kept, normal(2, room, 20), axis=1)
    return kept, g("ScatterNdUpdate", joined, np.int32([[0, 2], [1, -1]]), normal(2, 20))


@pytest.mark.parametrize(("past", "room"), [(4, 1), (0, 3), (5, 0)])
def test_a_cache_is_updated_in_one_pass(past, room):
    g = Case()
    _, y = cache_update(g, past, room)
    assert kinds(g, y) == "UpdateCache"
    for engine in ENGINES:
        g.check(engine, y)


def test_a_cache_that_something_else_reads_is_not():
    g = Case()
    assert "UpdateCache" not in kinds(g, *cache_update(g, 4, 1))
