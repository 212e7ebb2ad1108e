import re

import numpy as np
import pytest
from helpers.layers import assert_close, run_layer
from helpers.single_node import normal, table

from ohai.errors import Error
from ohai.ops.attributes import ActivationType
from ohai.ops.matmul import Affine, FullConnection, MatMulFusion, Splice

PRODUCTS = {
    "plain": ({}, (3, 5), (5, 4), "mk,kn->mn"),
    "a transposed": ({"transpose_a": True}, (2, 5, 3), (5, 4), "bkm,kn->bmn"),
    "b transposed": ({"transpose_b": True}, (2, 3, 5), (2, 4, 5), "bmk,bnk->bmn"),
    "both broadcast": ({}, (2, 1, 3, 5), (6, 5, 4), "...mk,...kn->...mn"),
    "only b batched": ({}, (3, 5), (2, 5, 4), "mk,bkn->bmn"),
    "vector b": ({}, (2, 3, 5), (5,), "bmk,k->bm"),
    "no rows": ({}, (2, 0, 5), (5, 4), "bmk,kn->bmn"),
    "no depth": ({}, (3, 0), (0, 4), "mk,kn->mn"),
    "no columns": ({}, (2, 3, 5), (2, 5, 0), "bmk,bkn->bmn"),
}


@pytest.mark.parametrize("fed", [1, 2])
@table(("attributes", "a_shape", "b_shape", "formula"), PRODUCTS)
def test_product(attributes, a_shape, b_shape, formula, fed):
    a, b = normal(*a_shape), normal(*b_shape, seed=1)
    assert_close(run_layer(MatMulFusion(**attributes), a, b, fed=fed), np.einsum(formula, a, b))


def test_vector_a_keeps_its_row():
    assert run_layer(MatMulFusion(), np.int32([1, 2]), np.int32([[3], [4]])).tolist() == [[11]]


@pytest.mark.parametrize("shape", [(4,), (1, 4), (), (1,), (4, 1), (4, 4)])
def test_bias_broadcasts_before_the_activation(shape):
    a, b, bias = normal(4, 5), normal(5, 4), normal(*shape)
    y = run_layer(MatMulFusion(activation_type=ActivationType.RELU), a, b, bias)
    assert_close(y, (a @ b + bias).clip(0))


@pytest.mark.parametrize(
    ("attributes", "x_shape", "y_shape"),
    [
        ({}, (2, 3, 4), (4, 5)),
        ({}, (0, 6), (0, 5)),
        ({"use_axis": True, "axis": 2}, (2, 4, 3, 2), (2, 4, 5)),
        ({"use_axis": True, "axis": -1}, (2, 1, 6), (2, 1, 5)),
    ],
)
def test_full_connection(attributes, x_shape, y_shape):
    x, w, bias = normal(*x_shape), normal(5, 6), normal(5)
    y = run_layer(FullConnection(has_bias=True, **attributes), x, w, bias)
    assert_close(y, (np.einsum("mk,nk->mn", x.reshape(-1, 6), w) + bias).reshape(y_shape))


def test_splice():
    op = Splice(context=(-1, 1), forward_indexes=(0, 2, 1, 3), output_dim=4)
    y = run_layer(op, np.arange(8, dtype="f").reshape(1, 4, 2))
    assert y.tolist() == [[[0, 1, 4, 5], [2, 3, 6, 7]]]


def test_affine():
    x, w, bias = normal(1, 6, 2), normal(3, 6), normal(3)
    op = Affine(
        context=(-2, 0, 1), output_dim=6, transpose_b=True, activation_type=ActivationType.TANH
    )
    rows = [np.tanh(w @ x[0, [t - 2, t, t + 1]].ravel() + bias) for t in (2, 3, 4)]
    assert_close(run_layer(op, x, w, bias), [rows])


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (MatMulFusion(), [(1, 512), (256, 10)], "cannot multiply [1,512] by [256,10]"),
        (MatMulFusion(transpose_b=True), [(1, 2), (2, 3)], "by [2,3] transposed"),
        (MatMulFusion(), [(2, 1, 2), (3, 2, 2)], "cannot multiply [2,1,2] by [3,2,2]"),
        (MatMulFusion(), [(), (1, 1)], "cannot multiply [] by [1,1]"),
        (MatMulFusion(), [(1, 2), (2, 3), (2,)], "the bias [2] does not fit the result [1,3]"),
        (MatMulFusion(), [(1, 2), (2, 3), (2, 1, 3)], "the bias [2,1,3] does not fit"),
        (FullConnection(), [(2, 5), (3, 4)], "cannot cut [2,5] into rows for the weights [3,4]"),
        (FullConnection(use_axis=True, axis=1), [(2, 8), (3, 4)], "cannot cut [2,8]"),
        (FullConnection(), [(2, 4), (3, 4), (4,)], "the bias must hold 3 values"),
        (Splice(context=(0,), forward_indexes=(0, 2), output_dim=3), [(1, 2, 3)], "name 2 frames"),
        (Splice(context=(0, 1), output_dim=5), [(1, 2, 3)], "output_dim 5 is not the width"),
        (Affine(context=(-4, 4), output_dim=6), [(1, 2, 3), (6, 1)], "too few frames"),
    ],
)
def test_refusal(op, shapes, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, *(normal(*shape) for shape in shapes))
