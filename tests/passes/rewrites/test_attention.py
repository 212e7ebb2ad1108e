import pytest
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
