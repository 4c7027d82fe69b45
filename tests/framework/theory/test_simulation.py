"""The theory against kinlasso's own fits."""

import numpy as np
import pytest

from kinlasso import TransferRegressor, theory
from kinlasso.datasets import make_two_stage

SETTING = {"alpha": (0.5, 0.3, 0.9), "pi": (0.12, 0.05, 0.1, 0.02), "sigma": (0.2, 0.5, 0.1)}


def fitted_errors(seed, lambda1, lambda2, kappa, delta):
    data = make_two_stage(300, random_state=seed, **SETTING)
    rows = np.bincount(data.task)
    params = {
        "lambda_pool": lambda1 / rows.sum(),
        "lambda_task": lambda2 / rows[0],
        "kappa": kappa,
        "delta": delta,
    }
    model = TransferRegressor("joint", params=params, target=0, standardize=False, fit_intercept=False)
    model.fit(data.X, data.y, task=data.task)

    def errors(coef):
        return np.array(SETTING["alpha"]) * (np.mean((coef - data.coef) ** 2, axis=1) + data.noise**2)

    return errors(model.coef_[0])[0], errors(model.pooled_coef_).sum()


@pytest.mark.full
@pytest.mark.parametrize(("kappa", "delta"), [(0, 3), (0.6, 1), (1.3, 0), (0.5, np.inf)])
def test_three_unequal_tasks_agree_within_sampling_error(kappa, delta):
    params = {"lambda1": 0.3, "lambda2": 0.1, "kappa": kappa, "delta": delta}
    forecast = theory.optimize(theory.Setting(**SETTING), "joint", params)
    draws = np.array([fitted_errors(seed, **params) for seed in range(50)])
    error_bar = draws.std(axis=0, ddof=1) / np.sqrt(len(draws))
    assert np.all(error_bar < 0.025 * draws.mean(axis=0))
    assert np.all(np.abs(draws.mean(axis=0) - [forecast.error, forecast.pooled_error]) < 3 * error_bar)
