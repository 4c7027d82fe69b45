"""What a model remembers of its training table, and how it knows that table again."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._model.fingerprint import Fingerprint
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.shapes import strongest
from kinlasso._model.training import rounded_outward
from kinlasso.plugin import Parts

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")
FEATURES = ["age", "mutation", "lab", "ward"]


def table(seed=0):
    """Site b has no carrier of the mutation, and site c never measured the lab value."""
    rng, site = np.random.default_rng(seed), np.repeat(list("abc"), 30)
    data = pd.DataFrame({"site": site, "age": rng.normal(60, 9, 90), "lab": rng.normal(size=90)})
    data["mutation"] = (np.arange(90) % 30 > 19) * (site != "b") * 1.0
    data["ward"] = rng.choice(["east", "west"], 90)
    data["score"] = 0.1 * data.age + 9 * data.mutation + data.lab + rng.normal(size=90)
    data.loc[site == "c", "lab"] = np.nan
    return data


def pooled(kind=TransferRegressor, **settings):
    return kind("pooled", params={"lambda_pool": 0.01}, **settings)


@pytest.fixture(scope="module")
def fitted():
    data = table()
    return pooled().fit(data[FEATURES], data.score, data.site)


def recognises(fitted, data, model=None):
    seen = fitted._observe(data[FEATURES[::-1]], data["score"], task=data["site"])
    return has_training_rows(model or fitted._model, seen)


def test_the_facts_are_those_of_the_rows_that_were_used(tmp_path):
    data, weight = table(), np.r_[1, 1, 0, 0, np.ones(86)]
    data["ill"] = (data.score > 8).astype(float)
    data.loc[0, "ill"], data.loc[1, "site"], data.loc[2, "age"], data.loc[5, "ward"] = np.nan, None, 120, None
    model = pooled(TransferClassifier).fit(data[FEATURES], data.ill, data.site, weight)
    model.save(tmp_path / "model.kin")
    facts, used = load(tmp_path / "model.kin")._model.training, data[4:]
    assert_equal(vars(facts), vars(model._model.training))
    assert facts.outcome_names == ("ill",)
    assert facts.events == tuple(used.groupby("site").ill.sum())
    assert facts.filled == {"lab": 30, "ward": 1}
    assert facts.left_out_rows == {"empty outcome": 1, "empty task": 1, "weight of zero": 2}
    assert_array_equal([facts.low[:3], facts.high[:3]], [[35, 0, -2.5], [80, 1, 1.5]])
    assert np.argwhere(~facts.measured).tolist() == [[2, 2]]
    assert np.argwhere(~facts.varied).tolist() == [[1, 1], [2, 2]]


def test_a_feature_is_not_strongest_where_it_is_constant(fitted):
    assert [fitted.coef_names_[1] in [name for _, name in strongest(fitted._model, t)] for t in range(3)] == [
        True,
        False,
        True,
    ]


def test_a_feature_varies_in_a_task_if_any_one_row_differs():
    task, X = np.arange(60) % 3, np.eye(60)
    facts = pooled().fit(X, np.arange(60.0), task)._model.training
    assert_array_equal(facts.varied, np.equal.outer(range(3), task))


def test_sparse_and_dense_features_give_the_same_facts():
    data = table()
    X = data[FEATURES[:3]].fillna(0).to_numpy()
    dense, thin = (pooled().fit(x, data.score, data.site)._model.training for x in (X, sparse.csr_array(X)))
    for name in "low", "high", "varied", "measured":
        assert_array_equal(getattr(dense, name), getattr(thin, name))


def test_the_table_is_known_in_any_order_and_format(fitted):
    shuffled = table().sample(frac=1, random_state=0)
    assert recognises(fitted, shuffled) is True
    assert recognises(fitted, pl.read_csv(io.StringIO(shuffled.to_csv(float_format="%.6g")))) is True


@pytest.mark.parametrize("column", ["score", "age", "lab"])
def test_a_table_with_one_column_shuffled_is_another(fitted, column):
    data = table()
    data[column] = np.random.default_rng(0).permutation(data[column])
    assert recognises(fitted, data) is False


@pytest.mark.parametrize("column", ["score", "age", "lab"])
def test_a_table_with_one_cell_corrected_is_the_same(fitted, column):
    data = table()
    data.loc[7, column] += 0.1
    assert recognises(fitted, data) is True


def test_a_large_part_is_known_and_so_is_the_table_among_new_rows(fitted):
    data = table()
    for rows in data[1:], data[::2], data[data.site != "a"], pd.concat([table(1), data]):
        assert recognises(fitted, rows) is True
    assert not any(recognises(fitted, table(seed)) for seed in range(1, 20))


def drawn(kind, rows, columns, rng):
    X = {
        "normal": rng.normal(size=(rows, columns)),
        "flags": 1.0 * (rng.random((rows, columns)) < 0.4),
        "rare flags": 1.0 * (rng.random((rows, columns)) < 0.04),
        "factorial": 1.0 * (np.arange(rows)[:, None] >> np.arange(columns) & 1),
        "fixed design": np.random.default_rng(0).normal(size=(rows, columns)),
    }[kind]
    return X, X[:, 0] + rng.normal(size=rows)


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "left_out"),
    [
        ("normal", 12, 3, 1),
        ("normal", 2000, 1, 900),
        ("flags", 16, 2, 0),
        ("flags", 400, 7, 1),
        ("flags", 200, 14, 80),
        ("rare flags", 200, 60, 80),
        ("factorial", 64, 4, 0),
        ("fixed design", 100, 5, 40),
    ],
)
def test_new_rows_raise_no_alarm_where_training_rows_do(kind, rows, columns, left_out):
    rng = np.random.default_rng(1)
    X, y = drawn(kind, rows, columns, rng)
    fitted = pooled().fit(X, y)
    assert has_training_rows(fitted._model, fitted._observe(X[left_out:], y[left_out:]))
    for _ in range(10):
        assert not has_training_rows(fitted._model, fitted._observe(*drawn(kind, rows, columns, rng)))


def test_the_bands_hold_no_outcome_and_a_lone_row_cannot_be_tested():
    rng = np.random.default_rng(2)
    X, y = drawn("normal", 200, 4, rng)
    fitted, other = (pooled().fit(X, outcome) for outcome in (y, rng.normal(size=200)))
    facts = fitted._model.training
    assert facts.fingerprint.bands == other._model.training.fingerprint.bands

    def agreeing(row):
        """Count the bands that agree when a row is put among 199 strangers."""
        keys, outcome = facts.keys_and_outcomes(rows := np.r_[strangers, [row]], fitted._observe(rows, y))
        bands = Fingerprint.of(keys, outcome, np.arange(200)).bands
        return sum(ours == theirs for ours, theirs in zip(bands, facts.fingerprint.bands, strict=True))

    strangers = rng.normal(size=(199, 4))
    inside, outside = ([agreeing(row) for row in rows] for rows in (X[:20], rng.normal(size=(20, 4))))
    assert abs(np.mean(inside) - np.mean(outside)) < 0.3  # A hash for each row would make this 1 or more.


def test_rows_that_could_be_guessed_get_no_fingerprint():
    assert pooled().fit(*drawn("flags", 200, 8, np.random.default_rng(0)))._model.training.fingerprint is None


def test_trading_outcomes_changes_nothing_that_is_kept_of_a_feature(fitted):
    data = table()
    traded = pooled().fit(data[FEATURES], data.score[::-1].to_numpy(), data.site)._model.training
    for name, value in vars(fitted._model.training).items():
        if isinstance(value, np.ndarray):
            assert_allclose(getattr(traded, name), value, rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("exact", "rounded"),
    [
        ((18, 93), (10, 100)),
        ((0, 1), (0, 1)),
        ((0.31, 0.77), (0.3, 0.8)),
        ((1e9 - 1.3, 1e9 + 1.2), (1e9 - 1.5, 1e9 + 1.5)),
        ((-3.3e-10, 1.7e-10), (-4e-10, 2e-10)),
        ((5.5, 5.5), (5.5, 5.5)),
    ],
)
def test_ranges_are_rounded_outward(exact, rounded):
    assert_array_equal(np.ravel(rounded_outward(*np.array(exact, float)[:, None])), rounded)


@pytest.mark.usefixtures("filled_with_means")
def test_an_older_model_can_only_rule_a_table_out():
    fitted = pooled().fit(table()[FEATURES], table().score, table().site)
    older = replace(fitted._model, parts=Parts())
    assert [recognises(fitted, data, older) for data in (table(), table(1), table()[1:])] == [
        None,
        False,
        False,
    ]


def test_the_lenders_rows_count_too():
    data = table()
    fitted = pooled(target="c", sources=["a"]).fit(data[FEATURES], data.score, data.site)
    assert fitted._model.training.left_out_rows == {"task that is no source": 30}
    assert recognises(fitted, data) is True
    assert recognises(fitted, data, replace(fitted._model, parts=Parts())) is not True
    assert recognises(fitted, data[data.site == "c"][1:]) is True
