import numpy as np
import pytest

from kinlasso.plugin import Path, linear_predictors
from oracle import make_tasks


@pytest.mark.parametrize("steps", [2, 1000], ids=["by a loop", "by BLAS"])
@pytest.mark.parametrize("used", [0, 1, 99])
@pytest.mark.parametrize("models", [1, 2])
def test_linear_predictors_are_the_products_of_each_row(steps, used, models):
    data, rng, tasks = make_tasks("classes", sizes=(20, 0, 30)), np.random.default_rng(0), np.array([0, 2])
    coef = rng.normal(size=(steps, models, data.n_outputs, data.n_features))
    coef *= rng.permutation(data.n_features) < used
    intercept = rng.normal(size=(steps, 2, data.n_outputs))
    expected = np.tile(data.offset, (steps, 1, 1))
    for m, task in enumerate(tasks):
        for i in np.flatnonzero(data.task == task):
            expected[:, :, i] += coef[:, m % models] @ data.X[data.rows[i]] + intercept[:, m]
    found = linear_predictors(data, Path(coef, intercept, np.zeros(steps)), tasks)
    np.testing.assert_allclose(found, expected, atol=1e-12)
