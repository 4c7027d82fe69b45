"""The result of `compare`, as numbers, as a table and as a sentence."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.ranking import Ranking
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few
from kinlasso._input.labels import Label, label_array
from kinlasso._interfaces.measures import HeldOut, Measures
from kinlasso._printing import Printed


class OutOfFold(NamedTuple):
    """One strategy's predictions, with the measures of its family."""

    rows: HeldOut
    measures: Measures
    position: Ints
    """Each observation's row of X."""
    featureless: Floats
    """The linear predictors if the models knew the tasks' levels, and nothing of the features."""
    shapes: float
    """The median number of curves and pairs in the folds' models."""
    costs: Floats
    """For each fold, the number of columns in use and the CPU seconds."""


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
        row that several splits hold out. If whole tasks were held out, each task is a unit. Under
        forward folds, it is no less than if each fold's period were one.
    scores : dict of dict
        For each strategy, the family's other measures by name, and any `scoring`. The family's AUC and
        concordance compare only rows of the same task and fold, and are NaN if there are no such pairs.
    by_task : dict of dict
        For each strategy, each task's error in that task's own units.
    verdict : str
        Sentences on whether transfer helped, and on how the best kinlasso method compares with the best other
        estimator. Both rest on `differences`. If whole tasks were held out, it says what a new one can
        expect. If no strategy is clearly better with its features than without them, it says that nothing
        predicts. For a table in time, it adds whether the errors are those of later rows.
    """

    measure: str
    error: dict[str, float]
    standard_error: dict[str, float]
    scores: dict[str, dict[str, float]]
    by_task: dict[str, dict[Label, float]]
    verdict: str
    _out_of_fold: dict[str, OutOfFold] | None = field(default=None, compare=False, kw_only=True)
    _ranking: Ranking | None = field(default=None, compare=False, kw_only=True)
    _scope: str = field(default="", kw_only=True)
    """The end of the verdict, on whether the errors are those of later rows."""

    @property
    def differences(self) -> dict[str, NDArray[Any]]:
        """Each strategy's error, or its `scoring`, less that of each earlier one, on the same rows.

        The columns are `strategy`, `reference`, `difference`, its `standard_error`, the `low` and the `high`
        end of a 95% interval, and the `finding`: "better", "worse" or "unclear". The standard error allows
        for the training rows that the folds share.
        """
        ranking = self._ranked()
        lines = [ranking.difference(b, a) for a, b in itertools.combinations(self.error, 2)]
        names = "strategy", "reference", "difference", "standard_error", "low", "high", "finding"
        return {name: label_array([line[name] for line in lines]) for name in names}

    @property
    def folds(self) -> dict[str, NDArray[Any]]:
        """Each fit, as the columns `strategy`, `fold`, `estimate`, `columns` and `seconds`.

        `estimate` is the error or the `scoring`. `columns` counts those of X that a kinlasso model uses.
        `seconds` is the process's CPU time, which includes that of other folds if they run on threads.
        """
        by_fold = self._ranked().by_fold
        strategy, fold = np.indices(np.shape(list(by_fold.values()))).reshape(2, -1)
        columns, seconds = np.concatenate([own.costs for own in self._predicted().values()]).T
        return {
            "strategy": label_array(list(by_fold))[strategy],
            "fold": fold,
            "estimate": np.concatenate(list(by_fold.values())),
            "columns": columns,
            "seconds": seconds,
        }

    @property
    def predictions(self) -> dict[str, NDArray[Any]]:
        """The out-of-fold predictions, as the columns `strategy`, `row`, `task`, `fold` and `prediction`.

        `row` is the position in X, and `row` and `fold` count from 0. A prediction is the mean outcome, the
        probability of the event among two classes, or the log relative hazard. With more classes there is a
        column `class`, and a line for the probability of each.
        """
        predicted = self._predicted()
        rows, _, position, *_ = next(iter(predicted.values()))
        order = np.lexsort((rows.fold, rows.task, position))
        values = np.array([own.measures.predictions(own.rows)[order] for own in predicted.values()])
        strategy, place, *of_class = np.indices(values.shape).reshape(values.ndim, -1)
        index = order[place]
        return {
            "strategy": label_array(list(predicted))[strategy],
            "row": position[index],
            "task": label_array(rows.tasks)[rows.task[index]],
            "fold": rows.fold[index],
            **({"class": label_array(rows.classes)[of_class[0]]} if of_class else {}),
            "prediction": values.ravel(),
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
        >>> compare(data.X, data.y, data.task, ["offset"]).evaluation("offset").table["task"][::5].tolist()
        [0, 1, None]
        """
        if strategy not in (predicted := self._predicted()):
            raise InputError(f"This comparison has {first_few(map(repr, predicted))}, but not {strategy!r}.")
        rows, measures, *_ = predicted[strategy]
        if rows.y.shape[1] > 1 and not rows.baselines:
            raise InputError(f"{strategy!r} predicts no survival curves, which an evaluation needs.")
        return assess(rows, measures, time)

    def _ranked(self) -> Ranking:
        if self._ranking is None:  # An old pickle has none.
            raise InputError("This comparison holds no differences. Run compare again to get them.")
        return self._ranking

    def _predicted(self) -> dict[str, OutOfFold]:
        if self._out_of_fold is None:  # An old pickle has none.
            raise InputError("This comparison holds no predictions. Run compare again to get them.")
        return self._out_of_fold

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        extras = list(dict.fromkeys(title for own in self.scores.values() for title in own))
        scoring = self._ranking if self._ranking and self._ranking.is_scoring else None
        forms = {title: "#.4g" if scoring and title == scoring.title else ".3f" for title in extras}
        rows = [["strategy", self.measure, "standard error", *extras]]
        for name, error in self.error.items():
            others = (format(self.scores[name].get(title, np.nan), form) for title, form in forms.items())
            rows.append([name, f"{error:#.4g}", f"{self.standard_error[name]:#.2g}", *others])
        rows = [[name, *(cell.rstrip(".") for cell in cells)] for name, *cells in rows]
        event = next((own.rows.event for own in (self._out_of_fold or {}).values()), None)
        about = [] if event is None else [f"The predictions are probabilities of {event!r}."]
        if scoring:
            better = "higher" if scoring.higher_is_better else "lower"
            about.append(
                f"The methods are ranked by {scoring.title}, of which {better} is better. With these folds,"
                f" a difference is clear beyond {scoring.reach:.1f} standard errors."
            )
        return rows, "<>>" + ">" * len(extras), [*about, self.verdict]
