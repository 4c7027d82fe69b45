"""A loaded estimator has the arguments that give its model again."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone

from kinlasso import TransferRegressor, load
from kinlasso_plugins.losses import Tweedie


def test_a_loss_that_was_given_as_an_object_keeps_its_fields(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = np.exp(X[:, 0] + X[::-1, 1])
    model = TransferRegressor("separate", family=Tweedie(1.2), params={"lambda_task": 0.05}).fit(X, y)
    model.save(tmp_path / "model.kin")
    assert_allclose(clone(load(tmp_path / "model.kin")).fit(X, y).coef_, model.coef_)
