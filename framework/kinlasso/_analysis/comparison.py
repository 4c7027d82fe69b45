"""The result of `compare`, as numbers, as a table and as a sentence."""

from dataclasses import dataclass

import numpy as np

from kinlasso._analysis.printing import Printed
from kinlasso._data.arrays import Floats, Ints
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations
from kinlasso._model.measures import ERRORS, row_errors, scores

BASELINES = "separate", "pooled"
ALL_BASELINES = *BASELINES, "ridge"
"""The verdict judges transfer against the best of these. Only `BASELINES` are compared by default."""
NO_TRANSFER = {*ALL_BASELINES, "group-lasso"}


@dataclass(frozen=True, repr=False)
class Comparison(Printed):
    """The held-out errors that `compare` measured, which print as a table and a verdict.

    Attributes
    ----------
    measure : str
        The name of the error, such as "mean squared error". Lower is better.
    error : dict of float
        Each strategy's mean error over all held-out rows.
    standard_error : dict of float
        The standard error of each mean. The rows of one group count as one unit, and so do the copies of a
        row that several splits hold out.
    scores : dict of dict
        For each strategy, the family's other measures by name, such as the AUC.
    by_task : dict of dict
        For each strategy, each task's error in that task's own units.
    verdict : str
        A sentence on whether transfer helped. It calls a difference clear when it exceeds two standard errors
        of the paired difference.
    """

    measure: str
    error: dict[str, float]
    standard_error: dict[str, float]
    scores: dict[str, dict[str, float]]
    by_task: dict[str, dict[Label, float]]
    verdict: str

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        extras = list(next(iter(self.scores.values())))
        rows = [["strategy", self.measure, "standard error", *extras]]
        for name, error in self.error.items():
            others = (f"{score:.3f}" for score in self.scores[name].values())
            rows.append([name, f"{error:#.4g}", f"{self.standard_error[name]:#.2g}", *others])
        rows = [[name, *(cell.rstrip(".") for cell in cells)] for name, *cells in rows]
        return rows, "<>>" + ">" * len(extras), [self.verdict]


def summarize(
    seen: Observations, scale: Floats, held_out: list[Ints], means: dict[str, Floats], efron: bool = False
) -> Comparison:
    """Score each strategy's predicted means for the folds in `held_out`. `scale` divides each task's y."""
    index = np.concatenate(held_out)
    y, weight, task, row = seen.y[index], seen.weight[index], seen.task[index], seen.row[index]
    fold = np.repeat(np.arange(len(held_out)), [len(part) for part in held_out])
    stratum = fold * len(seen.tasks) + task
    # Rows of one group, and outcomes of one row, err together, so they count once in a standard error.
    _, unit = np.unique(row if seen.groups is None else seen.groups[row], return_inverse=True)
    present, place = np.unique(task, return_inverse=True)

    def estimate(values: Floats) -> tuple[float, float]:
        values = values / scale[task] ** 2
        centre = float(np.average(values, weights=weight))
        parts = np.bincount(unit, weight * (values - centre)) / weight.sum()
        return centre, float(np.sqrt(parts @ parts * len(parts) / max(len(parts) - 1, 1)))

    errors, error, standard_error, other_scores, by_task = {}, {}, {}, {}, {}
    for name, predicted in means.items():
        errors[name] = row_errors(seen.outcome, y, predicted, weight, stratum, efron)
        error[name], standard_error[name] = estimate(errors[name])
        other_scores[name] = scores(seen.outcome, y, predicted, weight, stratum)
        own = np.bincount(place, weight * errors[name]) / np.bincount(place, weight)
        by_task[name] = {seen.tasks[t]: value for t, value in zip(present, own.tolist(), strict=True)}
    baselines = [name for name in ALL_BASELINES if name in error]
    others = [name for name in error if name not in NO_TRANSFER]
    if baselines and others:
        baseline, best = min(baselines, key=error.__getitem__), min(others, key=error.__getitem__)
        gain, spread = np.divide(estimate(errors[baseline] - errors[best]), error[baseline] or 1)
        verdict = _verdict(best, baseline, gain, spread, len(baselines), len(others))
    else:
        verdict = "To tell whether transfer helps, compare separate and pooled with a strategy such as auto."
    measure = ERRORS[seen.outcome] if (scale == 1).all() else "mean squared error over each task's variance"
    return Comparison(measure, error, standard_error, other_scores, by_task, verdict)


def _verdict(best: str, baseline: str, gain: float, spread: float, baselines: int, tried: int) -> str:
    """Word the verdict. `gain` is relative to the baseline's error, and `spread` is its standard error."""
    clear = abs(gain) > max(2 * spread, 5e-4)
    finding = "made no clear difference" if not clear else "helped" if gain > 0 else "did not help"
    rank = {1: "", 2: ", the better baseline"}.get(baselines, ", the best baseline")
    return (
        f"Transfer {finding}: the error of {best}{f' (the best of {tried})' if tried > 1 else ''} is"
        f" {abs(gain):.1%} ± {spread:.1%} {'below' if gain > 0 else 'above'} that of"
        f" {baseline}{rank}."
    )
