"""GAMTL, Figures 2 and 3: the error against the number of rows, and the links that are recovered."""

from itertools import product

import numpy as np

from kinlasso import TransferRegressor
from kinlasso.datasets import make_gamtl

from .study import panels

QUICK = {"runs": 2, "sizes": 1, "folds": 2}
STRATEGIES = "separate", "group-lasso", "amtl", "gamtl"


def nmse(predicted, y):
    """The authors' measure, for rows × tasks: it divides by each task's deviation, not its variance."""
    return np.mean((predicted - y) ** 2 / y.std(axis=0))


def trial(n_rows, seed, strategy, folds):
    """Tune and fit on 70% of each task's rows: the NMSE on the rest, and the links."""
    data = make_gamtl(n_rows, random_state=seed)
    train = np.arange(len(data.y)) % n_rows < round(0.7 * n_rows)
    model = TransferRegressor(strategy, feature_groups=data.feature_groups, cv=folds, fit_intercept=False)
    model.set_params(standardize=False).fit(data.X[train], data.y[train], task=data.task[train])
    predicted = model.predict(data.X[~train], task=data.task[~train])
    return nmse(
        *(values.reshape(len(data.coef), -1).T for values in (predicted, data.y[~train]))
    ), model.links_


def run(study, runs=10, sizes=8, folds=3):
    rows = np.linspace(100, 30, sizes).round().astype(int)[::-1].tolist()
    jobs = list(product(rows, range(runs), STRATEGIES, [folds]))
    found = dict(zip(jobs, study.each(trial, jobs), strict=True))
    errors = np.reshape([error for error, _ in found.values()], (sizes, runs, -1)).T

    figure, ((ax,),) = panels(1, 1, (6.5, 4))
    numbers = {}
    for name, own in zip(STRATEGIES, errors, strict=True):
        mean, deviation = own.mean(axis=0), own.std(axis=0, ddof=1)
        ax.errorbar(rows, mean, deviation, marker="o", markersize=4, capsize=3, label=name)
        beaten = np.sum(errors[-1] < own, axis=0)
        numbers[name] = {"mean": mean, "deviation": deviation, "runs_won_by_gamtl": beaten}
    ax.set(xlabel="rows per task, 70% of them for training", ylabel="NMSE", yscale="log")
    ax.legend()
    study.save_figure("gamtl-2", figure)

    links = {n: np.array([found[n, seed, "gamtl", folds][1] for seed in range(runs)]) for n in rows}
    truth = np.array([make_gamtl(random_state=seed).links for seed in range(runs)])
    shown = {f"{n} rows": links[n][0] for n in rows if n in (30, 70, 100)}
    study.save_figure("gamtl-3", draw_links({"true": truth[0], **shown}))
    parts = {"true": truth > 0, "reversed": np.swapaxes(truth, 2, 3) > 0}
    shares = {name: [np.mean(share(links[n], part)) for n in rows] for name, part in parts.items()}
    study.save_numbers(runs=runs, folds=folds, rows=rows, **numbers, share_of_links=shares)


def share(links, part):
    """In each run, the share of the sum of B that lies in a part."""
    return np.sum(links * part, axis=(1, 2, 3)) / np.maximum(links.sum(axis=(1, 2, 3)), 1e-300)


def draw_links(matrices):
    figure, axes = panels(2, len(matrices), (10, 4.8), sharex=True, sharey=True)
    for column, (title, links) in zip(axes.T, matrices.items(), strict=True):
        for group, ax in enumerate(column):
            image = ax.imshow(links[group], cmap="Blues", vmin=0, extent=(0.5, 8.5, 8.5, 0.5))
            figure.colorbar(image, ax=ax, shrink=0.8)
            ax.set(title=f"B{'¹²'[group]}, {title}", xlabel="receiver", ylabel="giver")
            ax.set(xticks=range(1, 9), yticks=range(1, 9))
            ax.label_outer()
    return figure
