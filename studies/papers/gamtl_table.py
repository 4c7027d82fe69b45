"""GAMTL, the protocol of Tables 1 and 2 and Figure 4, on any table with feature groups.

The folder `dataset` holds data.csv.gz, with a column y_NAME for each task, and groups.csv, with the columns
feature and group. The paper used ADNI, which is restricted.
"""

from itertools import product

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu
from sklearn.model_selection import ShuffleSplit

from kinlasso import TransferRegressor

from .gamtl_artificial import nmse
from .study import panels

QUICK = {"runs": 2, "folds": 2}
STRATEGIES = "separate", "group-lasso", "amtl", "mt-sgl", "mtrl", "mtfl", "gamtl", "gamtl-signed"


def fit(X, Y, groups, strategy, **settings):
    return TransferRegressor(strategy, feature_groups=groups, **settings).fit(X, Y)


def tune(X, Y, groups, strategy, folds):
    return fit(X, Y, groups, strategy, cv=folds).params_


def trial(X, Y, groups, strategy, params, train, test):
    model = fit(X[train], Y[train], groups, strategy, params=params)
    predicted = model.predict(X[test])
    return nmse(predicted, Y[test]), np.mean((predicted - Y[test]) ** 2, axis=0), model.links_


def run(study, dataset="hiv_nrti", runs=30, tunings=1, folds=5):
    """The first `tunings` runs tune on their own training rows, and the later ones reuse their choices."""
    X, Y, tasks, groups = read(*study.files(dataset, "data.csv.gz", "groups.csv"))
    splits = list(ShuffleSplit(runs, test_size=0.05, random_state=0).split(X))
    jobs = [
        (X[train], Y[train], groups, name, folds)
        for name, (train, _) in product(STRATEGIES, splits[:tunings])
    ]
    tuned = np.reshape(study.each(tune, jobs), (len(STRATEGIES), -1))
    errors, links, numbers = {}, {}, {}
    for name, choices in zip(STRATEGIES, tuned, strict=True):
        jobs = [(X, Y, groups, name, choices[i % len(choices)], *split) for i, split in enumerate(splits)]
        errors[name], by_task, links[name] = map(np.array, zip(*study.each(trial, jobs), strict=True))
        numbers[name] = {"nmse": spread(errors[name]), "mse": spread(by_task), "params": choices[0]}
    for name in STRATEGIES:
        numbers[name]["p_against_gamtl"] = mannwhitneyu(errors[name], errors["gamtl"]).pvalue
        numbers[name]["runs_won_by_gamtl"] = np.sum(errors["gamtl"] < errors[name])

    norms = np.linalg.norm(links["gamtl"], axis=(2, 3))
    busiest = np.argsort(-norms.mean(axis=0), kind="stable")[:5]
    names = np.array(list(groups))[busiest]
    study.save_figure("gamtl-4", draw(links["gamtl"].mean(axis=0)[busiest], names, tasks))
    study.save_numbers(
        dataset=dataset,
        runs=runs,
        tunings=tunings,
        folds=folds,
        tasks=tasks,
        groups=len(groups),
        groups_with_links=np.sum(norms >= 0.01, axis=1),
        busiest_groups=names,
        **numbers,
    )


def read(data, membership):
    """X, Y as rows × tasks, the tasks' names, and each group's columns of X. Groups may overlap."""
    table, members = pl.read_csv(data, infer_schema_length=None), pl.read_csv(membership, infer_schema=False)
    features = members["feature"].unique(maintain_order=True).to_list()
    groups = {}
    for feature, group in members.select("feature", "group").rows():
        groups.setdefault(group, []).append(features.index(feature))
    Y = table.select("^y_.*$")
    return table[features].to_numpy(), Y.to_numpy(), [name[2:] for name in Y.columns], groups


def spread(values):
    return {"mean": values.mean(axis=0), "deviation": values.std(axis=0, ddof=1)}


def draw(links, names, tasks):
    figure, (axes,) = panels(1, len(links), (11, 2.8), sharey=True)
    for ax, matrix, name in zip(axes, links, names, strict=True):
        image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=links.max())
        ax.set_xticks(range(len(tasks)), tasks, rotation=90)
        ax.set_yticks(range(len(tasks)), tasks)
        ax.set(title=name, xlabel="receiver", ylabel="giver")
        ax.label_outer()
    figure.colorbar(image, ax=axes, shrink=0.8, label="B")
    return figure
