import numpy as np
import pytest
from helpers.single_node import check, check_refused, normal, run, run_all

from ohai.errors import BadAttribute
from ohai.ops.dropout import Dropout, DropoutGrad, TrainingDropout

X, KEY = normal(100, 100), normal(2)


def test_it_does_nothing_outside_training():
    check(Dropout(keep_prob=0.1), [X], [X, np.ones_like(X)])


@pytest.mark.parametrize("keep_prob", [0.25, 1.0])
def test_training_keeps_a_share_and_the_gradient_follows_its_mask(keep_prob):
    y, mask = run_all(TrainingDropout(keep_prob=keep_prob), X, KEY, outputs=2)
    assert set(np.unique(mask)) <= {0, 1}
    assert mask.mean() == pytest.approx(keep_prob, abs=0.04)  # Nine standard deviations.
    np.testing.assert_allclose(y, X * mask / keep_prob, 1e-6)
    # For a given mask it is linear and diagonal, so it is its own adjoint.
    np.testing.assert_allclose(run(DropoutGrad(keep_prob=keep_prob), X, mask), y, 1e-6)


def test_keeping_nothing_gives_zeros():
    check(TrainingDropout(keep_prob=0.0), [X, KEY], np.zeros_like(X))


def test_a_probability_above_one_is_refused():
    check_refused(Dropout(keep_prob=1.5), [X], BadAttribute, "between 0 and 1, not 1.5")
