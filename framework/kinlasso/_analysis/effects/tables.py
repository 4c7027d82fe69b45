"""The estimates as the two tables of `Effects`, in the data's units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from kinlasso._analysis.effects.across import JointEstimates, Mean
from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.result import SEPARATES
from kinlasso._analysis.effects.within import Estimates
from kinlasso._data.arrays import Floats
from kinlasso._errors import counted
from kinlasso._input.labels import Label, label_array

Table = dict[str, NDArray[Any]]


def by_task(
    contrasts: Contrasts, tasks: dict[Label, Estimates | None], notes: NDArray[np.object_], level: float
) -> Table:
    """Return a row for each task and feature. A task that has no estimates is None."""
    names = np.array(contrasts.schema.names, dtype=object)
    nothing = np.full((3, len(names)), np.nan)
    parts = [
        nothing if one is None else (one.estimate, one.noise.variance, one.noise.df) for one in tasks.values()
    ]
    estimate, variance, df = np.where(notes == "", np.stack(parts, axis=1), np.nan)
    estimate, error = (estimate / contrasts.scale).ravel(), (variance**0.5 / contrasts.scale).ravel()
    df = df.ravel()
    methods = np.array([one.method if one else "" for one in tasks.values()], dtype=object)
    return {
        "task": np.repeat(label_array(list(tasks)), len(names)),
        "feature": np.tile(names, len(tasks)),
        "estimate": estimate,
        **_interval(estimate, error, df, level),
        "p": 2 * special.stdtr(df, -abs(estimate / error)),
        "standard_error": error,
        "method": np.where(notes == "", methods[:, None], "").ravel(),
        "note": notes.ravel(),
    }


def by_feature(
    contrasts: Contrasts, columns: JointEstimates, notes: NDArray[np.object_], stability: Floats, level: float
) -> Table:
    """Return a row for each feature. The tests and `stability` are those of its input column."""
    schema, origins = contrasts.schema, contrasts.schema.origins
    tasks = np.zeros(len(origins), np.intp)
    means, tests = [Mean()] * len(origins), np.full((2, len(schema.columns)), np.nan)
    for features in np.split(np.arange(len(origins)), np.flatnonzero(np.diff(origins)) + 1):
        if column := columns.column(features):
            found, p = column.means()
            tests[:, origins[features[0]]] = p, column.p_differs()
            for j, mean in found.items():
                if "" in notes[:, j]:  # Otherwise the penalty alone would decide its size.
                    means[j], tasks[j] = mean, np.sum(column.feature == j)
    estimate, error, df, tau, population, population_error, population_df = np.array(means).T
    estimate, error, tau = estimate / contrasts.scale, error / contrasts.scale, tau / contrasts.scale
    population, population_error = population / contrasts.scale, population_error / contrasts.scale
    wider = _interval(population, population_error, population_df, level)
    return {
        "feature": np.array(schema.names, dtype=object),
        "estimate": estimate,
        **_interval(estimate, error, df, level),
        "p": tests[0, origins],
        "q": _adjusted(tests[0])[origins],
        "p_differs": tests[1, origins],
        "q_differs": _adjusted(tests[1])[origins],
        "stability": stability[origins],
        "standard_error": error,
        "tau": tau,
        "population_low": wider["low"],
        "population_high": wider["high"],
        "tasks": tasks,
        "column": np.array(schema.columns, dtype=object)[origins],
        "note": np.array([_note(own.tolist()) for own in notes.T], dtype=object),
    }


def _note(of_tasks: list[str]) -> str:
    """Say why a feature has no mean, or that its mean rests in part on penalised estimates."""
    if "" not in of_tasks:
        return ", ".join(sorted(set(of_tasks)))
    count = of_tasks.count(SEPARATES)
    return f"{SEPARATES} in {counted(count, 'task')}" if count else ""


def _interval(estimate: Floats, error: Floats, df: Floats, level: float) -> Table:
    reach = special.stdtrit(df, (1 + level) / 2) * error
    return {"low": estimate - reach, "high": estimate + reach}


def _adjusted(p: Floats) -> Floats:
    """Return Benjamini and Hochberg's adjusted p-values, over the tests that could be made."""
    q, made = p.copy(), np.isfinite(p)
    if made.any():
        q[made] = stats.false_discovery_control(p[made])
    return q
