"""Empty cells are filled from their row's other cells and its task."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from kinlasso import TransferRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Filled")
LEVEL = np.array([0.0, 0, 3])


def confounded(rows=1500, seed=0):
    """Only `cause` has an effect, of 1. `proxy` correlates with it by 0.7, and task 2 has higher causes."""
    rng = np.random.default_rng(seed)
    task, (proxy, other, own, noise) = np.arange(rows) % 3, rng.normal(size=(4, rows))
    cause = LEVEL[task] + 0.7 * proxy + 0.51**0.5 * own
    return pl.DataFrame({"cause": cause, "proxy": proxy, "other": other}), cause + noise / 2, task


def emptied(X, name, rows):
    return X.with_columns(X[name].clone().scatter(np.flatnonzero(rows), None))


def fitted(X, y, task=None, **settings):
    """A model that is close to least squares, and uses every column."""
    return TransferRegressor("pooled", params={"lambda_pool": 1e-6}, **settings).fit(X, y, task=task)


@pytest.mark.parametrize("where", ["at random", "where the proxy is high", "in one task"])
def test_effects_are_unbiased(where):
    X, y, task = confounded(6000)
    rows = {"at random": np.arange(len(y)) % 4 == 0, "in one task": task == 2}.get(where, X["proxy"] > 0.6)
    assert_allclose(fitted(emptied(X, "cause", rows), y, task).coef_[0], [1, 0, 0], atol=0.04)


def test_the_fill_is_the_conditional_mean_at_the_maximum_of_the_likelihood():
    X, y, _ = confounded(300)
    X = X.with_columns(other=X["other"] + X["cause"])
    X = emptied(emptied(X, "cause", X["proxy"] > 0.3), "other", np.arange(300) % 5 == 0)
    cells = X.to_numpy()
    patterns = [(own, (~np.isnan(cells) == own).all(axis=1)) for own in np.unique(~np.isnan(cells), axis=0)]

    def moments(theta):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = theta[3:]
        return theta[:3], root @ root.T

    def deviance(theta):
        mean, S = moments(theta)
        normals = [
            (stats.multivariate_normal(mean[o], S[o][:, o]), cells[rows][:, o]) for o, rows in patterns
        ]
        return -sum(normal.logpdf(own).sum() for normal, own in normals) / 300

    mean, S = moments(optimize.minimize(deviance, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x)
    found = fitted(X, y).design_matrix(X)
    for o, rows in patterns:
        assert_allclose(
            found[rows], mean + (cells[rows] - mean)[:, o] @ np.linalg.solve(S[o][:, o], S[o]), atol=0.01
        )


def test_a_model_of_complete_rows_fills_by_task_and_survives_its_file():
    X, y, task = confounded()
    model = pickle.loads(pickle.dumps(fitted(X, y, task, unknown_task="pooled")))
    new = pl.DataFrame({"cause": [np.nan, 99999, np.nan], "proxy": [1.0, -1, 1], "other": 0.0})
    with pytest.warns(UserWarning, match="taken as empty|pooled model"):
        assert_allclose(model.predict(new, task=[0, 2, 7]), [0.7, 2.3, 1.7], atol=0.12)


def test_text_is_filled_and_fills():
    X, _, task = confounded()
    X = X.with_columns(cause=pl.Series(np.where(X["cause"] - LEVEL[task] > 0, "yes", "no")))
    y, rows = (X["cause"] == "yes").to_numpy() + X["other"].to_numpy(), np.arange(len(X)) % 4 == 0
    holes = emptied(emptied(X, "cause", rows), "proxy", np.roll(rows, 1))
    model = fitted(holes, y, task)
    no, yes, proxy, _ = model.coef_[0]
    assert_allclose([yes - no, proxy], [1, 0], atol=0.03)
    features = model.design_matrix(holes, task)
    assert_allclose(features[:, :2].sum(axis=1), 1)
    assert np.corrcoef(features[1::4, 2], X["proxy"][1::4])[0, 1] > 0.5


def test_a_curve_is_averaged_over_what_the_cell_may_be():
    X, _, _ = confounded()
    X = X.with_columns(cause=X["other"] ** 2 * (X["other"] > 1))  # It is 0 in five rows of six.
    X, y = X.drop("other"), (X["cause"] > 0).to_numpy() * 1.0
    model = fitted(X, y, terms={"cause": "curve"})
    assert model.predict(emptied(X, "cause", y >= 0)).mean() == pytest.approx(y.mean(), abs=0.05)


def test_a_proxy_helps_where_a_task_lacks_a_column_but_is_never_required():
    X, y, task = confounded()
    X, settings = emptied(X, "cause", task == 2), {"penalty_weights": [1, 1e9, 1e9]}
    model, own = fitted(X, y, task, **settings), X.filter(task == 2)
    assert np.var(y[task == 2] - model.predict(own, task=2)) < 0.85  # It is 1.25 without the proxy.
    assert_array_equal(model.predict(own.drop("other"), task=2), model.predict(own, task=2))
    with pytest.warns(UserWarning, match="better filled if X also has 'proxy'"):
        assert np.ptp(model.predict(own.select("cause"), task=2)) == 0
    assert np.ptp(TransferRegressor(max_features=1).fit(X, y, task=task).predict(own, task=2)) == 0


def test_a_column_that_is_kept_out_fills_nothing():
    X, y, task = confounded(300)
    X = emptied(X, "cause", y > 1)
    model, without = fitted(X, y, task, penalty_weights={"proxy": np.inf}), X.drop("proxy")
    assert_allclose(model.predict(X, task), fitted(without, y, task).predict(without, task), atol=1e-3)


def test_a_column_that_describes_the_tasks_stays_constant_in_each():
    X, y, task = confounded(90)
    X = emptied(X.with_columns(beds=np.array([0.1, 0.7, 0])[task]), "beds", (task == 2) | (y > 0.5))
    seen = TransferRegressor()._observe(X, y, task=task)
    beds = seen.encoded(seen.learn_schema())[:, -1]
    assert_array_equal(beds, np.array([0.1, 0.7, beds[2]])[task])


@pytest.mark.parametrize("beds", [[0.1, 0.7, 1.5], ["few", "many", "many"]])
def test_a_descriptor_that_a_task_lacked_is_not_counted_twice(beds):
    X, y, task = confounded(90)
    X, y = X.with_columns(beds=np.array(beds)[task]), y + 3 * task
    model = fitted(holes := emptied(X, "beds", task == 2), y, task, forced=["beds"])
    assert model.coef_[0, -1] > 1
    with pytest.warns(UserWarning, match="'beds' is ignored"):
        assert_allclose(model.predict(X, task), model.predict(holes, task))
    assert np.mean(model.recalibrate(X, y + 1, task).predict(X, task) - y) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("form", [pl.DataFrame, np.asarray])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_column_that_a_task_begins_to_measure_counts_once_it_is_recalibrated(form):
    X, y, task = confounded()
    model = fitted(holes := emptied(X, "cause", task == 2), y, task)
    with pytest.warns(UserWarning, match="'cause' is ignored, since the task 2 never .* Recalibrate"):
        assert_allclose(model.predict(form(X), task), model.predict(holes, task))
    adapted = pickle.loads(pickle.dumps(model.recalibrate(form(X)[2::3], y[2::3], 2)))
    for rows, noise in (X, 0.25), (holes, 0.25 + 0.51):
        assert np.mean((adapted.predict(rows, task) - y)[2::3] ** 2) == pytest.approx(noise, rel=0.15)


def test_only_the_outcome_that_never_had_a_column_ignores_it():
    X, y, task = confounded()
    Y = np.c_[np.where(task == 2, np.nan, y), np.where(task == 2, y, np.nan)]
    model = fitted(holes := emptied(X, "cause", task == 2), Y)
    with pytest.warns(UserWarning, match="'cause' is ignored, since the task 1 never"):
        found = model.predict(X)[2::3]
    assert_allclose(found[:, 1], model.predict(holes[2::3])[:, 1])
    assert np.std(found[:, 0] - y[2::3]) == pytest.approx(0.5, rel=0.15)


def test_wide_data_is_filled_from_the_columns_that_correlate():
    rng = np.random.default_rng(0)
    cells = np.tile(rng.normal(size=(120, 100)), 2) + rng.normal(size=(120, 200)) / 3
    holes = rng.random(cells.shape) < 0.05
    X = pl.DataFrame(np.where(holes, np.nan, cells))
    model = TransferRegressor(
        "pooled", penalty="elastic-net", forced=X.columns[:1], params={"lambda_pool": 1e-3}
    )
    found = model.fit(X, cells.sum(axis=1)).design_matrix(X)
    used = holes & (model.coef_[0] != 0)
    assert np.mean((found - cells)[used] ** 2) < 0.5  # Means would give 1.1.


def test_weights_count_as_repeated_rows_and_units_do_not_matter():
    X, y, task = confounded(90)
    X, counts = emptied(X, "cause", X["proxy"] > 0.5), np.arange(90) // 3 % 3
    weighted = TransferRegressor("pooled", params={"lambda_pool": 1e-6}, weight_kind="counts")
    weighted.fit(X, y, task=task, sample_weight=counts)
    rows, moved = (
        np.repeat(np.arange(90), counts),
        X.with_columns(proxy=X["proxy"] * 1e-10, other=X["other"] + 1e6),
    )
    repeated = fitted(moved[rows], y[rows], task[rows], as_is=True)
    assert_allclose(
        repeated.design_matrix(moved, task)[:, 0], weighted.design_matrix(X, task)[:, 0], atol=1e-6
    )


def test_a_model_does_not_keep_the_cells_of_a_tiny_task():
    X, y, task = confounded(90)
    task[0] = 3
    (normal,) = fitted(X, y, task)._model.schema.filler.normals
    assert_array_equal(normal.means[3], normal.means[-1])
