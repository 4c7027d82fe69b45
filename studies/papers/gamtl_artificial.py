"""GAMTL, Figures 2 and 3: the error against the number of rows, and the links that are recovered."""

from itertools import product

import numpy as np

from kinlasso import TransferRegressor
from kinlasso.datasets import make_gamtl

from .study import panels

QUICK = {"runs": 2, "tunings": 1, "sizes": 1, "folds": 2, "tol": 1e-3}
STRATEGIES = "separate", "group-lasso", "amtl", "gamtl"
AS_IN_THE_PAPER = {"standardize": False, "fit_intercept": False}


def nmse(predicted, y):
    """The authors' measure, for rows × tasks: it divides by each task's deviation, not its variance."""
    return np.mean((predicted - y) ** 2 / y.std(axis=0))


def trial(n_rows, seed, strategy, params, folds, tol):
    """Fit to 70% of each task's rows, tuning what `params` leaves open, and test on the rest."""
    data = make_gamtl(n_rows, random_state=seed)
    train = np.arange(len(data.y)) % n_rows < round(0.7 * n_rows)
    model = TransferRegressor(strategy, params=params, feature_groups=data.feature_groups, cv=folds, tol=tol)
    model.set_params(**AS_IN_THE_PAPER).fit(data.X[train], data.y[train], task=data.task[train])
    predicted = model.predict(data.X[~train], task=data.task[~train])
    error = nmse(*(values.reshape(len(data.coef), -1).T for values in (predicted, data.y[~train])))
    reusable = {name: value for name, value in model.params_.items() if name != "lambda_task"}
    return {"nmse": error, "params": reusable, "links": model.links_, "coef": model.coef_}


def run(study, runs=30, tunings=3, sizes=8, folds=5, tol=1e-5):
    """Each run draws new data. The first `tunings` runs tune everything, later ones only `lambda_task`."""
    rows = np.linspace(100, 30, sizes).round().astype(int)[::-1].tolist()
    found = {}
    for seeds in (range(tunings), range(tunings, runs)):
        keys = list(product(rows, seeds, STRATEGIES))
        jobs = [
            (n, seed, name, found[n, seed % tunings, name]["params"] if seed >= tunings else None, folds, tol)
            for n, seed, name in keys
        ]
        found |= zip(keys, study.each(trial, jobs), strict=True)

    def gather(name, key):
        """Sizes × runs × …"""
        return np.array([[found[n, seed, name][key] for seed in range(runs)] for n in rows])

    errors = {name: gather(name, "nmse") for name in STRATEGIES}
    numbers = {
        name: {
            "mean": own.mean(axis=1),
            "deviation": own.std(axis=1, ddof=1),
            "runs_won_by_gamtl": np.sum(errors["gamtl"] < own, axis=1),
        }
        for name, own in errors.items()
    }
    study.save_figure("gamtl-2", draw_errors(rows, numbers))

    links, coef = gather("gamtl", "links"), gather("gamtl", "coef")
    truth = np.array([make_gamtl(random_state=seed).links for seed in range(runs)])
    shown = {f"{n} rows": links[rows.index(n), 0] for n in (30, 70, 100) if n in rows}
    study.save_figure("gamtl-3", draw_links({"true": truth[0], **shown}))
    norms = np.linalg.norm(coef.reshape(*coef.shape[:3], 2, -1), axis=-1)
    flow = links * np.swapaxes(norms, -1, -2)[..., None]
    parts = {"true": truth > 0, "reversed": np.swapaxes(truth, -1, -2) > 0}
    shares = {
        f"share_of_{title}": {name: share(amount, part) for name, part in parts.items()}
        for title, amount in {"links": links, "flow": flow}.items()
    }
    study.save_numbers(runs=runs, tunings=tunings, folds=folds, tol=tol, rows=rows, **numbers, **shares)


def share(amount, part):
    """For each size, the share of the total over all runs that lies in a part of B."""
    return np.sum(amount * part, axis=(1, 2, 3, 4)) / amount.sum(axis=(1, 2, 3, 4))


def draw_errors(rows, numbers):
    figure, ((ax,),) = panels(1, 1, (7, 4))
    for shift, (name, own) in zip(np.linspace(-0.9, 0.9, len(numbers)), numbers.items(), strict=True):
        ax.errorbar(
            rows + shift, own["mean"], own["deviation"], marker="o", markersize=4, capsize=2, label=name
        )
    ax.set(xlabel="rows per task, 70% of them for training", ylabel="NMSE", yscale="log")
    ax.set_ylim(bottom=min(own["mean"].min() for own in numbers.values()) / 2)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.legend()
    return figure


def draw_links(matrices):
    figure, axes = panels(2, len(matrices), (10, 4.8), sharex=True, sharey=True)
    for column, (title, links) in zip(axes.T, matrices.items(), strict=True):
        for group, ax in enumerate(column):
            image = ax.imshow(
                links[group], cmap="Blues", vmin=0, vmax=matrices["true"].max(), extent=(0.5, 8.5, 8.5, 0.5)
            )
            ax.set(title=f"B{'¹²'[group]}, {title}", xlabel="receiver", ylabel="giver")
            ax.set(xticks=range(1, 9), yticks=range(1, 9))
            ax.label_outer()
    figure.colorbar(image, ax=axes, shrink=0.8, extend="max")
    return figure
