import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso.plugin import (
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso_plugins.losses import Logistic, Poisson
from kinlasso_plugins.losses.elementary import exponentials, logarithms

rng = np.random.default_rng(0)
POSITIVE = np.r_[np.geomspace(1e-300, 1e300, 2001), rng.uniform(0.3, 3, 2000), np.nan]
ANY = np.r_[POSITIVE, -POSITIVE, np.linspace(-750, 712, 3001), 0, np.inf, -np.inf]


@pytest.mark.parametrize(
    ("function", "shift", "oracle", "x"),
    [
        (exponentials, 0.0, np.exp, ANY),
        (exponentials, 1.0, np.expm1, ANY),
        (logarithms, 0.0, np.log, POSITIVE),
        (logarithms, 1.0, np.log1p, np.r_[POSITIVE, 0]),
    ],
)
def test_it_is_as_precise_as_numpy(function, shift, oracle, x):
    function(found := x.copy(), shift)
    with np.errstate(over="ignore"):
        assert_allclose(found, oracle(x), rtol=1e-15, atol=1e-322)


@pytest.mark.parametrize(
    ("loss", "values"), [(Logistic(), [0, 1]), (Logistic(), [0, 0.3, 1]), (Poisson(), [0, 1, 7])]
)
def test_a_stratum_is_the_sum_of_its_rows(loss, values):
    y, eta, weight = rng.choice(values, 50).astype(float), rng.normal(0, 4, 50), rng.uniform(1, 3, 50)
    first, second = np.array([derivatives(loss, *row) for row in zip(y, eta, strict=True)]).T
    stratum_derivatives(loss, y[:, None], eta[None], weight, *(found := np.empty((2, 1, 50))))
    assert_allclose(found[:, 0], weight * [first, second], rtol=1e-13)
    by_row = [loss_value(loss, *row) for row in zip(y, eta, strict=True)]
    assert_allclose(stratum_value(loss, y[:, None], eta[None], weight), weight @ by_row, rtol=1e-13)
    by_row = [loss_conjugate(loss, *row) for row in zip(y, first / 2, strict=True)]
    assert_allclose(
        stratum_conjugate(loss, y[:, None], weight * first[None] / 2, weight), weight @ by_row, rtol=1e-12
    )
