"""The errors of several strategies on the same held-out rows, and what they say of transfer."""

from dataclasses import replace

import numpy as np

from kinlasso._analysis.comparison import Comparison, OutOfFold
from kinlasso._data.arrays import Floats, Ints, partition
from kinlasso._input.labels import Label

BASELINES = "separate", "pooled"
ALL_BASELINES = *BASELINES, "ridge"
"""The verdict judges transfer against the best of these. Only `BASELINES` are compared by default."""
NO_TRANSFER = {*ALL_BASELINES, "group-lasso"}
NOTHING_PREDICTS = (
    "Nothing predicts the outcome: on held-out rows, no strategy is clearly better with its features than"
    " without them."
)


class _Scored:
    """One strategy's errors. Each of `terms` is an observation's, in the unit that the tasks share."""

    def __init__(self, own: OutOfFold, weight: Floats, in_periods: bool) -> None:
        self.rows, self.measures = replace(own.rows, weight=weight), own.measures
        self.shapes = own.shapes
        self.periods = own.rows.fold if in_periods else None
        self._scale = self.rows.scale**self.measures.degree
        self.terms = self.measures.errors(self.rows) / self._scale
        self.featureless_terms = self.measures.errors(replace(self.rows, eta=own.featureless)) / self._scale
        self.error = float(np.average(self.terms, weights=weight))

    @property
    def title(self) -> str:
        spread = "deviation" if self.measures.degree == 1 else "variance"
        return self.measures.error + ("" if (self._scale == 1).all() else f" over each task's {spread}")

    @property
    def by_task(self) -> dict[Label, float]:
        task, weight = self.rows.task, self.rows.weight
        means = np.bincount(task, weight * self.terms * self._scale) / np.bincount(task, weight)
        return dict(zip(self.rows.tasks, means.tolist(), strict=True))

    def standard_error(self, terms: Floats, unit: Ints) -> float:
        """Return the standard error of the mean of some terms, of which those of a unit err together."""
        influence = self.rows.weight * self.rows.average(terms).influence
        parts = np.bincount(np.unique(unit, return_inverse=True)[1], influence)
        return float(np.sqrt(parts @ parts * len(parts) / max(len(parts) - 1, 1)))

    def spread(self, terms: Floats, unit: Ints) -> float:
        """Return the standard error by units or, if that is larger, by the periods of forward folds."""
        by_period = 0.0 if self.periods is None else self.standard_error(terms, self.periods)
        return max(self.standard_error(terms, unit), by_period)

    def gain(self, terms: Floats, reference: float) -> tuple[float, Floats]:
        """Return how far this error is below that of `terms`, in the mean and by row, over `reference`."""
        difference = (terms - self.terms) / (reference or 1)
        return self.rows.average(difference).value, difference

    def predicts(self, unit: Ints) -> bool:
        """Tell whether the features clearly lower the error on these rows."""
        gain, by_row = self.gain(self.featureless_terms, self.error)
        return gain > 0 and _is_clear(gain, self.standard_error(by_row, unit))


def judge(
    predicted: dict[str, OutOfFold], weight: Floats, unit: Ints, new_tasks: bool, in_periods: bool
) -> Comparison:
    """Score each strategy's predictions of the same observations, whose `weight` includes their classes'.

    Observations of one `unit` count once in a standard error. With `new_tasks`, every fold held out whole
    tasks, and those are the units. If the folds are `in_periods`, the rows of each may err together too.
    """
    scored = {name: _Scored(own, weight, in_periods) for name, own in predicted.items()}
    first = next(iter(scored.values()))
    if not any(own.predicts(unit) for own in scored.values()):
        verdict = NOTHING_PREDICTS
    else:
        verdict = _outlook(scored) if new_tasks else _on_transfer(scored, unit)
    unit = first.rows.task if new_tasks and len(first.rows.tasks) > 1 else unit
    return Comparison(
        first.title,
        error={name: own.error for name, own in scored.items()},
        standard_error={name: own.spread(own.terms, unit) for name, own in scored.items()},
        scores={name: own.measures.scores(own.rows) for name, own in scored.items()},
        by_task={name: own.by_task for name, own in scored.items()},
        verdict=verdict,
        _out_of_fold=predicted,
    )


