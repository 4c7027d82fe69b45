"""Models that format 2 stored. These files never change."""

import json
import runpy
from dataclasses import astuple
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_equal

from kinlasso import load
from kinlasso.plugin import Members, Panels, Scales

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2"
EXPECTED = json.loads((FOLDER / "models.json").read_text(encoding="utf-8"))
SCRIPT = runpy.run_path(FOLDER / "make_models.py")
ROWS, SITES = SCRIPT["ROWS"], SCRIPT["SITES"]


def facts(fitted):
    """All that a user can read off a model, as JSON values."""
    members, panels, scales = map(fitted.parts_.get, (Members, Panels, Scales))
    names = "tasks_", "coef_names_", "coef_", "intercept_", "params_", "pooled_coef_"
    found = {name: getattr(fitted, name) for name in names} | {
        "least loss": fitted.cv_results_["loss"].min(),
        "members": members.members if members else [],
        "panels": panels and astuple(panels),
        "rescaling": scales and scales.by_task,
        "arguments": fitted.get_params(),
        "predict": fitted.predict(ROWS, task=SITES),
    }
    if hasattr(fitted, "predict_survival"):
        found["predict_survival"] = fitted.predict_survival(ROWS, [2, 5], task=SITES)
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_can_be_saved_again(name, tmp_path):
    stored, expected = FOLDER / f"{name}.kin", dict(EXPECTED[name])
    assert stored.read_bytes()[8] == 2
    predictions, arguments = expected.pop("predict"), expected.pop("arguments")
    curves = expected.pop("predict_survival", [])
    load(stored).save(tmp_path / "again.kin")
    for path in stored, tmp_path / "again.kin":
        found = facts(load(path))
        assert_allclose(found["predict"], predictions, rtol=1e-12, atol=1e-12)
        assert_allclose(found.get("predict_survival", []), curves, rtol=1e-12, atol=1e-12)
        assert {key: found["arguments"][key] for key in arguments} == arguments
        assert_equal({key: found[key] for key in expected}, expected)
