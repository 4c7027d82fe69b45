"""The hierarchical model against its definition, written out with one design matrix for all effects."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse, special

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError, Recipe
from kinlasso_plugins.stages import Hierarchical
from kinlasso_plugins.stages.hierarchical.laplace import solve
from tests.samples import estimator, related


def solutions(family, X, y, task, weight=None):
    """The standardised data that a fit sees, and the solution after 0, 1 and 2 rounds."""
    jobs = []
    spy = Recipe("Keep the job.", requires=[lambda job: jobs.append(job) or job], space={"lambda_task": 1})
    estimator(family, spy, tol=1e-14).fit(X, y, task, sample_weight=weight)
    return jobs[0].data, solve(jobs[0].data, jobs[0].setup, jobs[0].pool, None, (0, 1, 2)).values()


def design(data, prior):
    """The columns of u, of each v_t, of the levels and of their mean, with the prior variance of each."""
    X, member = data.X[data.rows], np.eye(data.n_tasks)[data.task]
    Z = np.hstack([X, *(X * own[:, None] for own in member.T), member, np.ones((len(X), 1))])
    variances = (
        prior.shared * prior.shared_relevance,
        np.outer(prior.own, prior.own_relevance).ravel(),
        np.full(data.n_tasks, prior.level),
        [1e8],
    )
    return Z, np.concatenate(variances)


def predictor(data, solution):
    return (data.X[data.rows] * solution.coef[data.task, 0]).sum(axis=1) + solution.intercept[data.task, 0]


def by_level(data, prior, weight):
    """As `design`, with each task's own effects centred in the task, so that its level is its mean."""
    Z, variances = design(data, prior)
    own = slice(data.n_features, data.n_features * (1 + data.n_tasks))
    for rows in map(data.span, range(data.n_tasks)):
        Z[rows, own] -= np.average(Z[rows, own], axis=0, weights=weight[rows])
    return Z, variances


@pytest.mark.parametrize("features", [6, 28, 150])
def test_least_squares_gives_the_posterior_mean_at_the_learnt_variances(features):
    X, y, task = related(sizes=(30, 20, 30), features=features)
    X[task == 2, 3:] = 1  # The first and the last task share a batch, but not a rank.
    data, found = solutions("gaussian", X, y, task, np.random.default_rng(0).uniform(0.5, 2, len(y)))
    for solution in found:
        Z, variances = by_level(data, solution.prior, data.weight)
        precision = data.weight / solution.prior.noise[data.task]
        mean = linalg.solve(Z.T * precision @ Z + np.diag(1 / variances), Z.T * precision @ data.y[:, 0])
        shared, own = mean[:features], mean[features : 4 * features].reshape(3, features)
        assert_allclose(solution.shared[0], shared, atol=1e-6)
        assert_allclose(solution.coef[:, 0], shared + own, atol=1e-6)
        assert_allclose(predictor(data, solution), Z @ mean, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "inverse_link", "variance"),
    [("logistic", special.expit, lambda mean: mean * (1 - mean)), ("poisson", np.exp, lambda mean: mean)],
)
def test_other_families_reach_the_posterior_mode(family, inverse_link, variance):
    data, (_, _, solution) = solutions(family, *related(family))
    eta = predictor(data, solution)
    Z, variances = by_level(data, solution.prior, variance(inverse_link(eta)))
    y, dispersion, mode = data.y[:, 0], solution.prior.noise[data.task], np.zeros(Z.shape[1])
    for _ in range(50):  # Newton's method.
        mean = inverse_link(Z @ mode)
        hessian = Z.T * (variance(mean) / dispersion) @ Z + np.diag(1 / variances)
        mode += linalg.solve(hessian, Z.T @ ((y - mean) / dispersion) - mode / variances) / 2
    assert_allclose(eta, Z @ mode, atol=1e-4)


@pytest.mark.parametrize("features", [10, 80])
def test_the_variances_come_close_to_the_greatest_marginal_likelihood(features):
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(160, features)), np.arange(160) % 4
    coef = (2 * rng.normal(size=features) + rng.normal(size=(4, features))) / features**0.5
    data, (solution, *_) = solutions("gaussian", X, (X * coef[task]).sum(axis=1) + rng.normal(size=160), task)

    def deviance(prior):
        Z, variances = by_level(data, prior, data.weight)
        K = Z * variances.clip(max=1e3) @ Z.T + np.diag(prior.noise[data.task])
        return np.linalg.slogdet(K)[1] + data.y[:, 0] @ linalg.solve(K, data.y[:, 0])

    def common(logs):
        a, b, noise = np.exp(logs)
        return deviance(replace(solution.prior, shared=a, own=np.full(4, b), noise=np.full(4, noise)))

    least = optimize.minimize(common, [-3, -3, 0], method="Nelder-Mead", options={"xatol": 0.01}).fun
    assert deviance(solution.prior) < least + 0.5


def test_relevance_moves_to_the_features_that_matter():
    _, (first, _, last) = solutions("gaussian", *related(sizes=(80, 80, 80), features=30))
    assert np.ptp(first.prior.shared_relevance) == 0
    assert set(np.argsort(-last.prior.shared_relevance)[:3]) == {0, 1, 2}
    assert set(np.argsort(-last.prior.own_relevance)[:3]) == {3, 4, 5}


@pytest.mark.parametrize("family", ["gaussian", "huber", "logistic", "multinomial", "poisson", "cox"])
def test_sparse_x_gives_the_model_of_dense_x(family):
    X, y, task = related(family)
    X[abs(X) < 0.5] = 0
    model = estimator(family, "hierarchical", params={"relevance_rounds": 1}, tol=1e-12)
    dense = model.fit(X, y, task).coef_
    assert abs(dense).max() > 0.2
    assert_allclose(model.fit(sparse.csr_array(X), y, task).coef_, dense, atol=1e-4)


def test_several_outcomes_are_fitted_as_tasks():
    X, y, _ = related()
    Y = np.c_[y, y + X[:, 5]]
    settings = {"params": {"relevance_rounds": 2}, "scale_tasks": False, "terms": "lines"}
    wide = TransferRegressor("hierarchical", **settings).fit(X, Y)
    long = TransferRegressor("hierarchical", **settings).fit(
        np.r_[X, X], Y.T.ravel(), np.repeat([0, 1], len(X))
    )
    assert_allclose(wide.coef_, long.coef_, atol=1e-8)


def test_too_much_work_is_refused_with_the_way_out():
    small = Recipe("Tiny data only.", [Hierarchical(most_work=100)], space={"lambda_task": 0})
    with pytest.raises(InputError, match=r"too many.*two-stage-average"):
        TransferRegressor(small).fit(*related())
