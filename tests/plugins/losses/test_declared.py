"""Losses that declare their link, domain and error: the built-ins against scikit-learn, and a stranger's."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from kinlasso import TransferRegressor, compare, effects, evaluate, load, testing
from kinlasso.plugin import InputError, declare, derivatives, loss_value
from kinlasso_plugins.penalties import ElasticNet


def amounts(family, rows=150):
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(rows, 6)), np.arange(rows) % 3
    mean = np.exp(X[:, :2] @ [0.6, -0.4] + 0.3 * task)
    return X, rng.gamma(3, mean / 3) if family == "gamma" else rng.gamma(rng.poisson(mean), 1), task


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "power"), [("gamma", 2), ("tweedie", 1.5), ("tweedie", 1.1), ("tweedie", 1)]
)
def test_fits_and_deviances_are_scikit_learns(family, power, tmp_path):
    X, y, _ = amounts(family)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    params = {"lambda_task": 0.2, "l1_ratio": 0} | ({"power": power} if family == "tweedie" else {})
    model = TransferRegressor(
        "separate", family=family, penalty=ElasticNet(), params=params, standardize=False, tol=1e-12
    )
    model.fit(X[:100], y[:100], sample_weight=weight[:100]).save(tmp_path / "m")
    peer = TweedieRegressor(power=power, link="log", alpha=0.2, tol=1e-10).fit(X[:100], y[:100], weight[:100])
    model = load(tmp_path / "m")
    assert_allclose(model.predict(X), peer.predict(X), rtol=1e-5)
    table = evaluate(model, X[100:], y[100:], sample_weight=1).table
    found = table["estimate"][table["measure"] == "deviance"][0]
    assert found == pytest.approx(
        mean_tweedie_deviance(y[100:], peer.predict(X[100:]), power=power), rel=1e-5
    )


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_the_default_finds_the_effects_in_any_unit(family):
    X, y, task = amounts(family, 600)
    small, large = (TransferRegressor(family=family).fit(X, unit * y, task).coef_ for unit in (1e-3, 1e4))
    assert_allclose(small, [[0.6, -0.4, 0, 0, 0, 0]] * 3, atol=0.12)
    assert_allclose(large, small, atol=0.02)


def test_gamma_names_its_error_and_its_domain():
    X, y, task = amounts("gamma")
    assert "gamma deviance" in str(compare(X, y, task=task, family="gamma", strategies=["pooled"], cv=2))
    with pytest.raises(InputError, match="not for 'gamma'"):
        effects(TransferRegressor(family="gamma"), X, y, task)
    y[7] = 0
    with pytest.raises(InputError, match="Gamma needs y to be above 0 and finite, but row 7"):
        TransferRegressor(family="gamma").fit(X, y, task)


@declare(convex=True, separable=True, link="probit")
class Probit(NamedTuple):
    pass


@loss_value.register(Probit)
def _(loss, y, eta):
    p, q = math.erfc(-eta / 2**0.5) / 2, math.erfc(eta / 2**0.5) / 2
    return (y * math.log(y / p) if y > 0 else 0.0) + ((1 - y) * math.log((1 - y) / q) if y < 1 else 0.0)


@derivatives.register(Probit)
def _(loss, y, eta):
    density = math.exp(-eta * eta / 2) * (2 / math.pi) ** 0.5
    a, b = density / math.erfc(-eta / 2**0.5), density / math.erfc(eta / 2**0.5)
    return (1 - y) * b - y * a, y * a * (a + eta) + (1 - y) * b * (b - eta)


def test_a_model_predicts_with_its_link_without_the_plugin(tmp_path):
    X, y, _ = amounts("gamma")
    y = 1.0 * (y > 1)
    TransferRegressor("separate", family=Probit(), params={"lambda_task": 0}, tol=1e-12).fit(X, y).save(
        tmp_path / "m"
    )
    model, expected = load(tmp_path / "m"), sm.Probit(y, sm.add_constant(X)).fit(disp=0).predict()
    assert model.family == "Probit"
    assert_allclose(model.predict(X), expected, atol=1e-6)
    table = evaluate(model, X + 0.1, y).table
    assert table["estimate"][table["measure"] == "brier"][0] == pytest.approx(
        np.mean((y - model.predict(X + 0.1)) ** 2), rel=1e-5
    )


@declare(convex=True, separable=True)
class Pinball(NamedTuple):
    level: float = 0.7


loss_value.register(Pinball)(lambda loss, y, eta: max(loss.level * (y - eta), (loss.level - 1) * (y - eta)))
derivatives.register(Pinball)(lambda loss, y, eta: ((eta > y) - loss.level, 0.0))


def test_a_loss_with_a_kink_is_refused():
    with pytest.raises(InputError, match=r"Pinball is not smooth: .* jumps from -0.7 to 0.3"):
        TransferRegressor(family=Pinball()).fit(*amounts("gamma"))
    with pytest.raises(testing.ConformanceError, match="Pinball is not smooth"):
        testing.check_loss(Pinball(), examples=5)


@declare(convex=True, separable=True)
class OnLogs(NamedTuple):
    pass


loss_value.register(OnLogs)(lambda loss, y, eta: (eta - np.log(y)) ** 2 / 2)
derivatives.register(OnLogs)(lambda loss, y, eta: (eta - np.log(y), 1.0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("settings", [{}, {"strategy": "separate", "params": {"lambda_task": 0.1}}])
def test_a_loss_that_is_not_finite_is_an_error(settings):
    X, y, task = amounts("gamma")
    with pytest.raises(
        InputError, match=r"OnLogs or its derivative is not finite|not finite, with the loss OnLogs"
    ):
        TransferRegressor(family=OnLogs(), **settings).fit(X, y - 0.3, task)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"link": "logs"}, "not one of identity, log"),
        ({"link": "log", "outcome": "binary"}, "for a count outcome"),
        ({"error": "tweedie", "link": "log"}, "does not suit"),
        ({"domain": (0, 1)}, "must be Bounds"),
        ({"seperable": True}, "nearest is 'separable'"),
    ],
)
def test_a_wrong_declaration(facts, message):
    with pytest.raises(InputError, match=message):
        declare(**facts)(NamedTuple("Mine", []))
