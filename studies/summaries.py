"""Fits without the rows, against fits to them: the figures of docs/methods/summaries.md.

    python -m studies.summaries [SECTION ...] [--data FOLDER] [--splits 5] [--scratch FOLDER]

The sections are sites, limits, lenders and large. The last writes 8 GB under the scratch folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from kinlasso import TransferRegressor, summarize
from kinlasso.plugin import InputError
from studies.effects import correlated, estimator, outcome
from studies.real_sets.sets import Rows, read

OFF = {"min_count": 1, "rows_per_feature": 0}
ROUNDS = 1, 2, 3, 5
REAL = "demo", "school", "heart", "landmine"
BASELINE = """
import sys, pathlib, polars
for path in pathlib.Path(sys.argv[1]).iterdir():
    X = polars.read_parquet(path).drop("task").to_numpy()
    X.T @ X
"""


def simulated(family, seed):
    """Six tasks of 150 training and 1,500 test rows; of 20 features, 5 act everywhere and 2 vary."""
    rng, coef = np.random.default_rng(seed), np.zeros((6, 20))
    coef[:, :7] = np.c_[np.tile(rng.choice([-0.35, 0.35], 5), (6, 1)), rng.normal(0, 0.2, (6, 2))]
    level = rng.normal(0, 0.5, 6)
    for rows in 150, 1500:
        X, task = correlated(6 * rows, 20, rng), np.repeat(np.arange(6), rows)
        y = outcome(family, (X * coef[task]).sum(axis=1) + level[task], rng)
        yield Rows(family, pl.DataFrame(X), y.astype(float), task)


def error(model, test):
    logistic = test.family == "logistic"
    predicted = model.predict_proba(test.X, test.task)[:, 1] if logistic else model.predict(test.X, test.task)
    if test.family != "cox":
        return test.errors(predicted).mean()
    total = 0.0  # Minus the log partial likelihood, within tasks.
    for task in np.unique(test.task):
        (times, events), eta = test.y[test.task == task].T, predicted[test.task == task]
        total += events @ (np.log((times >= times[:, None]) @ np.exp(eta)) - eta)
    return total / test.y[:, 1].sum()


def by_round(train, test):
    """Return the test error of the fit to the rows, then after each round, or with the limits off."""
    model, errors = estimator(train.family), []
    errors.append(error(model.fit(train.X, train.y, train.task), test))
    for number in range(1 if train.family == "gaussian" else max(ROUNDS)):
        at = model if number else None
        model.fit_summaries([summarize(train.X, train.y, train.task, family=train.family, at=at)])
        errors.append(error(model, test))
    if train.family == "gaussian":
        errors.append(error(model.fit_summaries([summarize(train.X, train.y, train.task, **OFF)]), test))
    return errors


def sites(options):
    sets = {name: read(name, options.data) for name in (REAL if options.data else REAL[:1])}
    pairs = {
        name: [(rows[a], rows[b]) for a, b in rows.splits(options.splits)] for name, rows in sets.items()
    }
    pairs |= {f"simulated {f}": [simulated(f, k) for k in range(options.splits)] for f in ("poisson", "cox")}
    for name, splits in pairs.items():
        rows, *rounds = np.mean([by_round(*pair) for pair in splits], axis=0)
        shown = {f"round {k}": rounds[k - 1] for k in ROUNDS if k <= len(rounds)}
        if len(rounds) == 2:
            shown = dict(zip(("round 1", "limits off"), rounds, strict=True))
        print(name, *(f"{label} {loss / rows - 1:+.2%}" for label, loss in shown.items()), sep=" | ")


def limits(options):
    """Count the tasks that can send a summary on their own, and the columns that they withhold whole."""
    for name in REAL if options.data else REAL[:1]:
        rows, withheld = read(name, options.data), []
        for task in np.unique(rows.task):
            own = rows[np.flatnonzero(rows.task == task)]
            with suppress(InputError):
                listed = summarize(own.X, own.y, "site", family=rows.family)._reduction.tasks["site"].withheld
                withheld.append(sum(repr(column) in listed for column in own.X.columns))
        print(
            name,
            f"{len(withheld)} of {len(np.unique(rows.task))} tasks",
            f"{np.mean(withheld):.1f} of {rows.X.shape[1]} columns",
            sep=" | ",
        )


def lenders(options):
    """A site of 30 × 100, and lenders fitted to 200 rows each; 10 effects of ±0.5 vary by 0.1."""
    errors = []
    for seed in range(20 * options.splits):
        rng = np.random.default_rng(seed)
        shared, drawn = rng.choice([-0.5, 0.5], 10), []
        for rows, sign in (30, 1), (200, 1), (200, 1), (200, -1):
            X, coef = (
                rng.normal(size=(rows, 100)),
                np.r_[sign * shared + rng.normal(0, 0.1, 10), np.zeros(90)],
            )
            drawn.append((X, outcome("gaussian", X @ coef, rng), coef))
        (X, y, coef), *others = drawn
        models = [TransferRegressor().fit(*own[:2]) for own in others]
        fits = [
            TransferRegressor(pretrained=some).fit(X, y) for some in (models, models[:2], models[0], None)
        ]
        errors.append([1 + np.sum((fit.coef_ - coef) ** 2) + fit.intercept_[0] ** 2 for fit in fits])
    print("three, the good two, one good, none:", np.mean(errors, axis=0).round(3))


def measured(*command):
    """Run a program on one thread, and return its seconds and its peak memory in MiB."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *command], env=os.environ | threads, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return round(time.perf_counter() - start, 1), usage.ru_maxrss // 1024


def write_large(folder, files, rows=200_000):
    rng = np.random.default_rng(0)
    coef = np.c_[np.ones((100, 5)), rng.normal(0, 0.3, (100, 5)), np.zeros((100, 40))]
    for number in range(files):
        X, task = rng.normal(size=(50, rows)).T, rng.integers(100, size=rows)
        y = np.einsum("ij,ij->i", X, coef[task]) + rng.normal(size=rows)
        pl.DataFrame(X).with_columns(y=y, task=task).write_parquet(f"{folder}/{number}.parquet")


def large(options):
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        (folder := Path(scratch, "parts")).mkdir()
        fit = "-m", "kinlasso", "fit", folder, "--y", "y", "--task", "task", "-o", Path(scratch, "model.kin")
        write_large(folder, 1)
        measured(*fit)  # This compiles.
        write_large(folder, 100)
        for _ in range(2):
            print("seconds, MiB | read and XᵀX", measured("-c", BASELINE, folder), "| fit", measured(*fit))


def main():
    sections = {section.__name__: section for section in (sites, limits, lenders, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help="by default all")
    parser.add_argument("--data", help="the folder of the real sets")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--scratch")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.sections or sections:
        sections[name](options)


if __name__ == "__main__":
    main()
