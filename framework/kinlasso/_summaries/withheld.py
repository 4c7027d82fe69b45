"""What a site has withheld: in words, and as the coordinator allows for it.

A withheld feature hardly varies in the moments, but it does in the rows that the model will meet. A
coefficient that was fitted to that slight variation would be far too large for them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label
from kinlasso._data.sample import deviations
from kinlasso._errors import counted, first_few
from kinlasso._summaries.moments import RESPONSE, Moments
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.variables import Variable, Variables

_ONLY_MEANS, _SOME_LEVELS = "all but its means", "some levels of {!r}"
"""Files hold these words, and the coordinator reads them."""


def account(withheld: Collection[Variable], only_means: bool, name_levels: bool) -> tuple[str, ...]:
    """Put in words what a task withholds. A column's number stands for the whole column."""
    if only_means:
        return (_ONLY_MEANS,)
    whole = {one.column for one in withheld if one.kind == "number"}
    words = [repr(column) for column in sorted(whole)]
    for one in sorted(one for one in withheld if one.column not in whole):
        if one.kind == "hole":
            words.append(f"the empty cells of {one.column!r}")
        else:
            words.append(f"the level {str(one)!r}" if name_levels else _SOME_LEVELS.format(one.column))
    return tuple(dict.fromkeys(words))


def list_withheld(accounts: Mapping[Label, Sequence[str]], most: int = 12) -> str:
    """Join the first few tasks' accounts, or return nothing if no task withholds anything."""
    listed = [f"in {task!r}, {first_few(own, most)}" for task, own in accounts.items() if own]
    more = [f"and more in {counted(len(listed) - most, 'task')}"] if len(listed) > most else []
    return "; ".join(listed[:most] + more)


class Withheld:
    """The features that are constant in a task's filled cells, where it withheld some of their column."""

    def __init__(self, found: Reduction, features: Variables) -> None:
        self._features, self._filled = features, found.plain.filled()
        self._varied = self._filled.spread[:, found.plain.variables.places_of(features)] > 0
        words = [{_ONLY_MEANS, repr(one.column), _SOME_LEVELS.format(one.column)} for one in features.fills]
        accounts = [found.notes[task].withheld for task in found.plain.tasks]
        touched = np.array([[not own.isdisjoint(account) for own in words] for account in accounts])
        self._hidden: Bools = touched & ~self._varied

    def expressed(self, moments: Moments) -> Moments:
        """Return moments in the model's features. A column with a hidden one gets its task's mean in holes.

        With the mean of all tasks there, a hidden level would be a small multiple of the hole.
        """
        if not self._hidden.any():
            return moments.expressed(self._features)
        places, mean, scatter = moments.variables.places, moments.mean.copy(), moments.scatter.copy()
        for t, hidden in enumerate(self._hidden):
            columns = {one.column for one, own in zip(self._features.fills, hidden, strict=True) if own}
            A = np.eye(len(places) + 2)
            for one, fill in self._features.fills.items():
                if one.column in columns and one.hole in places and self._filled.share[t, j := places[one]]:
                    A[j, places[one.hole]] = self._filled.mean[t, j] - fill
            mean[t], scatter[t] = mean[t] @ A.T, A @ scatter[t] @ A.T
        return replace(moments, mean=mean, scatter=scatter).expressed(self._features)

    def deviation(self, totals: Moments, tasks: Ints) -> Floats:
        """Return each feature's deviation in some tasks, as if it varied where hidden as it does elsewhere.

        That of a feature which is hidden, and varies nowhere, is 0. It then gets no coefficient.
        """
        own, hidden, seen = totals.select(tasks), self._hidden[tasks], self._varied[tasks]
        total, mass = own.overall().sample(0), own.mass[:, 0]
        within = (np.diagonal(own.scatter[:, 0], axis1=1, axis2=2)[:, :RESPONSE] * seen).sum(axis=0)
        missing = within * (mass @ hidden) / (mass @ seen).clip(1e-300)
        deviation = np.sqrt((deviations(total)[:RESPONSE] ** 2 + missing) / total.mass)
        return np.where(hidden.any(axis=0) & ~seen.any(axis=0), 0, deviation)
