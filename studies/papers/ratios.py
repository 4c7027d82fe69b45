"""Generalized Trans-Lasso, Figures 3 and 5 to 9: simple strategies' errors over that of `joint`."""

from itertools import product

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from kinlasso import theory

from .study import panels

QUICK = {"alpha1_steps": 2, "alpha2_steps": 1}
STRATEGIES = ("offset-or-support", "pretraining", "trans-lasso")
SIGMAS = (0.01, 0.1)
# For each π, the paper's figure with a colour scale for each panel, and the one with shared scales.
FIGURES = {(0.10, 0.09, 0.09): (3, 8), (0.15, 0.04, 0.04): (5, 7), (0.05, 0.14, 0.14): (6, 9)}


def ratios(alpha, pi, sigma, strategies):
    setting = theory.Setting(alpha, pi, sigma)
    joint = theory.optimize(setting, "joint").error
    return [theory.optimize(setting, name).error / joint for name in strategies]


def run(study, alpha1_steps=17, alpha2_steps=9):
    alpha1, alpha2 = np.linspace(0.05, 0.45, alpha1_steps), np.linspace(0.1, 0.9, alpha2_steps)
    sizes = list(product(alpha1.tolist(), alpha2.tolist()))

    def maps(pi, sigma, strategies):
        """Strategies × α2 × α1."""
        found = study.each(ratios, [(alpha, pi, sigma, strategies) for alpha in sizes])
        return np.reshape(found, (alpha1_steps, alpha2_steps, -1)).T

    numbers = {}
    for pi, (own, shared) in FIGURES.items():
        rows = [maps(pi, sigma, STRATEGIES) for sigma in SIGMAS]
        study.save_figure(f"trans-lasso-{own}", draw(alpha1, alpha2, pi, rows, shared=False))
        study.save_figure(f"trans-lasso-{shared}", draw(alpha1, alpha2, pi, rows, shared=True))
        for sigma, row in zip(SIGMAS, rows, strict=True):
            for name, ratio in zip(STRATEGIES, row, strict=True):
                numbers[f"pi={pi} sigma={sigma} {name}"] = summary(ratio)
    pi = next(iter(FIGURES))
    numbers[f"pi={pi} sigma=0.5 offset"] = summary(maps(pi, 0.5, ("offset",))[0])
    study.save_numbers(alpha1=alpha1, alpha2=alpha2, **numbers)


def summary(ratio):
    return {"within_10%": np.mean(ratio <= 1.1), "mean": ratio.mean(), "worst": ratio.max(), "ratio": ratio}


def draw(alpha1, alpha2, pi, rows, shared):
    figure, axes = panels(len(rows), len(STRATEGIES), (10, 5.4), sharex=True, sharey=True)
    figure.suptitle(f"ε₂ over that of joint, π = {pi}")
    for line, sigma, row in zip(axes, SIGMAS, rows, strict=True):
        for ax, name, ratio in zip(line, STRATEGIES, row, strict=True):
            scale = LogNorm(1, row.max()) if shared else Normalize(1, ratio.max())
            mesh = ax.pcolormesh(alpha1, alpha2, ratio, norm=scale)
            ax.set(title=f"{name}, σ = {sigma}", xlabel="α₁", ylabel="α₂")
            ax.label_outer()
            if not shared:
                figure.colorbar(mesh, ax=ax)
        if shared:
            figure.colorbar(
                mesh, ax=line, ticks=np.geomspace(1, row.max(), 6), format="{x:.2f}"
            ).minorticks_off()
    return figure
