"""What a model remembers of its training table, and how it knows that table again."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._model import is_training_table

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
    return is_training_table(model or fitted._model, seen)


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
    assert_array_equal([facts.low[:3], facts.high[:3]], used[FEATURES[:3]].agg(["min", "max"]))
    assert np.argwhere(~facts.measured).tolist() == [[2, 2]]
    assert np.argwhere(~facts.varied).tolist() == [[1, 1], [2, 2]]


def test_a_feature_is_not_strongest_where_it_is_constant(fitted):
    assert [1 in fitted._model.strongest(t) for t in range(3)] == [True, False, True]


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


@pytest.mark.parametrize("column", ["score", "site", *FEATURES])
def test_a_table_with_one_column_shuffled_is_another(fitted, column):
    data = table()
    data[column] = np.random.default_rng(0).permutation(data[column])
    assert recognises(fitted, data) is False


@pytest.mark.parametrize("column", ["score", "age", "lab"])
def test_a_table_with_one_cell_changed_is_another(fitted, column):
    data = table()
    data.loc[7, column] += 0.1
    assert recognises(fitted, data) is False


def test_an_older_model_can_only_rule_a_table_out(fitted):
    older = replace(fitted._model, training=None)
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
    assert recognises(fitted, data, replace(fitted._model, training=None)) is not True
    assert recognises(fitted, data[1:]) is False
