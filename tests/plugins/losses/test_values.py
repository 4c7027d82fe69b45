"""Each loss against statsmodels or SciPy, and its derivatives against finite differences."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

from kinlasso.plugin import losses, traits
from kinlasso_plugins.losses import Cox, CoxEfron, Huber, Logistic, Multinomial, Poisson, Squared
from oracle import make_tasks

ALL = [Squared(), Logistic(), Multinomial(), Poisson(), Huber(0.5, 1.6), Cox(), CoxEfron()]


def stratum(loss, soft=False):
    data = make_tasks(traits(loss).outcome, sizes=(30,))
    if soft and loss.__class__ in (Logistic, Multinomial):
        data.y[:] = 0.7 * data.y + 0.1
    return data, np.random.default_rng(1).normal(size=data.offset.shape)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("loss", "by_row"),
    [
        (Squared(), lambda y, eta: sm.families.Gaussian().resid_dev(y, eta) ** 2 / 2),
        (Logistic(), lambda y, eta: sm.families.Binomial().resid_dev(y, special.expit(eta)) ** 2 / 2),
        (Poisson(), lambda y, eta: sm.families.Poisson().resid_dev(y, np.exp(eta)) ** 2 / 2),
        (Huber(0.5, 1.6), lambda y, eta: special.huber(0.8, y - eta)),
        (Multinomial(), lambda y, eta: special.rel_entr(y, special.softmax(eta, axis=0))),
    ],
    ids=["gaussian", "logistic", "poisson", "huber", "multinomial"],
)
def test_half_the_deviance(loss, by_row, soft):
    data, eta = stratum(loss, soft)
    assert losses(loss, data, eta).total[0] == pytest.approx((data.weight * by_row(data.y.T, eta)).sum())


def test_cox_is_breslows_likelihood_with_weights_as_repeated_rows():
    data, eta = stratum(Cox())
    data.weight[:] = counts = np.random.default_rng(0).integers(1, 4, 30)
    time, event = np.repeat(data.y, counts, axis=0).T
    model = sm.PHReg(time - time.min() + 1, np.repeat(eta.T, counts, axis=0), event, ties="breslow")
    tied = np.unique(time[event == 1], return_counts=True)[1]
    assert tied.max() > 3
    expected = -model.loglike(np.ones(1)) - (tied * np.log(tied)).sum()
    assert losses(Cox(), data, eta).total[0] == pytest.approx(expected)
    assert losses(Cox(), data, -50 * data.y[:, :1].T + 50 * (data.y[:, 1] - 1) / 2).total[0] < 1e-6


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_derivatives(loss):
    data, eta = stratum(loss, soft=True)
    here = losses(loss, data, eta)
    for index in np.ndindex(eta.shape):
        nudge = np.zeros(eta.shape)
        nudge[index] = 1e-6
        up, down = losses(loss, data, eta + nudge), losses(loss, data, eta - nudge)
        assert here.gradient[index] == pytest.approx((up.total - down.total)[0] / 2e-6, abs=1e-6)
        assert here.curvature[index] == pytest.approx((up.gradient - down.gradient)[index] / 2e-6, abs=1e-6)


@pytest.mark.parametrize("loss", [Logistic(), Multinomial(), Cox(), CoxEfron()], ids=repr)
def test_huge_predictors_do_not_overflow(loss):
    data, eta = stratum(loss)
    near, far = losses(loss, data, 1e4 * eta), losses(loss, data, 1e5 * eta)
    assert all(np.isfinite(part).all() for part in far)
    assert far.total == pytest.approx(10 * near.total, rel=1e-3)
