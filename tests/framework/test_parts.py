"""A plugin's part stores itself, and outlives the plugin."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_equal

from kinlasso import TransferRegressor, load
from kinlasso._interfaces import part as part_module
from kinlasso.plugin import Floats, InputError, Ints, Part, Wrapper

X = np.random.default_rng(0).normal(size=(40, 3))
task = np.arange(40) % 2
y = X[:, 0] + task + 0.1 * X[::-1, 1]


@dataclass(frozen=True, eq=False)
class Support(Part):
    name = "test-support"
    sizes: Ints
    norms: dict[int, Floats]
    note: Any = b"\x00\xff"

    def agrees_with(self, model):
        return len(self.sizes) > 0


def fitted(**fields):
    class Reporting(Wrapper):
        def fit(self, job, tuner):
            fit = super().fit(job, tuner)
            part = {"sizes": (fit.coef != 0).sum(axis=(1, 2)), "norms": {7: np.array([np.inf])}} | fields
            return fit.changed(parts=fit.parts.adding(Support(**part)))

    return TransferRegressor(Reporting("separate")).fit(X, y, task).set_params(strategy="separate")


def test_a_part_comes_back_from_a_file_and_a_pickle(tmp_path):
    model = fitted()
    model.save(tmp_path / "model.kin")
    for again in load(tmp_path / "model.kin"), pickle.loads(pickle.dumps(model)):
        assert_equal(vars(again.parts_[Support]), vars(model.parts_[Support]))
        assert again.parts_[Support].sizes.tolist() == (model.coef_ != 0).sum(axis=1).tolist()


def test_a_part_outlives_its_plugin(tmp_path, monkeypatch):
    model = fitted()
    model.save(tmp_path / "model.kin")
    with monkeypatch.context() as without_plugin:
        without_plugin.delitem(part_module._KINDS, Support.name)
        loaded = load(tmp_path / "model.kin")
        assert Support.name not in [part.name for part in loaded.parts_]
        assert_equal(loaded.predict(X, task), model.predict(X, task))
        loaded.recalibrate(X, y, task).save(tmp_path / "again.kin")
        with pytest.warns(UserWarning, match="lacks these parts.*'test-support'"):
            assert Support not in loaded.recalibrate(X, y, task=2).parts_
    assert_equal(vars(load(tmp_path / "again.kin").parts_[Support]), vars(model.parts_[Support]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"note": {1, 2}}, "one of its parts holds {1, 2}"),
        ({"note": np.array(["text"])}, "one of its parts holds array"),
        ({"sizes": [1, 2]}, "sizes: Input should be an instance of ndarray"),
        ({"sizes": np.arange(0)}, "its part 'test-support' does not fit"),
    ],
)
def test_a_part_that_could_not_be_read_back_is_not_saved(fields, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fitted(**fields).save(tmp_path / "model.kin")
    assert not list(tmp_path.iterdir())


def test_a_part_needs_a_name_of_its_own():
    with pytest.raises(TypeError, match="needs a name"):
        type("Nameless", (Part,), {})
    with pytest.raises(TypeError, match="kinlasso itself uses 'panels'"):
        type("Mine", (Part,), {"name": "panels"})
