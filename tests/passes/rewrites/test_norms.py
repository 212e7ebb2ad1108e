import pytest
from helpers.native_cases import Case, Placed, constant
from helpers.patterns import layer_norm, rms_norm
from helpers.rewritten import kinds
from helpers.single_node import normal, table

X, GAMMA, BETA = normal(2, 6, 6), constant(normal(6)), constant(normal(1, 6))


@pytest.mark.parametrize("axis", [-1, 2])
def test_layer_norm_with_its_parameters(axis):
    g = Case()
    y = g("MulFusion", GAMMA, layer_norm(g, g.place(X), axis, axis))
    assert kinds(g, g("AddFusion", y, BETA)) == "RowNorm"


def test_rms_norm_with_its_parameters():
    g = Case()
    y = g("MulFusion", rms_norm(g, g.place(X)), GAMMA)
    assert kinds(g, g("AddFusion", y, BETA)) == "RowNorm"


@table(
    "pattern",
    {
        "a mean across rows": lambda g, x: layer_norm(g, x, centre_axis=1),
        "a variance across rows": lambda g, x: layer_norm(g, x, axis=1),
    },
)
def test_near_misses_of_layer_norm(pattern):
    g = Case()
    assert "SubFusion" in kinds(g, pattern(g, g.place(X)))


@pytest.mark.parametrize("change", [{"axis": 0}, {"power": 4.0}])
def test_near_misses_of_rms_norm(change):
    g = Case()
    assert "RowNorm" not in kinds(g, rms_norm(g, g.place(X), **change))


@table(
    "gamma",
    {
        "by rows": constant(normal(6, 1)),
        "one value": constant(normal(1)),
        "more axes": constant(normal(1, 1, 1, 6)),
        "a variable": Placed(normal(6), "variable"),
    },
)
def test_a_factor_that_is_no_gamma(gamma):
    g = Case()
    assert kinds(g, g("MulFusion", layer_norm(g, g.place(X)), gamma)) == "RowNorm MulFusion"


def test_a_norm_that_is_also_an_output_keeps_its_value():
    g = Case()
    y = layer_norm(g, g.place(X))
    assert kinds(g, g("MulFusion", y, GAMMA), y) == "RowNorm MulFusion"


@pytest.mark.parametrize(("axis", "left"), [(-1, "RowNorm"), (1, "LayerNormFusion MulFusion")])
def test_a_files_own_norm_takes_gamma_if_it_works_by_rows(axis, left):
    g = Case()
    y = g("LayerNormFusion", X, begin_norm_axis=axis, begin_params_axis=axis)
    assert kinds(g, g("MulFusion", y, GAMMA)) == left
