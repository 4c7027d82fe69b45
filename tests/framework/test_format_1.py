"""Models that format 1 stored. These files never change; a later format adds its own."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from kinlasso import evaluate, load

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
EXPECTED = json.loads((FOLDER / "models.json").read_text(encoding="utf-8"))
ROWS = pl.DataFrame(
    {"site": ["b", "a", "c"], "x0": [0.5, None, -1], "x1": [1.0, 2, 0.25], "sex": ["f", "m", None]}
)


def facts(model):
    """All that a user can read off a model, with arrays as lists."""
    task = {} if model.tasks_[0] == "y" else {"task": ROWS["site"]}
    methods = [name for name in ("predict", "predict_proba", "predict_survival") if hasattr(model, name)]
    found = {name: getattr(model, name)(ROWS, **task) for name in methods}
    for name in "tasks_", "coef_names_", "coef_", "intercept_", "pooled_coef_", "links_", "sources_":
        found[name] = getattr(model, name)
    found |= {"least loss": model.cv_results_["loss"].min(), "strategy": model.strategy}
    return {name: np.asarray(value).tolist() for name, value in found.items()} | {"params_": model.params_}


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_can_be_saved_again(name, tmp_path):
    load(FOLDER / f"{name}.kin").save(tmp_path / "again.kin")
    for path in FOLDER / f"{name}.kin", tmp_path / "again.kin":
        found = facts(load(path))
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype == float:
                assert_allclose(found[key], expected, rtol=1e-12, atol=1e-14, err_msg=key)
            else:
                assert found[key] == expected, key


@pytest.mark.filterwarnings("ignore:Filled")
def test_a_survival_model_still_counts_durations_in_nanoseconds():
    model, times = load(FOLDER / "cox.kin"), np.array([1, 2])
    curves = model.predict_survival(ROWS, times.astype("timedelta64[ns]"), ROWS["site"])
    assert_allclose(curves, model.predict_survival(ROWS, times, ROWS["site"]))
    assert curves.min() < 0.9


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.to_numpy(structured=True)])
def test_it_is_judged_on_durations_in_nanoseconds_too(form):
    model, rows = load(FOLDER / "cox.kin"), pl.concat([ROWS] * 4)
    y = pl.DataFrame({"time": [1, 2, 1, 3] * 3, "event": [1, 1, 0] * 2 + [0, 1, 1] * 2})
    durations = form(y.cast({"time": pl.Duration("ns")}))
    found, expected = (evaluate(model, rows, one, rows["site"]).table for one in (durations, y))
    assert_allclose(found["estimate"], expected["estimate"])