def of_later_rows(name: str, own: OutOfFold, weight: Floats, tested: float, of_new_tasks: float) -> str:
    """Word what forward folds have measured. The last two arguments are shares of the rows."""
    text = f"These are errors on later rows: the last {tested:.0%} were predicted from earlier ones"
    terms, period = _Scored(own, weight, True).terms, own.rows.fold
    if len(errors := np.bincount(period, weight * terms) / np.bincount(period, weight)) > 1:
        # Under a steady drift these rise, and their mean promises too little of the next.
        text += f". Period by period, that of {name} was {', '.join(f'{error:.3g}' for error in errors)}."
    else:
        text += ", as one period, so the standard errors leave out how periods differ."
    if of_new_tasks:
        text += f" Of those, {of_new_tasks:.1%} were of a task with no earlier row, and got the pooled model."
    return text


def with_same_period(comparison: Comparison, column: str | None) -> Comparison:
    """Say what shuffled folds have measured, if the table has a `column` of dates."""
    scope = (
        "The folds are shuffled, so these are errors on rows from the same period, and not on later ones."
        f" For those, give cv='forward' and order={column!r} (--cv forward --order COLUMN)."
    )
    return with_scope(comparison, scope) if column else comparison


def with_scope(comparison: Comparison, scope: str) -> Comparison:
    """End the verdict with the period that its errors describe, unless it tells that already."""
    if comparison._scope:
        return comparison
    return replace(comparison, verdict=f"{comparison.verdict} {scope}", _scope=scope)


def _is_clear(gain: float, spread: float) -> bool:
    """Tell whether a relative change in the error is beyond two standard errors, and large enough to show."""
    return abs(gain) > max(2 * spread, 5e-4)


def _on_transfer(scored: dict[str, _Scored], unit: Ints) -> str:
    """Word how the best strategy with transfer compares with the best baseline."""
    baselines = [name for name in ALL_BASELINES if name in scored]
    others = [name for name in scored if name not in NO_TRANSFER]
    if not (baselines and others):
        return "To tell whether transfer helps, compare separate and pooled with a strategy such as auto."
    baseline, best = (min(names, key=lambda name: scored[name].error) for names in (baselines, others))
    gain, by_row = scored[best].gain(scored[baseline].terms, scored[baseline].error)
    spread = scored[best].spread(by_row, unit)
    finding = "helped" if gain > 0 else "did not help"
    if not _is_clear(gain, spread):
        finding = "made no clear difference"
    among = f" (the best of {len(others)})" if len(others) > 1 else ""
    rank = {1: "", 2: ", the better baseline"}.get(len(baselines), ", the best baseline")
    cause, advice = "Transfer", ""
    if scored[best].shapes > scored[baseline].shapes:
        cause = "Transfer and curves together"
        advice = " The baseline has fewer curves and pairs. To judge transfer alone, set terms to 'lines'."
    return (
        f"{cause} {finding}: the error of {best}{among} is {abs(gain):.1%} ± {spread:.1%}"
        f" {'below' if gain > 0 else 'above'} that of {baseline}{rank}.{advice}"
    )


def _outlook(scored: dict[str, _Scored]) -> str:
    """Word what a new task can expect, from the best strategy's measures in each task that was held out."""
    name, best = min(scored.items(), key=lambda item: item[1].error)
    each = []
    for own in partition(best.rows.task):
        rows = best.rows.select(own)
        each.append({best.title: rows.average(best.terms[own]).value} | best.measures.scores(rows))
    found = []
    for measure in each[0]:
        if values := [task[measure] for task in each if not np.isnan(task[measure])]:
            spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
            found.append(f"{measure} {np.median(values):.3g}{spread}")
    basis = f"the median and range of the {len(each)} tasks" if len(each) > 1 else "from the one task"
    return (
        f"A new task, with no rows of its own, can expect {' and '.join(found)} from {name}"
        f"{f', the best of {len(scored)}' if len(scored) > 1 else ''}: that is {basis} held out."
        " Each strategy predicts it by its pooled model"
        f"{', and separate by averaging the models of the other tasks' if 'separate' in scored else ''}."
    )
