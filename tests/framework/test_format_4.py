"""Models that format 4 stored. A part or a field that is added to the format brings a file of its own."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from kinlasso import load

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-4"
EXPECTED = json.loads((FOLDER / "predictions.json").read_text(encoding="utf-8"))
SCRIPT = runpy.run_path(FOLDER / "make_models.py")
predictions, X = SCRIPT["predictions"], SCRIPT["X"][:5]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_can_be_stored_again(name, tmp_path):
    path = FOLDER / name
    assert b"KINLASSO\x04" in path.read_bytes()
    model = load(path) if path.suffix == ".kin" else pickle.loads(path.read_bytes())
    model.save(tmp_path / "again.kin")
    for copy in model, load(tmp_path / "again.kin"), pickle.loads(pickle.dumps(model)):
        parts = sorted([*(part.name for part in copy.parts_), *copy.parts_.unknown])
        found = predictions(copy) | {"parts": parts}
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype == float:
                assert_allclose(found[key], expected, rtol=1e-10, atol=1e-12, err_msg=key)
            else:
                assert found[key] == expected, key


def test_the_table_of_an_ordinal_model_scores_a_row_by_hand():
    model = load(FOLDER / "ordinal.kin")
    table = model.coef_table()
    assert table["feature"][:2].tolist() == ["(threshold mild|moderate)", "(threshold moderate|severe)"]
    thresholds, coef = np.split(table["coefficient"][table["task"] == "b"], [2])
    at_most = expit(thresholds - (model.design_matrix(X) @ coef)[:, None])
    assert_allclose(at_most, model.predict_proba(X, "b").cumsum(axis=1)[:, :2])
