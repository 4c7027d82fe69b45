"""What a study records of each path, and the study of error against features."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from kinlasso import TransferRegressor
from kinlasso._cli import app
from kinlasso.plugin import InputError
from kinlasso_plugins.tuners import Optuna


def data():
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(90, 20)), np.arange(90) % 3
    return X, X[:, :4] @ [3, 2, 1, 0.5] + rng.normal(size=90), task


def test_a_penaltys_whole_interval_is_searched():
    model = TransferRegressor("trans-lasso", penalty="elastic-net", tuner=Optuna(8)).fit(*data())
    assert len({trial.params["l1_ratio"] for trial in model.study_.trials}) == 8


def test_the_recorded_features_are_those_of_a_fit_at_that_lambda():
    X, y, _ = data()
    about = TransferRegressor("separate", tuner=Optuna(1)).fit(X, y).study_.best_trial.user_attrs
    for step in (2, 6, 11):
        refit = TransferRegressor("separate", params={"lambda_task": about["lambdas"][step]}).fit(X, y)
        assert np.count_nonzero(refit.coef_) == about["features"][step]
    assert about["losses"][about["best_step"]] == min(about["losses"])


def test_the_front_and_the_model_chosen_from_it(tmp_path):
    tuner = Optuna(6, pareto=True, storage=tmp_path / "study")
    model = TransferRegressor("offset", tuner=tuner).fit(*data())
    points = np.array([trial.values for trial in model.study_.trials])
    front = np.unique([trial.values for trial in model.study_.best_trials], axis=0)
    assert len(front) > 3
    for loss, features in front:
        assert loss == points[points[:, 1] <= features, 0].min()
    capped = model.set_params(max_features=3).fit(*data())
    assert capped.coef_.any(axis=0).sum() == front[front[:, 1] <= 3][0, 1] > 0
    with pytest.raises(InputError, match="pareto"):
        TransferRegressor("offset", tuner=Optuna(6, storage=tmp_path / "study")).fit(*data())


def test_the_command_prints_the_front(tmp_path):
    X, y, task = data()
    pd.DataFrame(X).add_prefix("x").assign(y=y, site=task).to_csv(tmp_path / "t.csv", index=False)
    flags = [
        "--y",
        "y",
        "--task",
        "site",
        "--strategy",
        "offset",
        "--trials",
        "3",
        "--pareto",
        "-o",
        str(tmp_path / "m"),
    ]
    lines = (
        CliRunner()
        .invoke(app, ["tune", str(tmp_path / "t.csv"), *flags])
        .stdout.partition("\n\n")[0]
        .splitlines()
    )
    counts, losses = np.array([line.split()[:2] for line in lines[1:]], float).T
    assert (np.diff(counts) > 0).all()
    assert (np.diff(losses) < 0).all()
