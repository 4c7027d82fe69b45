from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from kinlasso.plugin import best_intercepts, declare, lambda_max, losses, prox, traits
from kinlasso_plugins.losses import Cox, Huber, Logistic, Multinomial, Poisson, Squared
from kinlasso_plugins.penalties import L1, MCP, ElasticNet, Group, MultiTask
from oracle import Reference, make_problem, make_tasks

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize("loss", [Squared(), Logistic(), Multinomial(), Poisson(), Huber(0.01)], ids=repr)
def test_the_best_intercepts_leave_no_slope(loss, spread):
    data = make_tasks(traits(loss).outcome, sizes=(20, 0, 1, 30))
    eta = spread * np.random.default_rng(0).normal(size=data.offset.shape) + 100
    intercept = best_intercepts(loss, data, eta)
    gradient = losses(loss, data, eta + data.offset + intercept[data.task].T).gradient
    assert not intercept[1].any()
    np.testing.assert_allclose([data.sum_by_task(output) for output in gradient], 0, atol=1e-8)


@pytest.mark.parametrize(
    ("loss", "penalty", "changes"),
    [
        (Squared(), L1(), ("weights", "centre", "pull")),
        (Squared(), L1(), ("forced", "nonnegative")),
        (Squared(), ElasticNet(0.3), ("no intercept",)),
        (Squared(), Group(), ("nonnegative",)),
        (Squared(), MultiTask(), ("weights",)),
        (Logistic(), Group(), ("shared", "forced")),
        (Multinomial(), L1(), ("shared",)),
        (Cox(), L1(), ("shared", "forced")),
    ],
    ids=str,
)
def test_coefficients_leave_the_centre_at_lambda_max(loss, penalty, changes):
    problem = make_problem(make_tasks(traits(loss).outcome), loss, penalty, *changes)
    top = lambda_max(problem)[0]

    def moved(lam):
        return abs(Reference(problem, lam).coef - problem.centre)[0][:, problem.weights[0] > 0].max()

    assert moved(1.01 * top) < 1e-6 < 1e-4 < moved(0.99 * top)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_forced_features_may_have_any_units(as_sparse, scale):
    data = make_tasks(sizes=[9] * 12, as_sparse=as_sparse)
    rescaled = replace(
        data, X=data.X @ np.diag([scale, 1, 1, 1, 1, 1]), y=scale * data.y, offset=scale * data.offset
    )
    tops = [lambda_max(make_problem(tasks, Squared(), L1(), "forced")) for tasks in (data, rescaled)]
    np.testing.assert_allclose(tops[1], scale * tops[0], rtol=1e-5)


@declare(separable=True)
class ProxOnly(NamedTuple):
    pass


@prox.register(ProxOnly)
def _prox(penalty, x, step, lam):
    return prox(MCP(1.5), x, step, 3 * lam)


def test_without_a_dual_norm_or_without_a_threshold():
    data = make_tasks()
    lasso, bisected, ridge = (
        lambda_max(make_problem(data, Squared(), p)) for p in (L1(), ProxOnly(), ElasticNet(0.0))
    )
    np.testing.assert_allclose(bisected, lasso / 3, rtol=1e-10)
    np.testing.assert_allclose(ridge, 1000 * lasso)
