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

    def __init__(self, own: OutOfFold, weight: Floats) -> None:
        self.rows, self.measures = replace(own.rows, weight=weight), own.measures
        self.shapes = own.shapes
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

    def gain(self, terms: Floats, unit: Ints, reference: float) -> tuple[float, float]:
        """Return how far this error is below that of `terms`, and the standard error, over `reference`."""
        difference = (terms - self.terms) / (reference or 1)
        return self.rows.average(difference).value, self.standard_error(difference, unit)


def judge(predicted: dict[str, OutOfFold], weight: Floats, unit: Ints, new_tasks: bool) -> Comparison:
    """Score each strategy's predictions of the same observations, whose `weight` includes their classes'.

    Observations of one `unit` count once in a standard error. With `new_tasks`, every fold held out whole
    tasks, and those are the units.
    """
    scored = {name: _Scored(own, weight) for name, own in predicted.items()}
    first = next(iter(scored.values()))
    gains = (own.gain(own.featureless_terms, unit, own.error) for own in scored.values())
    if not any(gain > 0 and _is_clear(gain, spread) for gain, spread in gains):
        verdict = NOTHING_PREDICTS
    else:
        verdict = _outlook(scored) if new_tasks else _on_transfer(scored, unit)
    unit = first.rows.task if new_tasks and len(first.rows.tasks) > 1 else unit
    return Comparison(
        first.title,
        error={name: own.error for name, own in scored.items()},
        standard_error={name: own.standard_error(own.terms, unit) for name, own in scored.items()},
        scores={name: own.measures.scores(own.rows) for name, own in scored.items()},
        by_task={name: own.by_task for name, own in scored.items()},
        verdict=verdict,
        _out_of_fold=predicted,
    )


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
    gain, spread = scored[best].gain(scored[baseline].terms, unit, scored[baseline].error)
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
