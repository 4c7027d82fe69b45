"""Empty cells in fits to summaries and partitions, against the true effects and the fit to the rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor, load, summarize
from kinlasso._errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")
HOLES = "at random", "where the proxy is high", "in one site"


def table(holes, family="gaussian", n=6000):
    """The cause has an effect of 0.5, and is higher in the last site. Its proxy has no effect."""
    rng, site = np.random.default_rng(0), np.arange(n) % 3
    proxy, own, noise = rng.normal(size=(3, n))
    cause = 0.7 * proxy + 0.51**0.5 * own
    y = {
        "gaussian": 0.5 * cause + 0.1 * noise,
        "poisson": rng.poisson(np.exp(0.5 * cause)),
        "cox": np.c_[rng.exponential(np.exp(-0.5 * cause)), np.ones(n)],
    }[family]
    empty = rng.random(n) < 0.25, proxy + rng.normal(size=n) > 0.954, site == 2
    cause = np.where(empty[HOLES.index(holes)], np.nan, cause + 3 * (site == 2))
    ward = np.where(rng.random(n) < 0.1, None, rng.choice(["x", "y"], n))
    return pd.DataFrame({"cause": cause, "proxy": proxy, "ward": ward}), y, site


def pooled(family="gaussian", **settings):
    return TransferRegressor("pooled", family=family, params={"lambda_pool": 0.002}, cv=2, **settings)


def from_sites(model, X, y, site, rounds=1):
    for number in range(rounds):
        settings = {"family": model.family, "at": model if number else None}
        model.fit_summaries([summarize(X[site == t], y[site == t], t, **settings) for t in range(3)])
    return model


def from_partitions(model, X, y, site, parts=2):
    return model.fit(dd.from_pandas(X.assign(y=y, site=site), parts, sort=False), "y", "site")


@pytest.mark.parametrize("holes", HOLES)
@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
def test_a_proxy_does_not_take_the_effect_of_a_cause_with_empty_cells(family, holes):
    X, y, site = table(holes, family)
    expected = pooled(family, terms="lines").fit(X, y, site)
    fits = [from_sites(pooled(family), X, y, site, 1 if family == "gaussian" else 4)]
    fits += [from_partitions(pooled(family), X, y, site)] if family != "cox" else []
    for found in fits:
        assert_allclose(found.coef_[0, :2], [0.5, 0], atol=0.015 if family == "gaussian" else 0.08)
        assert_allclose(found.coef_[0, :2], expected.coef_[0, :2], atol=0.01)
        assert_allclose(*(one.design_matrix(X, site)[:, 0] for one in (found, expected)), atol=0.1)
        assert not found.extras_.get("another_round")
        assert found._model.training.filled == expected._model.training.filled
        assert np.array_equal(found._model.measured, expected._model.measured)


def test_a_column_that_a_site_lacks_is_filled_exactly_as_in_the_rows(tmp_path):
    X, y, site = table("in one site", n=600)
    X = X.drop(columns="ward")
    from_sites(pooled(tol=1e-12), X, y, site).save(tmp_path / "model.kin")
    expected = pooled(tol=1e-12, terms="lines").fit(X, y, site)
    assert_allclose(load(tmp_path / "model.kin").predict(X, site), expected.predict(X, site), atol=1e-6)


def test_a_site_that_withholds_a_column_does_not_weaken_its_fill_elsewhere():
    X, y, site = table("in one site")
    X.loc[site == 1, "cause"] = np.r_[1.0, np.zeros(1999)]
    model = from_sites(pooled(), X, y, site)
    assert np.polyfit(X.proxy[2::3], model.design_matrix(X[2::3], 2)[:, 0], 1)[0] == pytest.approx(
        0.7, abs=0.04
    )


def test_empty_cells_that_a_site_must_hide_are_filled_from_their_rows_too():
    X, y, _ = table("where the proxy is high")
    X["rare"] = X.index.isin([*X.index[X.cause.isna()][:5], X.cause.first_valid_index()])
    summary = summarize(X.assign(cause=X.cause - 3 * (X.index % 3 == 2)), y)
    assert "the empty cells of 'cause'" in str(summary)
    assert_allclose(pooled().fit_summaries([summary]).coef_[0, :2], [0.5, 0], atol=0.015)


def test_the_one_value_of_a_level_does_not_become_its_fill():
    rng, level = np.random.default_rng(0), 1.0 * (np.arange(300) < 20)
    lab, y = np.where(level, np.nan, rng.normal(5, 1, 300)), rng.normal(size=300)
    fills = []
    for secret in 7.3, 3.1:
        summary = summarize(pd.DataFrame({"lab": np.r_[secret, lab[1:]], "level": level}), y)
        model = pooled().fit_summaries([summary])
        fills.append(model.design_matrix(pd.DataFrame({"lab": [np.nan], "level": [1.0]}))[0, 0])
    assert fills[0] == pytest.approx(fills[1])


@pytest.mark.parametrize("measured", [4, 10, 30])
def test_a_site_that_measured_a_column_in_few_rows_does_not_bias_its_effect(measured):
    X, y, site = table("in one site", n=1800)
    X.loc[2 : 3 * measured : 3, "cause"] = 2 * y[2 : 3 * measured : 3]
    X[[*"abcdefgh"]] = np.random.default_rng(1).normal(size=(1800, 8))
    assert_allclose(from_sites(pooled(), X, y, site).coef_[0, :2], [0.5, 0], atol=0.02)


def test_the_sample_that_teaches_the_fill_does_not_depend_on_the_partitions(monkeypatch):
    monkeypatch.setattr("kinlasso._summaries.passes.SAMPLED_ROWS", 1500)
    X, y, site = table("where the proxy is high")
    one = from_partitions(pooled(tol=1e-12), X, y, site, 1)
    order = np.argsort(X.cause.to_numpy())  # The last partition then has no cause.
    other = from_partitions(pooled(tol=1e-12), X.iloc[order], y[order], site[order], 5)
    assert_allclose(one.predict(X, site), other.predict(X, site), atol=1e-8)
    assert_allclose(one.coef_[0, :2], [0.5, 0], atol=0.02)


@pytest.mark.parametrize("settings", [{"max_features": 1}, {"penalty_weights": {"proxy": np.inf}}], ids=str)
def test_a_column_that_is_kept_out_fills_nothing(settings):
    X, y, site = table("in one site", n=600)
    model = from_sites(pooled(**settings), X, y, site)
    assert_allclose(model.predict(X, site), model.predict(X.assign(proxy=0.0), site))


def test_a_fill_that_would_single_someone_out_is_not_sent(monkeypatch):
    X, y, _ = table("at random", n=90)
    X = X[["cause", "proxy"]]
    assert "cause is empty" not in str(summarize(X, y))

    def with_an_outlier(schema, features, task):
        found = np.nan_to_num(features)
        found[np.isnan(features[:, 0]).argmax(), 0] = 1e4
        return found

    monkeypatch.setattr("kinlasso._summaries.disclosure.filled", with_an_outlier)
    with pytest.warns(DataWarning, match="Some in 'cause' take a mean"):
        pooled().fit_summaries([summarize(X, y)])
