"""Generalized Trans-Lasso, Figure 1: the theory against fits to simulated data."""

from itertools import product

import numpy as np

from kinlasso import TransferRegressor, theory
from kinlasso.datasets import make_two_stage

from .study import panels

QUICK = {"n_features": 100, "draws": 2, "markers": 2, "points": 2}
SHARES = (0.10, 0.09, 0.09), (0.15, 0.04, 0.04)
TARGET_SIZES = 0.2, 0.4, 0.6
KAPPAS = 0.0, 0.2, 0.5, 1.0
SIGMA = 0.1
AS_IN_THE_PAPER = {"standardize": False, "fit_intercept": False, "tol": 1e-5}


def forecasts(alpha, pi, steps):
    """For each κ and then each Δλ, the theory's optimum over λ2."""
    setting = theory.Setting(alpha, pi, SIGMA)
    return [
        theory.optimize(setting, "joint", {"kappa": kappa, "delta_lambda": step})
        for kappa, step in product(KAPPAS, steps)
    ]


def simulate(alpha, pi, n_features, seed, choices):
    """ε2 on one draw, for each choice of hyperparameters. The true coefficients give it exactly."""
    data = make_two_stage(n_features, alpha=alpha, pi=pi, sigma=SIGMA, random_state=seed)
    pooled = TransferRegressor("pooled", params={"lambda_pool": choices[0]["lambda1"] / len(data.y)})
    pooled.set_params(**AS_IN_THE_PAPER).fit(data.X, data.y, task=data.task)
    X, y = data.X[data.task == 0], data.y[data.task == 0]
    errors = []
    for choice in choices:
        params = {
            "lambda_task": choice["lambda2"] / len(y),
            "kappa": choice["kappa"],
            "delta": choice["delta_lambda"] / choice["lambda2"],
        }
        model = TransferRegressor("joint", params=params, pretrained=pooled, **AS_IN_THE_PAPER).fit(X, y)
        errors.append(alpha[0] * (np.mean((model.coef_[0] - data.coef[0]) ** 2) + SIGMA**2))
    return errors


def run(study, n_features=4000, draws=12, markers=3, points=25):
    steps, fine = np.linspace(0, 0.1, markers).tolist(), (0.1 * np.linspace(0, 1, points) ** 2).tolist()
    figure, axes = panels(len(SHARES), len(TARGET_SIZES), (10, 6), sharex=True)
    numbers, scores = {}, []
    for panel, (ax, (pi, alpha1)) in enumerate(zip(axes.flat, product(SHARES, TARGET_SIZES), strict=True)):
        alpha = alpha1, 0.8
        marked = forecasts(alpha, pi, steps)
        choices = [forecast.params for forecast in marked]
        errors = study.each(
            simulate, [(alpha, pi, n_features, 1000 * d + panel, choices) for d in range(draws)]
        )
        errors = np.reshape(errors, (draws, len(KAPPAS), markers))
        mean, bar = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(draws)
        expected = np.reshape([forecast.error for forecast in marked], mean.shape)
        curves = np.reshape([forecast.error for forecast in forecasts(alpha, pi, fine)], (len(KAPPAS), -1))
        for k, kappa in enumerate(KAPPAS):
            ax.plot(fine, curves[k], f"C{k}", label=f"κ = {kappa}")
            ax.errorbar(steps, mean[k], bar[k], fmt=f"C{k}o", markersize=4, capsize=3, linewidth=1)
        ax.set_title(f"α₁ = {alpha1}, π = {pi}", fontsize=11)
        numbers[f"alpha1={alpha1} pi={pi}"] = {"theory": expected, "simulated": mean, "standard_error": bar}
        scores.append([np.abs(mean - expected) / bar, np.abs(mean / expected - 1)])
    figure.supxlabel("Δλ")
    figure.supylabel("ε₂")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(KAPPAS))
    study.save_figure("trans-lasso-1", figure)
    deviations, relative = np.swapaxes(scores, 0, 1)
    study.save_numbers(
        n_features=n_features,
        draws=draws,
        kappa=KAPPAS,
        delta_lambda=steps,
        within_two_standard_errors=np.mean(deviations < 2),
        most_standard_errors=deviations.max(),
        mean_relative_difference=relative.mean(),
        **numbers,
    )
