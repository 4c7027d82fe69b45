"""The result of `compare`, as numbers, as a table and as a sentence."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.evaluate.held_out import HeldOut
from kinlasso._analysis.refitting import linear_predictor
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, first_few
from kinlasso._input.labels import Label, label_array
from kinlasso._input.observations import Observations
from kinlasso._interfaces.response import ERRORS as DECLARED
from kinlasso._model import Model
from kinlasso._model.measures import ERRORS, partition, scores
from kinlasso._model.prediction import mean
from kinlasso._printing import Printed

BASELINES = "separate", "pooled"
ALL_BASELINES = *BASELINES, "ridge"
"""The verdict judges transfer against the best of these. Only `BASELINES` are compared by default."""
NO_TRANSFER = {*ALL_BASELINES, "group-lasso"}
NOTHING_PREDICTS = (
    "Nothing predicts the outcome: on held-out rows, no strategy is clearly better with its features than"
    " without them."
)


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
        row that several splits hold out. If whole tasks were held out, each task is a unit.
    scores : dict of dict
        For each strategy, the family's other measures by name. The AUC and the concordance compare only rows
        of the same task and fold, and are NaN if there are no such pairs.
    by_task : dict of dict
        For each strategy, each task's error in that task's own units.
    verdict : str
        A sentence on whether transfer helped. It calls a difference clear when it exceeds two standard errors
        of the paired difference. If whole tasks were held out, it says what a new one can expect. If no
        strategy is clearly better with its features than without them, it says that nothing predicts.
    """

    measure: str
    error: dict[str, float]
    standard_error: dict[str, float]
    scores: dict[str, dict[str, float]]
    by_task: dict[str, dict[Label, float]]
    verdict: str
    # A pickle of release 0.1 lacks these, so each needs a default that the class itself holds.
    _held_out: dict[str, HeldOut] | None = field(default=None, compare=False, kw_only=True)
    _row: Ints | None = field(default=None, compare=False, kw_only=True)

    @property
    def predictions(self) -> dict[str, NDArray[Any]]:
        """The out-of-fold predictions, as the columns `strategy`, `row`, `task`, `fold` and `prediction`.

        `row` is the position in X, and `row` and `fold` count from 0. A prediction is the mean outcome, the
        probability of the event among two classes, or the log relative hazard. With more classes there is a
        column `class`, and a line for the probability of each.
        """
        held_out = {name: own.about_event() for name, own in self._out_of_fold().items()}
        rows = next(iter(held_out.values()))
        assert self._row is not None
        order, outputs = np.lexsort((rows.fold, rows.task, self._row)), rows.eta.shape[1]
        index = np.tile(np.repeat(order, outputs), len(held_out))
        outcome = "proportion" if rows.outcome == "binary" else rows.outcome
        columns = {
            "strategy": np.repeat(label_array(list(held_out)), len(order) * outputs),
            "row": self._row[index],
            "task": label_array(rows.tasks)[rows.task[index]],
            "fold": rows.fold[index],
        }
        if outputs > 1:
            columns["class"] = np.resize(label_array(rows.classes or ()), len(index))
        return columns | {
            "prediction": np.ravel([mean(outcome, own.eta[order]) for own in held_out.values()])
        }

    def evaluation(self, strategy: str, *, time: Any = None) -> Evaluation:
        """Evaluate one strategy's out-of-fold predictions, as `evaluate` does a model's on new rows.

        The intervals take the folds' models as given, and leave out how a fit varies with its rows.

        Parameters
        ----------
        strategy : str
            One of the keys of `error`.
        time : float, optional
            For survival, the horizon, as for `evaluate`.

        Returns
        -------
        Evaluation
            The error, the discrimination and the calibration, in each task and within tasks.

        Examples
        --------
        >>> from kinlasso import compare
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> compare(data.X, data.y, data.task, ["offset"]).evaluation("offset").table["task"][::4].tolist()
        [0, 1, None]
        """
        if strategy not in (held_out := self._out_of_fold()):
            raise InputError(f"This comparison has {first_few(map(repr, held_out))}, but not {strategy!r}.")
        return assess(held_out[strategy], time)

    def _out_of_fold(self) -> dict[str, HeldOut]:
        if self._held_out is None:
            raise InputError("This comparison holds no predictions. Run compare again to get them.")
        return self._held_out

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        extras = list(next(iter(self.scores.values())))
        rows = [["strategy", self.measure, "standard error", *extras]]
        for name, error in self.error.items():
            others = (f"{score:.3f}" for score in self.scores[name].values())
            rows.append([name, f"{error:#.4g}", f"{self.standard_error[name]:#.2g}", *others])
        rows = [[name, *(cell.rstrip(".") for cell in cells)] for name, *cells in rows]
        return rows, "<>>" + ">" * len(extras), [*self._event(), self.verdict]

    def _event(self) -> list[str]:
        """Name the one of two classes that the predictions describe."""
        rows = next(iter((self._held_out or {}).values()), None)
        if rows is None or rows.outcome != "binary" or not (classes := rows.about_event().classes):
            return []
        return [f"The predictions are probabilities of {classes[1]!r}."]


