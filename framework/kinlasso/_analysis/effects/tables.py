"""The estimates as the tables of `Effects`, in the data's units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from kinlasso._analysis.effects.across import ColumnEstimates, JointEstimates, Mean
from kinlasso._analysis.effects.contrasts import MOST_SIDE, Contrasts
from kinlasso._analysis.effects.result import BETWEEN, SEPARATES
from kinlasso._analysis.effects.terms import Choices, term_names
from kinlasso._analysis.effects.within import ROWS_PER_FEATURE
from kinlasso._data.arrays import Floats
from kinlasso._errors import counted
from kinlasso._input.labels import Label, label_array

Table = dict[str, NDArray[Any]]


def by_task(
    contrasts: Contrasts,
    labels: list[Label],
    values: Floats,
    methods: NDArray[np.object_],
    notes: NDArray[np.object_],
    level: float,
) -> Table:
    """Return a row for each task and feature. `values` stacks the estimates, their variances and their df."""
    names = np.array(contrasts.schema.names, dtype=object)
    estimate, variance, df = np.where(notes == "", values, np.nan)
    estimate, error = (estimate / contrasts.scale).ravel(), (variance**0.5 / contrasts.scale).ravel()
    df = df.ravel()
    return {
        "task": np.repeat(label_array(labels), len(names)),
        "feature": np.tile(names, len(labels)),
        "estimate": estimate,
        **_interval(estimate, error, df, level),
        "p": 2 * special.stdtr(df, -abs(estimate / error)),
        "standard_error": error,
        "method": np.where(notes == "", methods[:, None], "").ravel(),
        "note": notes.ravel(),
        "step": np.tile(contrasts.step, len(labels)),
    }


def by_feature(
    contrasts: Contrasts,
    joint: JointEstimates,
    between: dict[str, list[ColumnEstimates]],
    notes: NDArray[np.object_],
    choices: Choices,
    stability: dict[str, float],
    level: float,
) -> Table:
    """Return a row for each feature. The tests and `stability` are those of its column or its pair."""
    terms, note = contrasts.terms, np.array([_note(own.tolist()) for own in notes.T], dtype=object)
    means, tasks, tests = [Mean()] * len(note), np.zeros(len(note), np.intp), np.full((len(terms), 3), np.nan)
    line = (contrasts.knot - contrasts.knot[contrasts.reference]) * contrasts.scale
    for own, (name, features) in zip(tests, terms.items(), strict=True):
        parts = between.get(name) or [*filter(None, [joint.column(features)])]
        for column in parts:
            found, p = column.means()
            own[0] = np.fmin(own[0], min(len(parts) * p, 1))
            own[1:] = column.p_differs(), column.p_bends(line) if np.isfinite(line[features[-1]]) else np.nan
            for j, mean in found.items():
                if name in between:
                    means[j], tasks[j], note[j] = mean, column.size[0], BETWEEN
                elif "" in notes[:, j]:  # Otherwise the penalty alone would decide its size.
                    means[j], tasks[j] = mean, np.sum(column.feature == j)
        own[:] = choices.corrected(name, *own)
    term = np.repeat(np.arange(len(terms)), [*map(len, terms.values())])
    estimate, error, df, tau, population, population_error, population_df = np.array(means).T
    estimate, error, tau = estimate / contrasts.scale, error / contrasts.scale, tau / contrasts.scale
    population, population_error = population / contrasts.scale, population_error / contrasts.scale
    wider = _interval(population, population_error, population_df, level)
    return {
        "feature": np.array(contrasts.schema.names, dtype=object),
        "estimate": estimate,
        **_interval(estimate, error, df, level),
        **{name: values[term] for name, values in _tests(tests[:, 0], tests[:, 1]).items()},
        "stability": np.array([stability.get(name, np.nan) for name in terms])[term],
        "standard_error": error,
        "tau": tau,
        "population_low": wider["low"],
        "population_high": wider["high"],
        "tasks": tasks,
        "column": term_names(contrasts.schema),
        "note": note,
        "p_bends": tests[term, 2],
        "knot": contrasts.knot,
        "step": contrasts.step,
    }


def of_assumption(contrasts: Contrasts, p: Floats) -> Table:
    """Return each feature's test of the family's assumption, and that adjusted over the terms."""
    terms = contrasts.terms.values()
    q = _adjusted(p[[features[0] for features in terms]])
    return {"p_assumption": p, "q_assumption": np.repeat(q, [*map(len, terms)])}


def by_group(
    groups: dict[str, list[str]], contrasts: Contrasts, joint: JointEstimates, table: Table, choices: Choices
) -> Table:
    """Test each group's features together by Wald's test or, where that would fail, by Simes's rule."""
    tests, rows = np.full((len(groups), 2), np.nan), len(contrasts.X) / len(contrasts.parts)
    curves = np.where(np.isfinite(contrasts.knot), table["column"], "")
    for own, members in zip(tests, groups.values(), strict=True):
        features = np.flatnonzero(np.isin(table["feature"], members) | np.isin(curves, members))
        names, first = np.unique(table["column"][features], return_index=True)
        few = len(features) <= min(rows / ROWS_PER_FEATURE, MOST_SIDE / len(joint.tasks))
        plain = not (contrasts.describes[features].any() or choices.candidates.keys() & set(names))
        if few and plain and (column := joint.column(features)):
            own[:] = column.means()[1], column.p_differs()
        else:
            own[:] = [
                np.fmin.reduce(_adjusted(table[name][features[first]]), initial=np.nan)
                for name in ("p", "p_differs")
            ]
    return {"group": np.array([*groups], dtype=object), **_tests(*tests.T)}


def _tests(p: Floats, p_differs: Floats) -> Table:
    return {"p": p, "q": _adjusted(p), "p_differs": p_differs, "q_differs": _adjusted(p_differs)}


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
