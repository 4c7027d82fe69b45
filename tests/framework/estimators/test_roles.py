"""A model from the command line finds its columns in a data frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kinlasso import load
from kinlasso._cli.options import Options
from kinlasso._cli.request import read_request
from kinlasso.plugin import InputError
from samples import related


def made(folder, family, npz=False):
    X, y, task = related(family, features=4)
    rest = {"site": task + 7, "out": y, "exposure": np.linspace(0, 1, len(y)), "w": 1 + task % 2}
    frame = pd.DataFrame(rest | dict(zip("abcd", X.T, strict=True)))
    frame.to_csv(folder / "data.csv", index=False)
    sparse.save_npz(folder / "X.npz", sparse.csr_array(X))
    files = {"data": folder / "X.npz", "rows": folder / "data.csv"} if npz else {"data": folder / "data.csv"}
    request = read_request(Options(**files, y=["out"], task="site", offset="exposure", weight="w"))
    fitted = request.estimator(strategy="separate", params={"lambda_task": 0.05}).fit(**request.arguments)
    request.save(fitted, folder / "model.kin")
    model = load(folder / "model.kin")
    return model, frame, (X * model.coef_[task]).sum(axis=1) + model.intercept_[task]


@pytest.mark.parametrize("npz", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_task_and_the_offset_are_found(tmp_path, npz):
    model, frame, eta = made(tmp_path, "gaussian", npz)
    for X in frame, frame.drop(columns=["out", "w"]), pl.scan_csv(tmp_path / "data.csv"):
        assert_allclose(model.predict(X), eta + frame.exposure)
    unexplained = np.square(frame.out - eta - frame.exposure).mean() / np.var(frame.out)
    assert model.score(frame, frame.out) == pytest.approx(1 - unexplained)


def test_a_classifier_finds_them(tmp_path):
    model, frame, eta = made(tmp_path, "logistic")
    assert_allclose(model.predict_proba(frame)[:, 1], 1 / (1 + np.exp(-eta - frame.exposure)))


def test_arguments_take_precedence_and_a_missing_column_is_named(tmp_path):
    model, frame, eta = made(tmp_path, "gaussian")
    given = {"task": frame.site, "offset": np.zeros(len(frame))}
    for X in frame.assign(site=7), frame[list("abcd")], frame[list("abcd")].to_numpy():
        assert_allclose(model.predict(X, **given), eta)
    for column in "site", "exposure":
        with pytest.raises(InputError, match=f"Keep the column '{column}'"):
            model.predict(frame.drop(columns=column))