def without_features(model: Model, seen: Observations, train: Bools, test: Bools) -> Floats:
    """Give each test row the mean linear predictor of its task's training rows, or else of all of them.

    That keeps what the model knows of the tasks' levels, and drops what it knows of the features.
    """
    eta = linear_predictor(model, replace(seen, offset=None), train)
    task, weight = seen.task[train], seen.weight[train]
    means = np.tile(np.average(eta, axis=0, weights=weight), (len(seen.tasks), 1))
    for own in partition(task):
        means[task[own[0]]] = np.average(eta[own], axis=0, weights=weight[own])
    return means[seen.task[test]] + (0 if seen.offset is None else seen.offset[test])


def summarize(
    seen: Observations,
    held_out: dict[str, HeldOut],
    new_tasks: bool,
    featureless: dict[str, Floats] | None = None,
) -> Comparison:
    """Score each strategy's predictions of `seen`. With `new_tasks`, every fold held out whole tasks.

    `featureless` has each strategy's linear predictors from `without_features`.
    """
    rows = next(iter(held_out.values()))
    y, weight, task, stratum = seen.y, seen.weight, seen.task, rows.stratum
    # Rows of one group, and outcomes of one row, err together, so they count once in a standard error.
    units = seen.row if seen.groups is None else seen.groups[seen.row]

    def estimate(values: Floats, by_task: bool = new_tasks and len(seen.tasks) > 1) -> tuple[float, float]:
        _, unit = np.unique(task if by_task else units, return_inverse=True)
        values = values / rows.scale ** (1 if rows.response.error == "absolute" else 2)
        centre = float(np.average(values, weights=weight))
        parts = np.bincount(unit, weight * (values - centre)) / weight.sum()
        return centre, float(np.sqrt(parts @ parts * len(parts) / max(len(parts) - 1, 1)))

    def predicts(name: str, eta: Floats) -> bool:
        null = replace(held_out[name], eta=rows.response.on_usual_scale(eta)).errors(stratum)
        gain, spread = np.divide(estimate(null - errors[name], by_task=False), error[name] or 1)
        return gain > 0 and _is_clear(gain, spread)

    errors, error, standard_error, other_scores, by_task = {}, {}, {}, {}, {}
    means = {name: mean(seen.outcome, own.eta) for name, own in held_out.items()}
    for name, predicted in means.items():
        errors[name] = held_out[name].errors(stratum)
        error[name], standard_error[name] = estimate(errors[name])
        other_scores[name] = scores(seen.outcome, y, predicted, weight, stratum)
        own = np.bincount(task, weight * errors[name]) / np.bincount(task, weight)
        by_task[name] = dict(zip(seen.tasks, own.tolist(), strict=True))
    baselines = [name for name in ALL_BASELINES if name in error]
    others = [name for name in error if name not in NO_TRANSFER]
    measure = DECLARED[rows.response.error] if rows.response.error else ERRORS[seen.outcome]
    if not (rows.scale == 1).all():
        measure += f" over each task's {'deviation' if rows.response.error else 'variance'}"
    if featureless and not any(predicts(name, eta) for name, eta in featureless.items()):
        verdict = NOTHING_PREDICTS
    elif new_tasks:
        best = min(error, key=error.__getitem__)
        each = [
            {measure: float(np.average(errors[best][own] / rows.scale[own] ** 2, weights=weight[own]))}
            | scores(seen.outcome, y[own], means[best][own], weight[own], stratum[own])
            for own in partition(task)
        ]
        verdict = _outlook(best, each, list(error))
    elif baselines and others:
        baseline, best = min(baselines, key=error.__getitem__), min(others, key=error.__getitem__)
        gain, spread = np.divide(estimate(errors[baseline] - errors[best]), error[baseline] or 1)
        verdict = _verdict(best, baseline, gain, spread, len(baselines), len(others))
    else:
        verdict = "To tell whether transfer helps, compare separate and pooled with a strategy such as auto."
    return Comparison(
        measure, error, standard_error, other_scores, by_task, verdict, _held_out=held_out, _row=seen.row
    )


def _outlook(best: str, each: list[dict[str, float]], tried: list[str]) -> str:
    """Word what a new task can expect, from the best strategy's measures in each task that was held out."""
    found = []
    for measure in each[0]:
        if values := [own[measure] for own in each if not np.isnan(own[measure])]:
            spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
            found.append(f"{measure} {np.median(values):.3g}{spread}")
    basis = f"the median and range of the {len(each)} tasks" if len(each) > 1 else "from the one task"
    return (
        f"A new task, with no rows of its own, can expect {' and '.join(found)} from {best}"
        f"{f', the best of {len(tried)}' if len(tried) > 1 else ''}: that is {basis} held out."
        " Each strategy predicts it by its pooled model"
        f"{', and separate by averaging the models of the other tasks' if 'separate' in tried else ''}."
    )


def _is_clear(gain: float, spread: float) -> bool:
    """Tell whether a relative change in the error is beyond two standard errors, and large enough to show."""
    return bool(abs(gain) > max(2 * spread, 5e-4))


def _verdict(best: str, baseline: str, gain: float, spread: float, baselines: int, tried: int) -> str:
    """Word the verdict. `gain` is relative to the baseline's error, and `spread` is its standard error."""
    clear = _is_clear(gain, spread)
    finding = "made no clear difference" if not clear else "helped" if gain > 0 else "did not help"
    rank = {1: "", 2: ", the better baseline"}.get(baselines, ", the best baseline")
    return (
        f"Transfer {finding}: the error of {best}{f' (the best of {tried})' if tried > 1 else ''} is"
        f" {abs(gain):.1%} ± {spread:.1%} {'below' if gain > 0 else 'above'} that of"
        f" {baseline}{rank}."
    )
