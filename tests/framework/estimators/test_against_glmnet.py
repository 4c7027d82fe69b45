"""The recipes of docs/from-glmnet.md give the numbers of glmnet 4.1-6, which was run with thresh = 1e-16."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

from kinlasso import TransferClassifier, TransferRegressor, regularization_path
from kinlasso_plugins.penalties import ElasticNet
from tiers import tier

rng = np.random.RandomState(0)  # Unlike a Generator's, its stream never changes.
X = (rng.normal(size=(60, 4)) * [1, 2, 0.5, 1] + [0, 1, 0, -1]).round(2)
SIGNAL = X @ [1, -0.4, 1, 0]
Y = (3 * SIGNAL + rng.normal(size=60) * 2).round(2)
OTHER = (X[:, 0] / 2 + rng.normal(size=60) / 2).round(2)
ILL = SIGNAL + rng.logistic(size=60) > 0
GRADE = np.digitize(SIGNAL + rng.logistic(size=60), [-1, 1])
COUNT = rng.poisson(np.exp(SIGNAL / 2))
SURVIVAL = np.c_[np.ceil(3 * rng.exponential(np.exp(-SIGNAL / 2))), rng.uniform(size=60) < 0.7]
WEIGHT = rng.uniform(0.5, 2, 60).round(2)
OFFSET = rng.normal(size=60).round(2) / 2

GLMNET = {
    "lasso": [-0.364097, 3.18997, -1.001129, 1.322883, 0],
    "not standardised": [-0.37685, 3.285871, -1.025113, 0.473729, 0],
    "no intercept": [0, 3.147159, -1.074462, 1.479361, 0],
    "weights": [-0.17365, 3.088808, -1.012782, 1.586289, 0],
    "lower limit": [-1.375943, 3.495883, 0, 0.00092, 0],
    "factors": [-0.385396, 3.487327, -1.0129, 0.955563, 0],
    "exclude": [-0.491631, 3.317611, -0.923042, 0, 0],
    "factors and exclude": [-0.496135, 3.583281, -0.937063, 0, 0],
    "elastic net": [-0.530858, 2.821153, -0.818082, 0.784365, 0],
    "ridge": [-0.319053, 2.865548, -0.998149, 1.811819, 0.012148],
    "relaxed": [-0.384437, 3.560745, -1.053648, 0, 0],
    "mgaussian": [
        [-0.364325, 3.19282, -1.001057, 1.323798, 0],
        [-0.096154, 0.474353, -0.022876, 0.114914, 0],
    ],
    "binomial": [-0.104943, 1.060955, -0.221037, 0.614945, 0],
    "binomial elastic net": [-0.050637, 1.024862, -0.272457, 0.888461, 0],
    "multinomial": [
        [-0.18613, -0.630136, 0, -0.008763, 0],
        [0.265023, 0, 0, 0, 0],
        [-0.078893, 0.064393, -0.222887, 0.552765, 0],
    ],
    "grouped": [
        [-0.259559, -0.474245, 0.129562, -0.414326, 0],
        [0.33009, 0.145205, 0.0537, -0.0887, 0],
        [-0.070531, 0.329039, -0.183262, 0.503025, 0],
    ],
    "poisson": [-0.105396, 0.51558, -0.214026, 0.414429, 0],
    "cox with ties": [0.575059, 0, 0, 0],
    "proportions": [-0.806101, 0.625396, -0.184002, 0.199859, 0],
    "late entry": [0.13226, 0.016686, 0, 0.031308],
}
"""Each model's intercept and then its coefficients. A Cox model has no intercept."""


def fit(y, lam, kind=TransferRegressor, *, params=(), data=(), **settings):
    model = kind(params={"lambda_task": lam, **dict(params)}, tol=1e-12, **settings).fit(X, y, **dict(data))
    return np.concatenate([model.intercept_[..., None], model.coef_], axis=-1).reshape(-1, 5)


def centred(models):
    return models - [models[:, 0].mean(), 0, 0, 0, 0]


def path(lam, penalty="l1", sd=1):
    found = regularization_path(X / sd, Y, [lam], penalty=penalty, tol=1e-12)
    return np.r_[found.intercept, found.coef[0] / sd]


HALF = {"penalty": "elastic-net", "params": {"l1_ratio": 0.5}}
RECIPES = {
    "lasso": lambda: fit(Y, 0.3),
    "not standardised": lambda: path(0.3),
    "no intercept": lambda: fit(Y, 0.3, fit_intercept=False),
    "weights": lambda: fit(Y, 0.3, data={"sample_weight": WEIGHT}),
    "lower limit": lambda: fit(Y, 0.3, penalty="nonnegative"),
    "factors": lambda: fit(Y, 0.3, penalty_weights=np.array([0, 1, 2, 3]) * 4 / 6),
    "exclude": lambda: fit(Y, 0.3, penalty_weights=[1, 1, np.inf, 1]),
    "factors and exclude": lambda: fit(Y, 0.3, penalty_weights=np.array([0, 1, np.inf, 3]) * 4 / 5),
    "elastic net": lambda: path(1, ElasticNet(0.5, Y.std()), X.std(axis=0)),
    "ridge": lambda: path(1, ElasticNet(0.0, Y.std()), X.std(axis=0)),
    "relaxed": lambda: fit(Y, 1, relax=True),
    "mgaussian": lambda: fit(np.c_[Y, OTHER], 0.3, strategy="multitask-lasso", scale_tasks=False),
    "binomial": lambda: fit(ILL, 0.05, TransferClassifier),
    "binomial elastic net": lambda: fit(ILL, 0.05, TransferClassifier, **HALF),
    "multinomial": lambda: centred(fit(GRADE, 0.05, TransferClassifier)),
    "grouped": lambda: centred(fit(GRADE, 0.05, TransferClassifier, penalty="multitask")),
    "poisson": lambda: fit(COUNT, 0.1, family="poisson", data={"offset": OFFSET}),
    "cox with ties": lambda: fit(SURVIVAL, 0.05, family="cox")[:, 1:],
    "proportions": lambda: fit(COUNT.clip(max=3) / 3, 0.05, family="binomial", data={"sample_weight": 3}),
    "late entry": lambda: fit(np.c_[(SURVIVAL[:, 0] - 2.5).clip(0), SURVIVAL], 0.05, family="cox")[:, 1:],
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=tier(name, [], ["grouped"])) for name in GLMNET])
def test_the_recipe_gives_glmnets_coefficients(name):
    assert_allclose(RECIPES[name]().ravel(), np.ravel(GLMNET[name]), atol=1e-5)


def test_the_elastic_net_differs_by_the_scale_of_y_alone():
    robust = 1.4826 * np.sort(abs(Y - np.sort(Y)[29]))[29]
    found = fit(Y, 1, **HALF)[0]
    assert_allclose(found, path(1, ElasticNet(0.5, robust), X.std(axis=0)), atol=1e-5)
    assert (found[1].round(3), path(1, "elastic-net", X.std(axis=0))[1].round(3)) == (2.866, 2.093)


def test_the_path_starts_where_glmnets_does_and_ends_at_a_hundredth():
    assert_allclose(regularization_path(X, Y).lambdas[[0, 99]], [5.422270, 0.05422270], rtol=1e-6)


@pytest.mark.parametrize(("one_se", "glmnet"), [(False, 0.162151), (True, 0.495186)])
def test_cross_validation_chooses_within_a_step_of_glmnet(one_se, glmnet):
    model = TransferRegressor(cv=PredefinedSplit(np.arange(60) % 5), one_se=one_se).fit(X, Y)
    assert 0.8 < model.params_["lambda_task"] / glmnet < 1.25
