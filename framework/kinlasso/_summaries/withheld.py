"""What a site has withheld: in words, and as the coordinator allows for it.

A withheld feature hardly varies in the moments, but it does in the rows that the model will meet. A
coefficient that was fitted to that slight variation would be far too large for them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import counted, first_few
from kinlasso._input.labels import places
from kinlasso._summaries.reduction import Reduction, total
from kinlasso._summaries.variables import RESPONSE, Variable, Variables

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


def in_features(found: Reduction, features: Variables, used: list[Label]) -> tuple[Reduction, Floats]:
    """Express a reduction in the model's features. Also return their deviations in the `used` tasks.

    A feature is hidden in a task that withheld some of its column, and in whose filled cells it is constant.
    """
    variables, (A, b) = found.variables, found.variables.map_to(features)
    filled = variables.filled([task.whole for task in found.tasks.values()], features)
    words = [{_ONLY_MEANS, repr(one.column), _SOME_LEVELS.format(one.column)} for one in features.fills]
    touched = [[not own.isdisjoint(task.withheld) for own in words] for task in found.tasks.values()]
    varied, tasks = filled.spread > 0, {}
    hidden = np.array(touched) & ~varied
    for t, (label, task) in enumerate(found.tasks.items()):
        # With the mean of all tasks in its holes, a hidden level would be a small multiple of their mark.
        own, columns = A.copy(), {one.column for one in compress(features.fills, hidden[t])}
        for one, j in features.places.items():
            if one.column in columns and one.hole in variables.places and filled.share[t, j]:
                own[j, variables.places[one.hole]] += filled.mean[t, j] - features.fills[one]
        tasks[label] = task.mapped(own, b)
    chosen = np.array(places(used, tuple(tasks)))
    deviation = _deviation([tasks[label].whole for label in used], hidden[chosen], varied[chosen])
    return replace(found, variables=features, tasks=tasks), deviation


def _deviation(tasks: list[Sample], hidden: Bools, varied: Bools) -> Floats:
    """Return each feature's deviation, as if it varied where it is hidden as it does elsewhere.

    That of a feature which is hidden, and varies nowhere, is 0. It then gets no coefficient.
    """
    whole, mass = total(tasks), np.array([own.mass for own in tasks])
    within = ([np.diag(own.scatter)[:RESPONSE] for own in tasks] * varied).sum(axis=0)
    missing = within * (mass @ hidden) / (mass @ varied).clip(1e-300)
    deviation = np.sqrt((whole.norms[:RESPONSE] ** 2 + missing) / whole.mass)
    return np.where(hidden.any(axis=0) & ~varied.any(axis=0), 0, deviation)
