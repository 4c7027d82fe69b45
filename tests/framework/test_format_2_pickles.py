"""Estimators and a command's model that the last release of format 2 stored. These files never change."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from kinlasso import load
from kinlasso._model.provenance import has_training_rows
from kinlasso.plugin import registered

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2-pickles"
EXPECTED = json.loads((FOLDER / "predictions.json").read_text(encoding="utf-8"))
SCRIPT = runpy.run_path(FOLDER / "make_pickles.py")
FEATURES, table = SCRIPT["FEATURES"], SCRIPT["table"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(name):
    return load(FOLDER / name) if name.endswith(".kin") else pickle.loads((FOLDER / name).read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_can_be_stored_again(name, tmp_path):
    model = opened(name)
    model.save(tmp_path / "again.kin")
    for copy in model, load(tmp_path / "again.kin"), pickle.loads(pickle.dumps(model)):
        found = SCRIPT["predictions"](copy)
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype == float:
                assert_allclose(found[key], expected, rtol=1e-10, atol=1e-12, err_msg=key)
            else:
                assert found[key] == expected
        assert copy.get_params(deep=False).keys() == type(copy)().get_params(deep=False).keys()


@pytest.mark.parametrize("name", ["auto.pickle", "command.kin"])
def test_it_does_not_carry_on_its_products_with_y_or_anyones_value(name):
    model, ages = opened(name), table()["age"].to_numpy()
    assert ages.max().tobytes() in (FOLDER / "auto.pickle").read_bytes()
    again = pickle.dumps(model)
    assert b"feature_moments" not in again
    assert ages.max().tobytes() not in again
    assert model._model.training.mean.shape == model._model.feature_scale.shape


def test_it_knows_its_table_less_a_row():
    model = opened("auto.pickle")
    for data, known in (table(), True), (table()[1:], True), (table(1), False):
        seen = model._observe(data[FEATURES], data["score"], task=data["site"])
        assert has_training_rows(model._model, seen) is known


def test_its_survival_curves_end_where_its_baselines_show_that_follow_up_did():
    rows = table(1, 3)
    curves = opened("cox.pickle").predict_survival(rows[FEATURES], [1, 5, 50], rows["site"])
    assert np.isnan(curves).tolist() == [[False, False, True], [False, False, True], [False, True, True]]


def test_results_keep_their_figures_and_print():
    evaluation, comparison = map(opened("objects.pickle").get, ("evaluation", "comparison"))
    assert f"{evaluation.table['estimate'][-1]:.3f}" in str(evaluation)
    assert f"{comparison.error['offset']:#.4g}" in str(comparison)


def test_a_recalibrated_model_keeps_what_was_done():
    assert opened("objects.pickle")["recalibrated"].recalibration_["d"].rows == 60


@pytest.mark.parametrize("name", ["recipe", "average"])
def test_a_users_own_strategy_fits_again_as_it_did(name):
    model, data = opened("objects.pickle")[name], table(0, 60)
    again = clone(model).fit(data[FEATURES], data["score"], data["site"])
    assert_allclose(again.coef_, model.coef_, atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "hierarchical", "offset"])
def test_a_built_in_strategy_that_was_held_as_an_object_fits_as_it_does_today(name):
    model, data = pickle.loads(pickle.dumps(opened("strategies.pickle")[name])), table(0, 60)
    today = clone(model).set_params(strategy=registered("strategy")[name])
    old, new = (one.fit(data[FEATURES], data["score"], data["site"]).coef_ for one in (clone(model), today))
    assert_allclose(old, new, atol=1e-8)
