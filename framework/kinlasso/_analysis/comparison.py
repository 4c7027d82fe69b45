"""The result of `compare`, as numbers, as a table and as a sentence."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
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
        For each strategy, the family's other measures by name. The AUC and the concordance compare only rows
        of the same task and fold, and are NaN if there are no such pairs.
    by_task : dict of dict
        For each strategy, each task's error in that task's own units.
    verdict : str
        A sentence on whether transfer helped. It calls a difference clear when it exceeds two standard errors
        of the paired difference. If whole tasks were held out, it says what a new one can expect. If no
        strategy is clearly better with its features than without them, it says that nothing predicts.
        For a table in time, it adds whether the errors are those of later rows.
    """

    measure: str
    error: dict[str, float]
    standard_error: dict[str, float]
    scores: dict[str, dict[str, float]]
    by_task: dict[str, dict[Label, float]]
    verdict: str
    _out_of_fold: dict[str, OutOfFold] | None = field(default=None, compare=False, kw_only=True)
    _scope: str = field(default="", kw_only=True)
    """The end of the verdict, on whether the errors are those of later rows."""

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
        return assess(predicted[strategy].rows, predicted[strategy].measures, time)

    def _predicted(self) -> dict[str, OutOfFold]:
        if self._out_of_fold is None:  # An old pickle has none.
            raise InputError("This comparison holds no predictions. Run compare again to get them.")
        return self._out_of_fold

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        extras = list(next(iter(self.scores.values())))
        rows = [["strategy", self.measure, "standard error", *extras]]
        for name, error in self.error.items():
            others = (f"{score:.3f}" for score in self.scores[name].values())
            rows.append([name, f"{error:#.4g}", f"{self.standard_error[name]:#.2g}", *others])
        rows = [[name, *(cell.rstrip(".") for cell in cells)] for name, *cells in rows]
        event = next((own.rows.event for own in (self._out_of_fold or {}).values()), None)
        about = [] if event is None else [f"The predictions are probabilities of {event!r}."]
        return rows, "<>>" + ">" * len(extras), [*about, self.verdict]
