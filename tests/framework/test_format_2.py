"""Models that format 2 stored. A field that is added to the format brings a file of its own."""

import json
import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_equal

from kinlasso import load

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2"
EXPECTED = json.loads((FOLDER / "models.json").read_text(encoding="utf-8"))
facts = runpy.run_path(FOLDER / "make_models.py")["facts"]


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
