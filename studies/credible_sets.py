"""How often credible sets hold a planted effect, and how many effects they find.

    python -m studies.credible_sets DATA [DRAWS] [CASE ...]

The X of abide and gdsc gets four effects that all tasks share and three in one task alone, each of seven
marginal standard errors. A set is right only if it holds one of those seven. The cases `time` and `auto`
measure the cost, and the held-out error of `susie` alone and averaged with the default.
"""

import sys
import time
import warnings

import numpy as np
import polars as pl
from scipy import special

from kinlasso import TransferClassifier, TransferRegressor, credible_sets
from studies.real_sets.sets import read

INFORMATION = {"gaussian": 1, "logistic": 0.2, "poisson": 2, "cox": 0.6}
"""About what a row tells of its linear predictor, which turns standard errors into coefficients."""
CASES = {
    "gaussian": {},
    "noise": {"size": 0},
    "small effects": {"small": 0.5},
    "larger small effects": {"small": 1},
    "small effects by task": {"small": 1, "own": True},
    "unequal noise": {"unequal": True},
    "repeated rows": {"copies": 3},
    "empty cells": {"empty": 0.1},
    "logistic": {"family": "logistic"},
    "poisson": {"family": "poisson"},
    "overdispersed": {"family": "poisson", "frailty": 0.5},
    "cox": {"family": "cox"},
}


def outcome(family, eta, noise, rng):
    if family == "cox":
        event, censored = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
        return np.c_[np.minimum(event, censored), event < censored]
    if family == "logistic":
        return rng.random(len(eta)) < special.expit(eta)
    return rng.poisson(2 * np.exp(eta)) if family == "poisson" else eta + noise


def draw(
    rows, seed, family="gaussian", size=7, small=0, own=False, unequal=False, copies=1, empty=0, frailty=0
):
    """Count the sets, the right ones, the shared effects found, those said to differ, and the tasks' own."""
    rng, X, task = np.random.default_rng(seed), rows.X.to_numpy().astype(float), rows.task
    (n, p), sizes = X.shape, np.bincount(task)
    Z = X - np.array([X[task == t].mean(axis=0) for t in range(len(sizes))])[task]
    Z /= Z.std(axis=0)
    true, coef = rng.choice(p, 7, replace=False), np.zeros((len(sizes), p))
    if small:  # 200 effects of one standard error explain about as much as the four shared ones.
        shape = len(sizes) if own else 1, 200
        coef[:, rng.choice(p, 200, replace=False)] = small * rng.normal(size=shape) / np.sqrt(n)
    coef[:, true[:4]] = size * rng.choice([-1, 1], 4) / np.sqrt(n)
    for j in true[4:]:
        chance = sizes * (np.bincount(task, abs(Z[:, j])) > 1e-6)  # A mutation may be absent from a task.
        t = rng.choice(len(sizes), p=chance / chance.sum())
        coef[t, j] = size * rng.choice([-1, 1]) / np.linalg.norm(Z[task == t, j])
    eta = np.vecdot(Z, coef[task]) / np.sqrt(INFORMATION[family]) + frailty * rng.normal(size=n)
    noise = rng.normal(size=n) * np.exp(unequal * rng.normal(0, 0.5, len(sizes)))[task]
    y, person = outcome(family, eta, noise, rng), np.arange(n).repeat(copies)
    X = pl.DataFrame(np.where(rng.random(X.shape) < empty, np.nan, X)[person], [str(j) for j in range(p)])
    y, groups = (y[person] + rng.normal(0, 0.3, len(person)), person) if copies > 1 else (y, None)
    sets = credible_sets(X, y, task[person], family=family, groups=groups, as_is=True).sets
    feature, differs = sets["feature"].astype(int), sets["differs"] > 0.9
    right = np.unique(sets["set"][np.isin(feature, true)])
    shared, split, apart = (
        np.isin(some, feature[kept]).sum()
        for some, kept in ((true[:4], slice(None)), (true[:4], differs), (true[4:], differs))
    )
    return len(np.unique(sets["set"])), len(right), shared, split, apart, len(feature) > 0


def coverage(folder, draws, case):
    for name in "abide", "gdsc":
        rows = read(name, folder)
        counts = np.mean([draw(rows, seed, **CASES[case]) for seed in range(draws)], axis=0)
        sets, right, shared, split, apart, some = counts
        shares = right / (sets or np.nan), shared / 4, split / 4, apart / 3, some
        print(f"| {case} | {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def cost(folder):
    for name in "abide", "abide", "gdsc":  # The first fit compiles the kernels.
        rows = read(name, folder)
        seconds = [timed(f, rows.X, rows.y, rows.task)[1] for f in (credible_sets, TransferRegressor().fit)]
        print(f"{name}: {seconds[0]:.1f} CPU s, and {seconds[1]:.1f} for the default", flush=True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 50_000))
    found, seconds = timed(
        credible_sets, X, X[:, :7].sum(axis=1) / 3 + rng.normal(size=1000), np.arange(1000) % 5
    )
    print(f"1,000 × 50,000: {seconds:.0f} CPU s, for {found.sets['feature'].tolist()}")


def beside_the_default(folder, splits):
    for name in "demo", "abide", "gdsc", "hiv_nrti", "heart", "school":
        rows, results = read(name, folder), []
        for train, test in ((rows[train], rows[test]) for train, test in rows.splits(splits)):
            kind, predicted, seconds = (
                TransferClassifier if rows.family == "logistic" else TransferRegressor,
                [],
                [],
            )
            for model in kind(), kind("susie"):
                seconds.append(timed(model.fit, train.X, train.y, train.task)[1])
                mean = getattr(model, "predict_proba", model.predict)(test.X, test.task)
                predicted.append(mean[:, 1] if rows.family == "logistic" else mean.T.ravel())
            errors = [
                test.errors(np.average(predicted, 0, [1 - share, share])).mean() for share in (0, 1, 1 / 3)
            ]
            results.append([*errors, *seconds])
        default, alone, mixed, *seconds = np.mean(results, axis=0)
        print(
            f"{name}: error {alone / default - 1:+.1%} alone and {mixed / default - 1:+.1%} as a third of the"
            f" average, for {seconds[1] / seconds[0]:+.0%} time in one fit",
            flush=True,
        )


def main(folder, draws=100, *cases):
    warnings.filterwarnings("ignore", "Filled")
    print("| Case | X | Sets right | Shared found | said to differ | Own found to differ | Any set |")
    for case in cases or [*CASES, "time", "auto"]:
        if case == "time":
            cost(folder)
        elif case == "auto":
            beside_the_default(folder, 3)
        else:
            coverage(folder, int(draws), case)


if __name__ == "__main__":
    main(*sys.argv[1:])
