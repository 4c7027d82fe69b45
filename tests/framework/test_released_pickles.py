"""Estimators that release 0.1 pickled. These files never change; a later release adds its own."""

import importlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from kinlasso import load

FOLDER = Path(__file__).parents[1] / "fixtures" / "release-0.1"
EXPECTED = json.loads((FOLDER / "pickles.json").read_text(encoding="utf-8"))
PREDICTIONS = EXPECTED["predictions"]
SLOW_TO_COMPILE = {"penalty", "mtrl", "mtfl", "data-shared"}
DEFAULT_STRATEGY = {"auto", "classifier"}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("released_pickles")


def opened(name):
    return pickle.loads((FOLDER / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_predicts_as_it_did_and_can_be_pickled_again(name, script):
    model = opened(name)
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(script.predictions(name, copy), PREDICTIONS[name], rtol=1e-10)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_prints_and_has_every_argument_of_a_new_estimator(name):
    model = opened(name)
    assert "Transfer" in repr(model)
    model = model[-1] if name == "pipeline" else model
    assert model.get_params(deep=False).keys() == type(model)().get_params(deep=False).keys()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_can_be_saved_as_a_model_file(name, script, tmp_path):
    model = opened(name)
    (model[-1] if name == "pipeline" else model).save(tmp_path / "model.kin")
    loaded = load(tmp_path / "model.kin")
    if name == "pipeline":
        loaded = Pipeline([*model.steps[:-1], ("loaded", loaded)])
    assert_allclose(script.predictions(name, loaded), PREDICTIONS[name], rtol=1e-10)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW_TO_COMPILE)) for name in PREDICTIONS]
)
def test_a_clone_can_be_fitted_again(name, script):
    X, y, task = script.inputs(name, script.TRAINING)
    found = script.predictions(name, clone(opened(name)).fit(X, y, **task))
    if name in DEFAULT_STRATEGY:  # A release may improve the default, so only the signal must be the same.
        assert np.mean((found - PREDICTIONS[name]) ** 2) < 0.15 * np.var(PREDICTIONS[name])
    elif name == "optuna":  # Another version of Optuna may draw other trials.
        assert np.mean((found - PREDICTIONS[name]) ** 2) < 0.05 * np.var(PREDICTIONS[name])
    else:
        assert_allclose(found, PREDICTIONS[name], atol=5e-3 if name == "gamtl" else 1e-3)


def test_a_study_keeps_its_trials():
    assert [[trial.params, trial.value] for trial in opened("optuna").study_.trials] == EXPECTED["trials"]


def test_a_comparison_keeps_its_fields_and_prints():
    comparison, expected = opened("comparison"), EXPECTED["comparison"]
    assert json.loads(json.dumps({name: getattr(comparison, name) for name in expected})) == expected
    assert expected["verdict"] in str(comparison)
    assert f"{expected['error']['trans-lasso']:#.4g}" in str(comparison)
