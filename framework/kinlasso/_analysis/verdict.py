"""The errors of several strategies on the same held-out rows, and what they say of transfer."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from kinlasso._analysis.bench.folds import OuterFolds
from kinlasso._analysis.comparison import Comparison, OutOfFold
from kinlasso._analysis.ranking import Ranking
from kinlasso._data.arrays import Floats, Ints, partition
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations
from kinlasso._interfaces.registry import registry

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

    def predicts(self, unit: Ints) -> bool:
        """Tell whether the features lower the error by over two standard errors, and by enough to show."""
        gains = self.featureless_terms - self.terms
        return self.rows.average(gains).value > max(2 * self.standard_error(gains, unit), 5e-4 * self.error)


def judge(
    predicted: dict[str, OutOfFold],
    ours: Mapping[str, Any],
    folds: OuterFolds,
    seen: Observations,
    in_periods: bool,
    ranking: Ranking | None,
) -> Comparison:
    """Score each method's predictions of the same observations. `ours` has the strategy of each that has one.

    Observations of one unit count once in a standard error. If every fold held out whole tasks, those are the
    units. If the folds are `in_periods`, the rows of each may err together too. Without the `ranking` of a
    user's scoring, the errors rank the methods.
    """
    weight, unit, new_tasks = (
        seen.weight[folds.tested],
        seen.unit[folds.tested],
        folds.share_of_new_tasks == 1,
    )
    scored = {name: _Scored(own, weight, in_periods) for name, own in predicted.items()}
    first, predicts = next(iter(scored.values())), any(own.predicts(unit) for own in scored.values())
    unit = first.rows.task if new_tasks and len(first.rows.tasks) > 1 else unit
    by_error = _by_error(scored, unit, folds.test_over_train)
    scores = {name: own.measures.scores(own.rows) for name, own in scored.items()}
    if ranking:
        scores = {name: own | {ranking.title: ranking.estimate[name]} for name, own in scores.items()}
    ranking, theirs = ranking or by_error, [name for name in scored if name not in ours]
    if new_tasks:
        said = [_outlook({name: scored[name] for name in ours or scored}, bool(ours))]
    else:
        said = _on_transfer(scored, ours, ranking)
    said += [_on_others(list(ours), theirs, ranking)] if ours and theirs else []
    unasked = "To tell whether transfer helps, compare separate and pooled with a strategy such as auto."
    return Comparison(
        first.title,
        error=by_error.estimate,
        standard_error=by_error.standard_error,
        scores=scores,
        by_task={name: own.by_task for name, own in scored.items()},
        verdict=" ".join(said or [unasked]) if predicts else NOTHING_PREDICTS,
        _out_of_fold=predicted,
        _ranking=ranking,
    )


def _by_error(scored: dict[str, _Scored], unit: Ints, ratio: float) -> Ranking:
    """Rank by the errors. A difference has the standard error of `Ranking.of_scores`, with weighted folds.

    Few folds can agree by chance, so it is never less than the one that takes the models as given. With
    fewer than five, that floor allows for the overlap too.
    """
    first = next(iter(scored.values()))
    fold, weight = first.rows.fold, first.rows.weight
    overlap, spread = np.sqrt(1 + (fold.max() + 1) * ratio), {}
    widening = overlap if fold.max() + 1 < 5 else 1
    for a, b in itertools.combinations_with_replacement(scored, 2):
        gaps = scored[a].terms - scored[b].terms
        by_folds = float(overlap * first.standard_error(gaps, fold))
        spread[a, b] = spread[b, a] = max(by_folds, float(widening * first.standard_error(gaps, unit)))
    return Ranking(
        first.title,
        higher_is_better=False,
        estimate={name: own.error for name, own in scored.items()},
        standard_error={name: own.spread(own.terms, unit) for name, own in scored.items()},
        by_fold={
            k: np.bincount(fold, weight * own.terms) / np.bincount(fold, weight) for k, own in scored.items()
        },
        spread=spread,
        reach=max(2.0, float(special.stdtrit(max(len(np.unique(unit)) - 1, 1), 0.975))),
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


def _on_transfer(scored: dict[str, _Scored], ours: Mapping[str, Any], ranking: Ranking) -> list[str]:
    """Word how the best strategy with transfer compares with the best baseline, if there are both."""
    kinds = {name: {name, registry().name("strategy", strategy)} for name, strategy in ours.items()}
    baselines = [name for name in ours if kinds[name].intersection(ALL_BASELINES)]
    others = [name for name in ours if not kinds[name] & NO_TRANSFER]
    if not (baselines and others):
        return []
    baseline, best = (min(names, key=ranking.loss) for names in (baselines, others))
    finding = {"better": "helped", "worse": "did not help", "unclear": "made no clear difference"}[
        ranking.finding(best, baseline)
    ]
    rank = {1: "", 2: ", the better baseline"}.get(len(baselines), ", the best baseline")
    cause, advice = "Transfer", ""
    if scored[best].shapes > scored[baseline].shapes:
        cause = "Transfer and curves together"
        advice = " The baseline has fewer curves and pairs. To judge transfer alone, set terms to 'lines'."
    return [f"{cause} {finding}: {ranking.worded(best, baseline, len(others))}{rank}.{advice}"]


def _on_others(ours: list[str], theirs: list[str], ranking: Ranking) -> str:
    """Word how the best kinlasso method compares with the best other estimator."""
    best, rival = (min(names, key=ranking.loss) for names in (ours, theirs))
    finding = {
        "better": "did better than",
        "worse": "did worse than",
        "unclear": "did not clearly differ from",
    }
    rank = f", the best of {len(theirs)}" * (len(theirs) > 1)
    return (
        f"kinlasso {finding[ranking.finding(best, rival)]} the other estimator{'s' * (len(theirs) > 1)}:"
        f" {ranking.worded(best, rival, len(ours))}{rank}."
    )


def _outlook(scored: dict[str, _Scored], are_ours: bool) -> str:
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
    ) + are_ours * (
        " Each strategy predicts it by its pooled model"
        f"{', and separate by averaging the models of the other tasks' if 'separate' in scored else ''}."
    )
