"""Generalized Trans-Lasso, Figure 4 and Table 1: star ratings from the words of reviews, by genre."""

import math
from itertools import product

import numpy as np
import polars as pl
from scipy import sparse

from kinlasso import TransferRegressor
from kinlasso.plugin import Best, Pooled, Recipe
from kinlasso_plugins.mechanisms import Offset, Support

from .study import panels

QUICK = {"words": 100, "kappa_steps": 4, "delta_steps": 2, "s_steps": 2, "folds": 2}
AS_IN_THE_PAPER = {"standardize": False, "tol": 1e-3}


def choose_pooled(train):
    model = TransferRegressor("pooled", criterion="alo", **AS_IN_THE_PAPER)
    return model.fit(**train | {"groups": None}).params_["lambda_pool"]  # The paper leaves out single rows.


def search(train, test, genre, lambda_pool, points, folds):
    """For each (κ, δ), at the λ2 that validates best: the validation error, and each test row's error."""
    space = [{"kappa": kappa, "delta": delta} for kappa, delta in points]
    grid = Recipe("", [Pooled()], [Offset(), Support()], space, selector=Best(each_task=True))
    tuned = TransferRegressor(grid, params={"lambda_pool": lambda_pool}, target=genre, cv=folds)
    tuned.set_params(**AS_IN_THE_PAPER).fit(**train)
    scores = pl.DataFrame(tuned.cv_results_).filter(stage="task").sort("loss")
    own, judged = train["task"] == genre, test["task"] == genre
    found = {}
    for kappa, delta in points:
        best = scores.filter(kappa=kappa, delta=delta).row(0, named=True)
        params = {name: best[name] for name in ("kappa", "delta", "lambda_task")}
        model = TransferRegressor("joint", params=params, pretrained=tuned, **AS_IN_THE_PAPER)
        model.fit(train["X"][own], train["y"][own])
        found[kappa, delta] = best["loss"], (model.predict(test["X"][judged]) - test["y"][judged]) ** 2
    return found


def run(study, words=0, kappa_steps=16, delta_steps=11, s_steps=11, folds=10):
    """`words` keeps that many of the commonest words, or all if 0."""
    train, test = read(*study.files("imdb_genres", "X.npz", "rows.csv.gz"), words)
    kappas, deltas = (
        np.linspace(0, *end).round(6).tolist() for end in [(1.5, kappa_steps), (1, delta_steps)]
    )
    strategies = {
        "offset": [(kappa, 0.0) for kappa in kappas],
        "support": [(0.0, delta) for delta in deltas],
        "joint": list(product(kappas, deltas)),
        "pretraining": [(1 - s, (1 - s) / s if s else math.inf) for s in np.linspace(0, 1, s_steps).tolist()],
        "trans-lasso": [(1.0, 0.0)],
        "separate": [(0.0, 0.0)],
    }
    points = sorted(set().union(*strategies.values()))
    genres = np.unique(train["task"]).tolist()
    (lambda_pool,) = study.each(choose_pooled, [(train,)])
    results = study.each(search, [(train, test, genre, lambda_pool, points, folds) for genre in genres])

    figure, (axes,) = panels(1, len(genres), (10, 3.2), sharey=True)
    numbers = {}
    for ax, genre, found in zip(axes, genres, results, strict=True):
        surface = [[found[kappa, delta][1].mean() for kappa in kappas] for delta in deltas]
        figure.colorbar(ax.pcolormesh(kappas, deltas, surface), ax=ax)
        ax.set(title=f"{genre}: test MSE", xlabel="κ", ylabel="Δλ/λ₂", yticks=np.linspace(0, 1, 3))
        ax.label_outer()
        numbers[f"{genre} surface"] = surface
        chosen = {name: min(own, key=lambda point: found[point][0]) for name, own in strategies.items()}
        for name, point in chosen.items():
            excess = found[point][1] - found[chosen["offset"]][1]
            numbers[f"{genre} {name}"] = {
                "test_error": found[point][1].mean(),
                "over_offset": excess.mean(),
                "standard_error": excess.std(ddof=1) / math.sqrt(len(excess)),
                "kappa_delta": point,
            }
    study.save_figure("trans-lasso-4", figure)
    sizes = {"words": train["X"].shape[1], "folds": folds, "kappa": kappas, "delta": deltas}
    study.save_numbers(**sizes, lambda_pool=lambda_pool, **numbers)


def read(matrix, table, words):
    """The arguments of `fit` for the training rows and for the test rows."""
    X, rows = sparse.csr_array(sparse.load_npz(matrix)), pl.read_csv(table)
    training = (rows["split"] == "train").to_numpy()
    if words:
        X = X[:, np.sort(np.argsort(-X[training].count_nonzero(axis=0), kind="stable")[:words])]
    task, movie = (rows[name].to_numpy().astype(str) for name in ("task", "movie"))
    columns = {"X": X, "y": rows["y"].to_numpy(), "task": task, "groups": movie}
    return [{name: column[part] for name, column in columns.items()} for part in (training, ~training)]
