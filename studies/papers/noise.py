"""Generalized Trans-Lasso, Figure 2: each strategy's least error and best hyperparameters, against noise."""

from itertools import product

import numpy as np
from matplotlib.patches import Patch

from kinlasso import theory

from .study import panels

QUICK = {"levels": 2}
TARGET_SIZES = (0.2, 0.3, 0.4)
STYLES = {"support": "C2-", "offset": "C3-", "joint": "C0--", "global": "k:", "trans-lasso": "C1-."}
LABELS = {"error": "ε₂", "lambda1": "λ₁", "lambda2": "λ₂", "kappa": "κ", "delta_lambda": "Δλ"}
SHADES = {"support": "#e0f2e0", "offset": "#fbe5e3"}


def optima(alpha1, sigma, strategy):
    best = theory.optimize(theory.Setting((alpha1, 0.8), (0.10, 0.09, 0.09), sigma), strategy)
    return {"error": best.error, **best.params}


def run(study, levels=21):
    sigmas = np.geomspace(0.01, 0.5, levels)
    jobs = list(product(TARGET_SIZES, sigmas.tolist(), STYLES))
    curves = {alpha1: {name: {key: [] for key in LABELS} for name in STYLES} for alpha1 in TARGET_SIZES}
    for (alpha1, _, name), best in zip(jobs, study.each(optima, jobs), strict=True):
        for key in LABELS:
            curves[alpha1][name][key].append(best[key])
    study.save_numbers(sigma=sigmas, **{f"alpha1={alpha1}": curves[alpha1] for alpha1 in TARGET_SIZES})
    study.save_figure("trans-lasso-2", draw(sigmas, curves))


def draw(sigmas, curves):
    figure, axes = panels(len(LABELS), len(curves), (10, 10), sharex=True, sharey="row")
    edges = np.r_[sigmas[0], np.sqrt(sigmas[1:] * sigmas[:-1]), sigmas[-1]]
    for column, (alpha1, by_name) in zip(axes.T, curves.items(), strict=True):
        column[0].set_title(f"α = ({alpha1}, 0.8)")
        column[-1].set(xlabel="σ", xscale="log", xlim=(sigmas[0], sigmas[-1]))
        column[-1].xaxis.set(major_formatter="{x:g}", minor_formatter="", ticks=[0.01, 0.03, 0.1, 0.3])
        for ax, key in zip(column, LABELS, strict=True):
            for i in range(len(sigmas)):
                better = min(SHADES, key=lambda name: by_name[name]["error"][i])
                ax.axvspan(edges[i], edges[i + 1], color=SHADES[better], linewidth=0)
            for name, style in STYLES.items():
                ax.plot(sigmas, by_name[name][key], style, label=name)
    for ax in axes[[0, 2], 0]:
        ax.set_yscale("log")
    for ax, label in zip(axes[:, 0], LABELS.values(), strict=True):
        ax.set_ylabel(label)
    shades = [Patch(color=shade, label=f"{name} is the better") for name, shade in SHADES.items()]
    figure.legend(handles=[*axes[0, 0].lines, *shades], loc="outside upper center", ncols=4)
    return figure
