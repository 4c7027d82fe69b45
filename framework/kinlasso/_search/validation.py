"""Checks of what plugins hand to the search, so that a mistake is an error that names its plugin."""

from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import check_ranges
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.parameters import check_parameters
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.setup import splits_a_group
from kinlasso._interfaces.stage import Stage

MODEL_ARRAYS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "weights": (lambda a: a >= 0, "from 0 to infinity"),
    "centre": (np.isfinite, "finite"),
    "loss_weight": (lambda a: (a > 0) & (a < np.inf), "positive and finite"),
    "pull": (lambda a: (a >= 0) & (a < np.inf), "finite and at least 0"),
    "anchor": (np.isfinite, "finite"),
}
"""The arrays of a problem that have a row for each model, with a test of their values and its wording."""


class RecordedParams(UserDict[str, float]):
    """Hyperparameters that record which of them are read, to find those that a `derive` ignores."""

    def __init__(self, values: dict[str, float]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> float:
        self.read.add(name)
        return super().__getitem__(name)


def expect(result: Any, kind: type, owner: object, method: str, wanted: str) -> None:
    """Raise an `InputError` unless the method of a plugin has returned the right kind of thing."""
    if not isinstance(result, kind):
        found = "None. Is a return missing?" if result is None else f"a {type(result).__name__}."
        raise InputError(f"{type(owner).__name__}.{method} must return {wanted}, not {found}")


def checked_problem(mechanism: Mechanism, before: Problem, after: Problem) -> Problem:
    """Return a mechanism's result with valid arrays of the right shapes, which compiled solvers rely on."""
    owner = type(mechanism).__name__
    expect(after, Problem, mechanism, "apply", "problem.changed(...)")
    for name, (is_valid, wanted) in MODEL_ARRAYS.items():
        if (array := getattr(after, name)) is getattr(before, name):
            continue
        if (shape := np.shape(array)) != (full := getattr(before, name).shape) or not hasattr(array, "ndim"):
            try:
                array = np.broadcast_to(array, full)
            except ValueError:
                raise InputError(f"{owner} gives {name} the shape {shape}, not {full}.") from None
            after = after.changed(**{name: array})
        if not (valid := is_valid(array)).all():
            raise InputError(f"{owner} gives {name} the value {array[~valid][0]:g}, but it must be {wanted}.")
    if splits_a_group(after):
        raise InputError(
            f"{owner} gives different weights to the features of one group, but"
            f" {type(after.penalty).__name__} takes one weight for each. `problem.blocks` holds the bounds of"
            " the groups."
        )
    if after.penalty is not before.penalty:
        check_parameters(after.penalty, after.centre.shape, after.data.n_tasks, len(after.blocks) - 1)
    return after


def checked_knowledge(stage: Stage, before: Knowledge, known: Knowledge, data: Tasks) -> Knowledge:
    """Return what a stage has learnt as read-only arrays, since other candidates share it."""
    expect(known, Knowledge, stage, "learn", "known.changed(...)")
    name, model, tasks = type(stage).__name__, (data.n_outputs, data.n_features), data.n_tasks
    shapes: dict[str, list[tuple[int, ...]]] = {
        "pooled": [model, (tasks, *model)],
        "coef": [(tasks, *model)],
        "clusters": [(tasks,)],
    }
    if known.transform is not before.transform and not stage.transforms_features:
        raise InputError(f"{name}.learn gives a transform, so {name} must set transforms_features = True.")
    if known.transform and not all(
        np.isfinite(x).all() for x in (known.transform.slope, known.transform.shift)
    ):
        raise InputError(f"{name}.learn gives transform a value that is not finite.")
    given = {field: getattr(known, field) for field in (*shapes, "links")}
    arrays = {field: np.array(value) for field, value in given.items() if value is not None}
    for field, array in arrays.items():
        array.flags.writeable = False
        if array.shape not in shapes.get(field, [array.shape]):
            wanted = " or ".join(map(str, shapes[field]))
            raise InputError(f"{name}.learn gives {field} the shape {array.shape}, but it must be {wanted}.")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError(f"{name}.learn gives {field} a value that is not finite.")
    return known.changed(**arrays)


def check_names(parts: Sequence[Mechanism | Stage], fields: dict[str, str]) -> None:
    """Refuse ranges that are no `Range`, and a name that two parts claim. `fields` has other owners."""
    owners = dict(fields)
    for part in parts:
        owner = type(part).__name__
        check_ranges(owner, part.hyperparameters, type(None), int, float)
        for name, span in part.hyperparameters.items():
            # With None, a part only reads a value that another part or the user sets.
            if span is not None and (other := owners.setdefault(name, owner)) != owner:
                raise InputError(
                    f"Both {other} and {owner} have a hyperparameter called {name!r}, so they would share one"
                    " value. Rename one."
                )
