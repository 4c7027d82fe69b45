"""Several pretrained models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.base import clone

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._errors import DataWarning
from kinlasso.plugin import InputError


def site(seed=0, rows=30, features=40):
    """Return a site's rows, the true coefficients, and two noisy copies of them with a flipped third."""
    rng, names = np.random.default_rng(seed), [f"g{j}" for j in range(features)]
    X, coef = (
        pd.DataFrame(rng.normal(size=(rows, features)), columns=names),
        np.r_[[1, -1] * 4, np.zeros(features - 8)],
    )
    lenders = [
        dict(zip(names, sign * coef + rng.normal(0, 0.1, features), strict=True)) for sign in (1, 1, -1)
    ]
    return X, X @ coef + rng.normal(size=rows), coef, lenders


def test_the_weights_are_the_posterior_mode():
    X, y, _, lenders = site()
    Z = (X - X.mean()).to_numpy() @ pd.DataFrame(lenders).T.to_numpy()

    def cost(a):
        return len(y) / 2 * np.log(np.sum((y - y.mean() - Z @ a) ** 2)) + 2 * a @ a

    expected = minimize(cost, np.full(3, 0.3), method="SLSQP", bounds=[(0, None)] * 3, tol=1e-12).x
    assert_allclose(TransferRegressor(pretrained=lenders).fit(X, y).pretrained_weights_, expected, atol=1e-4)


@pytest.mark.parametrize("strategy", ["auto", "offset", "hierarchical"])
def test_a_flipped_lender_is_ignored(strategy):
    X, y, coef, lenders = site()
    three, two, alone = (
        TransferRegressor(strategy, pretrained=some).fit(X, y) for some in (lenders, lenders[:2], None)
    )
    assert three.pretrained_weights_[2] == 0
    errors = [np.sum((one.coef_ - coef) ** 2) for one in (three, two, alone)]
    assert errors[0] < 1.1 * errors[1] < errors[2] / 3
    assert not hasattr(alone, "pretrained_weights_")


def test_many_useless_lenders_are_not_overrated():
    """Blended on all rows, 60 random lenders would explain most of y, on the held-out rows too."""
    X, _, _, _ = site()
    rng = np.random.default_rng(1)
    y, lenders = rng.normal(size=30), [dict(zip(X, rng.normal(0, 0.2, 40), strict=True)) for _ in range(60)]
    model = TransferRegressor("offset", pretrained=lenders, params={"kappa": 1}).fit(X, y)
    assert np.var(y - X @ model.pooled_coef_) < 0.3 * np.var(y)
    assert model.cv_results_["loss"].min() > 0.8 * np.var(y)


def test_lenders_with_other_features(tmp_path):
    X, y, _, _ = site(rows=300, features=10)
    extra = X.assign(theirs=y / 9 + X.g9)
    TransferClassifier().fit(extra.drop(columns="g0"), y > 0).save(tmp_path / "a.kin")
    model = TransferClassifier(
        pretrained=[tmp_path / "a.kin", TransferClassifier().fit(X, y > 0)], forced=["g9"]
    )
    with pytest.warns(DataWarning) as caught:
        clone(model).fit(X[:40], y[:40] > 0).save(tmp_path / "mine.kin")
    assert any("a.kin: pretrained has features that the data lacks" in str(one.message) for one in caught)
    assert load(tmp_path / "mine.kin").pretrained_weights_[1] > 0.3
    for lenders, message in ([], "empty list"), ([{"g0": 1}, {"other": 1}], r"pretrained\[1\]: .*'other'"):
        with pytest.raises(InputError, match=message):
            TransferRegressor(pretrained=lenders).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_level_that_the_lender_spells_otherwise_is_lent():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=60), "sex": ["Male", "Female"] * 30})
    y = X["age"] + 3 * (X["sex"] == "Male") + rng.normal(size=60)
    lender = TransferRegressor("separate").fit(X, y)
    lower = X.assign(sex=X["sex"].str.lower())
    model = TransferRegressor("offset", params={"kappa": 1, "lambda_task": np.inf}, pretrained=lender)
    assert_allclose(model.fit(lower, y).predict(lower), lender.predict(X), atol=1e-4)


def test_a_saved_model_keeps_all_that_was_lent_to_it(tmp_path):
    rng, lent = np.random.default_rng(0), {"x0": 2.0, "x1": 0.5, "x2": -0.1}
    X = rng.normal(size=(60, 3))
    model = TransferRegressor(pretrained=lent, max_features=1).fit(X, X @ [2, 0.5, 0] + rng.normal(size=60))
    for name in "first.kin", "second.kin":
        model.save(tmp_path / name)
        model = load(tmp_path / name)
        assert {feature: coef for feature, (coef,) in model.pretrained.items()} == pytest.approx(lent)


def test_a_lender_of_another_outcome_is_refused_by_its_family_or_its_classes():
    X, y, _, _ = site(features=8)
    grade, fixed = np.digitize(y, [-1, 1]), {"params": {"lambda_task": 0.1}}
    lender = TransferClassifier("separate", family="ordinal", **fixed).fit(X, grade)
    with pytest.raises(InputError, match="its family is 'ordinal', and this fit's is 'multinomial'"):
        TransferClassifier(pretrained=lender).fit(X, grade)
    with pytest.raises(InputError, match=r"classes \(0, 1, 2\), but y has \(1, 2, 3\)"):
        TransferClassifier(family="ordinal", pretrained=lender).fit(X, grade + 1)
