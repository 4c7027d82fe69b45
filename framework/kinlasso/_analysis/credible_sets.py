"""`credible_sets`, which fits the strategy `susie` and reads what it has found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kinlasso._analysis.refitting import estimator_for
from kinlasso._errors import counted, first_few, quiet
from kinlasso._input.arguments import Arguments
from kinlasso._input.feature_groups import find_forced
from kinlasso._input.frames import count_rows
from kinlasso._input.labels import Label
from kinlasso._input.learning import learn_schema
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._interfaces.single_effects import SingleEffects
from kinlasso._model import Model
from kinlasso._model.fitting import fit_model
from kinlasso._printing import Printed
from kinlasso._summaries.dask_frame import gathered

SHOWN = 8
"""The printed table has at most this many members of a set."""
DIFFERS = 0.9
"""From this probability, an effect is said to differ between tasks."""


@dataclass(frozen=True, eq=False, repr=False)
class CredibleSets(Printed):
    """Small sets of columns that each hold an effect with a probability of 95%. They print as a table.

    Attributes
    ----------
    sets : dict of ndarray
        Columns with a row for each member of a set: the number of the `set`, from 1 for the strongest, the
        `feature`, the `probability` that it is the one that carries the effect, and `differs`, the
        probability that the set's effect is not the same in all tasks. That is NaN with one task.
    by_feature : dict of ndarray
        Columns with a row for each column of X: the `feature`, and its `inclusion`, the probability that it
        carries one of the effects that were found. That is NaN for a column that is forced, is left out or
        does not vary within a task.
    """

    sets: dict[str, NDArray[Any]]
    by_feature: dict[str, NDArray[Any]]
    _tasks: tuple[Label | None, ...]
    """For each set, the task that alone has its effect, if there is one."""
    _is_full: bool

    @classmethod
    def _of(cls, model: Model) -> Self:
        found, names = model.parts[SingleEffects], np.array(model.schema.columns, object)
        sizes, inclusion = [len(one.columns) for one in found.sets], np.full(len(names), np.nan)
        inclusion[found.candidates] = found.inclusion
        sets = {
            "set": np.repeat(np.arange(len(sizes)) + 1, sizes),
            "feature": names[[j for one in found.sets for j in one.columns]],
            "probability": np.array([share for one in found.sets for share in one.probability]),
            "differs": np.repeat([one.differs for one in found.sets], sizes),
        }
        tasks = tuple(one.task for one in found.sets)
        return cls(sets, {"feature": names, "inclusion": inclusion}, tasks, found.is_full)

    @property
    def sentence(self) -> str:
        """How many sets there are, and their likeliest members."""
        among = f"Among {counted(int(np.isfinite(self.by_feature['inclusion']).sum()), 'column')}"
        if not self._tasks:
            return f"{among}, no effect can be traced to a small set. Many small effects may still predict y."
        named = [
            self.sets["feature"][rows[0]] + f" (or {counted(len(rows) - 1, 'other')})" * (len(rows) > 1)
            for rows in self._members()
        ]
        hold = "holds" if len(named) == 1 else "each hold"
        sets = counted(len(named), "credible set")
        return f"{among}, {sets} {hold} an effect with a probability of 95%: {first_few(named, 10)}."

    def _members(self) -> list[NDArray[np.intp]]:
        """Return the rows of `sets` of each set."""
        return [np.flatnonzero(self.sets["set"] == number + 1) for number in range(len(self._tasks))]

    def _abridged(self, members: NDArray[np.intp]) -> list[tuple[str, float]]:
        """List the first members of a set with their probabilities, and then the others as one."""
        names, probability, rest = self.sets["feature"], self.sets["probability"], members[SHOWN:]
        first = [(names[row], probability[row]) for row in members[:SHOWN]]
        return first + [(f"({len(rest)} more)", probability[rest].sum())] * bool(len(rest))

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        table, rows = self.sets, [["set", "feature", "probability", "differs", "only in"]]
        for number, (members, task) in enumerate(zip(self._members(), self._tasks, strict=True), 1):
            cells = [[name, f"{probability:.3f}"] for name, probability in self._abridged(members)]
            differs = f"{table['differs'][members[0]]:.2f}"
            rows.append([str(number), *cells[0], differs, "" if task is None else str(task)])
            rows += [["", *own, "", ""] for own in cells[1:]]
        has_tasks = bool(np.isfinite(table["differs"]).any())
        width = 3 + has_tasks + any(task is not None for task in self._tasks)
        key = "A probability is the chance that this member carries the set's effect, given the other sets."
        key += " Under differs is the chance that the effect is not the same in all tasks." * has_tasks
        sentences = [self.sentence, *[key] * bool(self._tasks)]
        if others := self.by_feature["feature"][np.isnan(self.by_feature["inclusion"])].tolist():
            sentences.append(
                f"Forced, left out or constant within tasks, and so in no set: {first_few(others)}."
            )
        if self._is_full:
            sentences.append(
                "The search stopped at max_effects or a fifth of the rows, so a set may stand in for others."
            )
        return [row[:width] for row in rows], "><>><"[:width], sentences


def credible_sets(
    X: Any,
    y: Any,
    task: Any = None,
    *,
    family: Any = None,
    forced: Any = None,
    sample_weight: Any = None,
    weight_kind: WeightKind | None = None,
    offset: Any = None,
    groups: Any = None,
    event_value: Any = None,
    as_is: Any = None,
    max_effects: int | None = None,
) -> CredibleSets:
    """Find small sets of columns that each hold a real effect, and tell whether the tasks share it.

    Among correlated columns none may be significant given all the others, and yet "one of these three carries
    an effect" can be certain. The method is the sum of single effects, which is the strategy "susie".

    Parameters
    ----------
    X, y : array-like
        As in `fit`. X may be sparse, and a text column is one candidate.
    task : array-like of shape (n_rows,), optional
        Each row's task.
    family : str or Family, optional
        Such as "gaussian", "logistic", "poisson" or "cox". By default a y of two values or of words is taken
        as classes, and any other as Gaussian.
    forced : list, optional
        The columns to adjust for in every task, such as age and sex. Numbers get a curve, unless X is sparse.
    sample_weight, offset : array-like of shape (n_rows,), optional
        As in `fit`.
    weight_kind : {"sampling", "counts"}, optional
        Whether a weight is a sampling weight, which is the default, or stands for that many independent rows.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that are not independent, such as the visits of one patient.
    event_value, as_is : object, optional
        As in the estimators.
    max_effects : int, optional
        The most effects to seek, by default 50.

    Returns
    -------
    CredibleSets
        The sets and each column's probability of inclusion, which print as a table and a sentence.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso import credible_sets
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 30))
    >>> X[:, 1] = X[:, 0]
    >>> found = credible_sets(X, X[:, 0] + rng.normal(size=200), task=np.arange(200) % 2)
    >>> sorted(found.sets["feature"]), found.sets["probability"].round(2).tolist()
    (['x0', 'x1'], [0.5, 0.5])
    """
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    settings = {"family": family, "forced": forced, "weight_kind": weight_kind, "event_value": event_value}
    params = None if max_effects is None else {"max_effects": max_effects}
    estimator = estimator_for(y, count_rows(X), settings | {"as_is": as_is, "params": params})
    arguments = estimator.set_params(strategy="susie")._arguments()
    seen = estimator._observe(X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups)
    return find_sets(seen, arguments)


def find_sets(seen: Observations, arguments: Arguments, curved: Sequence[str] = ()) -> CredibleSets:
    """Fit with a curve for each forced column of numbers, and for those that are `curved`.

    A marker that follows the square of age would otherwise take on what a line misses of the effect of age.
    """
    names = [*curved]
    if arguments.forced is not None and not sparse.issparse(seen.X):
        with quiet():  # The fit gives the warnings.
            schema = learn_schema(seen.X, seen.row_weight, seen.screening)
        if (forced := find_forced(arguments.forced, schema)) is not None:
            names += [schema.columns[j] for j in schema.origins[forced & schema.is_line]]
    seen = replace(seen, terms=dict.fromkeys(names, "curve"), like=None)
    return CredibleSets._of(fit_model(seen, arguments)[0])
