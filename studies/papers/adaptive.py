"""Beyond the generalized Trans-Lasso paper: adaptive weights in its settings, in theory and in simulation."""

from itertools import product

import numpy as np

from kinlasso import TransferRegressor, theory
from kinlasso.datasets import make_two_stage

from .simulation import AS_IN_THE_PAPER
from .study import panels

QUICK = {"n_features": 100, "draws": 2, "settings": 1}
SHARES = (0.10, 0.09, 0.09), (0.15, 0.04, 0.04), (0.05, 0.14, 0.14)
SETTINGS = [((alpha1, 0.8), *rest) for *rest, alpha1 in product(SHARES, (0.1, 0.01), (0.2, 0.4, 0.6))]
STRATEGIES = "joint", "adaptive"


def forecasts(alpha, pi, sigma):
    return [vars(theory.optimize(theory.Setting(alpha, pi, sigma), name)) for name in STRATEGIES]


def simulate(alpha, pi, sigma, n_features, seed, choices):
    """ε2 of each strategy on one draw, at the hyperparameters that the theory chose."""
    data = make_two_stage(n_features, alpha=alpha, pi=pi, sigma=sigma, random_state=seed)
    pooled = TransferRegressor("pooled", params={"lambda_pool": choices[0]["lambda1"] / len(data.y)})
    pooled.set_params(**AS_IN_THE_PAPER).fit(data.X, data.y, task=data.task)
    X, y = data.X[data.task == 0], data.y[data.task == 0]
    errors = []
    for name, choice in zip(STRATEGIES, choices, strict=True):
        params = {key: choice[key] for key in ("kappa", "gamma", "epsilon") if key in choice}
        params["lambda_task"] = choice["lambda2"] / len(y)
        if name == "joint":
            params["delta"] = choice["delta_lambda"] / choice["lambda2"]
        model = TransferRegressor(name, params=params, pretrained=pooled, **AS_IN_THE_PAPER).fit(X, y)
        errors.append(alpha[0] * (np.mean((model.coef_[0] - data.coef[0]) ** 2) + sigma**2))
    return errors


def run(study, n_features=2000, draws=12, settings=18):
    chosen = SETTINGS[:settings]
    best = study.each(forecasts, chosen)
    jobs = [
        (*setting, n_features, 1000 * draw + k, [one["params"] for one in best[k]])
        for k, setting in enumerate(chosen)
        for draw in range(draws)
    ]
    errors = np.reshape(study.each(simulate, jobs), (len(chosen), draws, len(STRATEGIES)))
    expected = np.array([[one["error"] for one in pair] for pair in best])
    mean, bar = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(draws)
    figure, axes = panels(1, 2, (9, 4))
    left, right = axes.flat
    left.errorbar(expected[:, 1], mean[:, 1], bar[:, 1], fmt="o", markersize=4, capsize=3, linewidth=1)
    left.axline((0.01, 0.01), (0.02, 0.02), color="grey", linewidth=1)
    left.set(xscale="log", yscale="log", xlabel="ε₂ of adaptive, in theory", ylabel="in simulation")
    right.plot(expected[:, 0], expected[:, 1] / expected[:, 0], "o", label="theory")
    right.plot(expected[:, 0], mean[:, 1] / mean[:, 0], "x", label="simulation")
    right.axhline(1, color="grey", linewidth=1)
    right.set(xscale="log", xlabel="ε₂ of joint, in theory", ylabel="ε₂ of adaptive over that of joint")
    right.legend()
    study.save_figure("adaptive", figure)
    study.save_numbers(
        n_features=n_features,
        draws=draws,
        settings=[str(setting) for setting in chosen],
        ratio_in_theory=expected[:, 1] / expected[:, 0],
        ratio_in_simulation=mean[:, 1] / mean[:, 0],
        standard_errors_from_theory=(mean[:, 1] - expected[:, 1]) / bar[:, 1],
        simulation_over_theory=mean[:, 1] / expected[:, 1],
        **{name: [pair[1]["params"][name] for pair in best] for name in ("kappa", "gamma", "epsilon")},
    )
