"""`design_matrix` gives the features of `coef_`, also after a model with terms has been stored."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from kinlasso import TransferRegressor, UnusualRowWarning, load
from kinlasso.plugin import InputError, registered

rng = np.random.default_rng(0)
X = pl.DataFrame(
    {"age": rng.uniform(20, 80, 90), "site": np.resize(["a", "b"], 90), "sex": rng.choice(["f", "m"], 90)}
)
y = abs(X["age"] - 50) / 10 + (X["sex"] == "f") + rng.normal(0, 0.1, 90)


@pytest.fixture(scope="module")
def model():
    terms = {"age": registered("term")["curve"]}
    return TransferRegressor("separate", terms=terms, task_column="site").fit(X, y)


@pytest.mark.filterwarnings("ignore:Filled")
def test_the_features_times_the_coefficients_are_the_predictions(model):
    rows = pl.DataFrame({"sex": ["m", None, "f"], "site": ["b"] * 3, "age": [33.0, 61.0, None]})
    features = model.design_matrix(rows)
    assert features.shape == (3, len(model.coef_names_))
    assert_allclose(features @ model.coef_[1] + model.intercept_[1], model.predict(rows))


def test_a_column_that_is_missing_is_not_made_up(model):
    with pytest.raises(InputError, match="missing: 'sex'"):
        model.design_matrix(X.drop("sex"))


def test_a_stored_model_keeps_its_terms_and_can_be_fitted_again(model, tmp_path):
    model.save(tmp_path / "model.kin")
    loaded = load(tmp_path / "model.kin")
    assert loaded.terms == {"age": "curve"}
    for other in loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(X, y):
        assert_allclose(other.design_matrix(X), model.design_matrix(X))
        assert_allclose(other.predict(X), model.predict(X))


def test_a_code_for_a_missing_value_is_filled_as_in_predictions():
    model = TransferRegressor("separate").fit(X.drop("site"), X["age"] + y)
    rows = pl.DataFrame({"age": [-9999.0], "sex": ["f"]})
    with pytest.warns(UnusualRowWarning, match="taken as empty"):
        found = model.design_matrix(rows)[0, 0]
    assert found == pytest.approx(X.filter(sex="f")["age"].mean(), rel=1e-3)
