"""Whole default fits: their time, their memory, and how both grow."""

import resource
import sys
import time
import tracemalloc
import warnings

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from kinlasso import TransferRegressor
from kinlasso.datasets import make_gamtl

from . import data
from .data import Skipped
from .isolation import isolated
from .report import Row, against, seconds
from .solvers import timed


def _auto(X, y, task):
    """Fit, and return whether every solve converged."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        TransferRegressor().fit(X, y, task=task)
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def _lasso_cv(X, y, task):
    with warnings.catch_warnings(action="ignore"):
        LassoCV(cv=KFold(5, shuffle=True, random_state=0)).fit(scale(X), y)


def fastest(fit, table):
    """A fit's result, and its least seconds in up to five runs."""
    runs = []
    while len(runs) < 5 and sum(taken for _, taken in runs) < 2:
        runs.append(timed(fit, *table))
    return min(runs, key=lambda run: run[1])


def _timings(name, folder, *fits):
    table = data.load(name, folder)
    _auto(*table)
    for fit in fits:
        yield fastest(fit, table)


def auto(folder, earlier):
    rows = []
    for name in "demo", "school", "gdsc", "abide":
        try:
            (_, ours), (_, theirs) = isolated(_timings, name, folder, _auto, _lasso_cv)
        except Skipped as reason:
            print(f"Skipped auto on {name}: {reason}.", file=sys.stderr)
            continue
        rows.append(against(f"`auto`, {name}", ours, "LassoCV", theirs))
    return rows


def spectra(folder, earlier):
    ((converged, taken),) = isolated(_timings, "spectra", folder, _auto)
    return [Row("`auto`, spectra, 60 × 700", seconds(taken) + ", not converged" * (not converged))]


def _time_and_peak(folder):
    X, y, task = data.load("imdb_genres", folder)
    _auto(X[::50], y[::50], task[::50])
    yield timed(_auto, X, y, task)[1]
    yield _peak_mebibytes()


def _peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def text(folder, earlier):
    taken, peak = isolated(_time_and_peak, folder)
    return [Row("`auto`, imdb_genres", f"{seconds(taken)}, {peak:.0f} MiB")]


def _growth(sizes):
    for size in sizes:
        table = data.correlated(*size)
        _auto(*table)  # Loads the compiled code, which belongs to the interpreter.
        tracemalloc.start()
        _auto(*table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield timed(_auto, *table)[1], peak / table[0].nbytes


def _very_sparse(columns):
    _auto(*data.very_sparse(3000))
    yield timed(_auto, *data.very_sparse(columns))[1]
    yield _peak_mebibytes()


def rare(folder, earlier):
    rows = []
    for columns in 50_000, 5_000_000:
        taken, peak = isolated(_very_sparse, columns)
        work, ours = f"`auto`, 200 × {columns:,} with 4,000 entries", f"{seconds(taken)}, {peak:.0f} MiB"
        rows.append(Row(work, ours))
    return rows


def growth(folder, earlier):
    sizes = {
        "`auto`, 5,000 × 200 in 5 tasks": (5000, 200, 5),
        "Ten times the rows": (50_000, 200, 5),
        "Ten times the features": (5000, 2000, 5),
        "Ten times the tasks, each as large": (50_000, 200, 50),
    }
    results = zip(sizes, isolated(_growth, list(sizes.values())), strict=True)
    return [Row(work, f"{seconds(taken)}, memory {peak:.1f}× X") for work, (taken, peak) in results]


def _cores(name, folder, strategy):
    X, y, task = data.load(name, folder) if name == "imdb_genres" else data.correlated(3000, 1500, 5)
    TransferRegressor(strategy).fit(X[::50], y[::50], task[::50])
    for n_jobs in 1, 2:
        started = time.perf_counter()
        TransferRegressor(strategy, n_jobs=n_jobs).fit(X, y, task)
        yield time.perf_counter() - started


def cores(folder, earlier):
    rows = []
    for name, strategy in ("3,000 × 1,500", "joint"), ("imdb_genres", "auto"):
        try:
            one, two = isolated(_cores, name, folder, strategy)
        except Skipped as reason:
            print(f"Skipped two cores on {name}: {reason}.", file=sys.stderr)
            continue
        words = f"`{strategy}` on two cores, {name}", seconds(two), f"on one {seconds(one)}"
        rows.append(Row(*words, f"{two / one:.2f}"))
    return rows


def _gamtl(name, folder, strategy="gamtl"):
    if name == "artificial":
        sample = make_gamtl(50)
        table, groups = (sample.X, sample.y, sample.task), sample.feature_groups
    else:
        *table, groups = data.grouped(name, folder)
    model = TransferRegressor(strategy, feature_groups=groups)
    with warnings.catch_warnings(action="ignore"):
        clone(model).set_params(max_iter=1, cv=2).fit(*table)
    yield timed(model.fit, *table)[1]
    if name == "artificial":
        weights = {key: model.params_[key] for key in ("lambda_links", "lambda_pull", "lambda_task")}
        yield fastest(model.set_params(params=weights).fit, table)[1]


def gamtl(folder, earlier):
    tuned, one = isolated(_gamtl, "artificial", folder)
    work = [("One `gamtl` fit, 8 tasks of 50 × 50", one), ("The same, tuned", tuned)]
    joint = [("gamtl", name) for name in ("hiv_nrti", "abide", "gdsc")]
    for strategy, name in [*joint, ("mtfl", "abide"), ("data-shared", "abide")]:
        try:
            work.append((f"Tuned `{strategy}`, {name}", *isolated(_gamtl, name, folder, strategy)))
        except Skipped as reason:
            print(f"Skipped {strategy} on {name}: {reason}.", file=sys.stderr)
    return [Row(title, seconds(taken)) for title, taken in work]


SECTIONS = {section.__name__: section for section in (auto, spectra, text, rare, gamtl, cores, growth)}
