"""Plugins written against release 0.1 find what they found there. The programs and results never change."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest

from kinlasso import TransferRegressor

FOLDER = Path(__file__).parents[1] / "fixtures" / "release-0.1"
EXPECTED = json.loads((FOLDER / "programs.json").read_text(encoding="utf-8"))


@pytest.fixture
def programs(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("released_programs")


def leaves(value, place=()):
    """The numbers of a nested structure, by their place in it. None counts as an empty list."""
    value = [] if value is None else value
    if not isinstance(value, dict | list):
        return {place: value}
    items = value.items() if isinstance(value, dict) else [("length", len(value)), *enumerate(value)]
    return {inner: leaf for key, item in items for inner, leaf in leaves(item, (*place, key)).items()}


@pytest.mark.full
@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_program_finds_the_released_results(name, programs):
    expected, found = leaves(EXPECTED[name]), leaves(programs.run(name))
    # GAMTL is not convex and stops after some rounds, so its result depends a little on the solver's steps.
    tolerance = 5e-3 if "gamtl" in name else 1e-4
    # A mapping, such as `params_`, may have gained keys.
    found = {place: found[place] for place in expected if place in found}
    assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("plugin", ["tuner", "tuner that refits", "criterion"])
def test_the_default_strategy_learns_with_a_released_plugin(plugin, programs):
    data = importlib.import_module("released_data")
    settings = {
        "tuner": {"tuner": programs.Corners()},
        "tuner that refits": {"tuner": programs.Corners(conclude=False)},
        "criterion": {"criterion": programs.Charged()},
    }
    model = TransferRegressor("auto", cv=data.FOLDS, **settings[plugin]).fit(*data.TRAINING)
    X, y, task = data.sample(2, (200, 200, 200))
    # The noise has a variance of 0.49, and the signal one of 7.6.
    assert np.mean((model.predict(X, task) - y) ** 2) < 1
    if plugin == "criterion":
        plain = TransferRegressor("auto", cv=data.FOLDS).fit(*data.TRAINING)
        assert model.cv_results_["loss"].min() != pytest.approx(plain.cv_results_["loss"].min())
    else:
        assert model.tuner.seen["lambdas"]
