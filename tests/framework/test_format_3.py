"""Models that format 3 stored. These files never change."""

import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from kinlasso import evaluate, load
from kinlasso._model.provenance import has_training_rows
from kinlasso.plugin import InputError

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-3"
EXPECTED = json.loads((FOLDER / "predictions.json").read_text(encoding="utf-8"))
SCRIPT = runpy.run_path(FOLDER / "make_models.py")
FEATURES, table = SCRIPT["FEATURES"], SCRIPT["table"]


@pytest.fixture(params=["as stored", "saved again"])
def opened(request, tmp_path):
    def read(name):
        assert (FOLDER / name).read_bytes()[8] == 3
        load(FOLDER / name).save(tmp_path / name)
        return load((FOLDER if request.param == "as stored" else tmp_path) / name)

    return read


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_as_it_did(name, opened):
    found = SCRIPT["predictions"](opened(name))
    for key in EXPECTED[name].keys() - {"predict"}:
        assert_allclose(found[key], EXPECTED[name][key], rtol=1e-10, atol=1e-12, err_msg=key)


def test_it_keeps_how_its_table_was_read(opened):
    model = opened("panel.kin")._model
    assert (model.event, model.schema.codes, model.schema.as_is) == ("ill", (("lab", -9999),), ("dose",))
    assert (model.training.weight_kind, model.training.groups_column) == ("sampling", "patient_id")
    assert model.schema.levels["patient_id"] == ()


def test_it_knows_its_rows_by_the_columns_of_its_panel(opened):
    model, data = opened("panel.kin"), table()[10:]
    used = {name.partition("=")[0] for name in model.coef_names_[model.coef_.any(axis=0)]}
    with pytest.raises(InputError, match=r"fitted to.*features were chosen among more columns"):
        evaluate(model, data.select(used), data["state"], data["site"], sample_weight=1, groups=False)


def test_it_knows_its_follow_up_and_half_of_its_rows(opened):
    model, rows = opened("cox.kin"), table(1, 3)
    curves = model.predict_survival(rows[FEATURES], [1, 1.01, 6, 6.01], rows["site"])
    assert np.isnan(curves).sum(axis=1).tolist() == [1, 1, 3]
    for data, known in (table()[::2], True), (pl.concat([table(1), table(2)]), False):
        seen = model._observe(data[FEATURES], data["time", "died"], task=data["site"])
        assert has_training_rows(model._model, seen) is known
