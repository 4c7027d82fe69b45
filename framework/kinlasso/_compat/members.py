"""Members that the core's classes had in release 0.1, added to them from outside."""

import functools
import inspect
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.setup import Setup
from kinlasso._search.pooled import Pooled
from kinlasso._search.recipe import Recipe
from kinlasso._search.selectors import Best
from kinlasso._search.staged import StagedCandidate, tune_stages


def _memo(self: Tasks, key: Hashable, compute: Callable[[], Any]) -> Any:
    """Return `compute()`, kept with this data under a key. `Tasks.cached` needs no key."""
    return self._cache.get((_memo, frozenset([key])), compute)


def _token(self: Candidate) -> str:
    """Return a name for this candidate, for the keys of `Tasks.memo`."""
    return str(vars(self).setdefault("token", uuid.uuid4().hex))


def _key(self: Any) -> Hashable:
    """Return a value that tells setups apart, for the keys of `Tasks.memo`."""
    weights = None if self.penalty_weights is None else self.penalty_weights.tobytes()
    flags = self.nonnegative, self.relax, self.fit_intercept
    return repr((self.penalty, self.loss)), *flags, self.ridge, weights


def _pooled_stage(self: Job, setup: Setup) -> Any:
    """Return the stage `Pooled`, tuned under a setup."""
    return tune_stages([Pooled()], replace(self, setup=setup, pretrained=None, stages=())).stages[-1]


@dataclass(frozen=True, eq=False)
class _RidgeSetup(Setup):
    """A setup that adds ½·ridge·‖w‖² to every problem. A mechanism can do the same through `Problem.pull`."""

    ridge: float = 0.0

    def problem(self, data: Tasks, tasks: Ints, *, shared: bool = False) -> Problem:
        problem = super().problem(data, tasks, shared=shared)
        return problem.changed(pull=np.broadcast_to(self.ridge, problem.pull.shape))


_plain_init = Setup.__init__


@functools.wraps(_plain_init)
def _init(self: Setup, *arguments: Any, **fields: Any) -> None:
    if "ridge" not in fields and len(arguments) <= len(Setup.__match_args__):
        return _plain_init(self, *arguments, **fields)
    object.__setattr__(self, "__class__", _RidgeSetup)
    return _RidgeSetup.__init__(self, *arguments, **fields)  # type: ignore[arg-type]


_init.__signature__ = inspect.signature(_RidgeSetup.__init__)  # type: ignore[attr-defined]

_recipe_init = Recipe.__init__


@functools.wraps(_recipe_init)
def _init_with_old_names(self: Recipe, *arguments: Any, **fields: Any) -> None:
    """The registered two-stage strategies were of the type `TwoStage`, whose fields `replace` could set."""
    if "settings" in fields:
        fields["space"] = fields.pop("settings")
    if "each_task" in fields:
        fields["selector"] = Best(each_task=fields.pop("each_task"))
    _recipe_init(self, *arguments, **fields)


for _owner, _name, _member in [
    (Tasks, "memo", _memo),
    (Candidate, "token", property(_token)),
    (Job, "pooled_stage", _pooled_stage),
    (Setup, "key", property(_key)),
    (Setup, "ridge", 0.0),
    (Setup, "__init__", _init),
    (StagedCandidate, "pooled", lambda self, data: self.knowledge(data).pooled),
    (Recipe, "cases", lambda self: self._cases()),
    (Recipe, "complete", lambda self, params: self._complete(params)),
    (Recipe, "settings", property(lambda self: self.space, doc="The `space` has this name in `TwoStage`.")),
    (Recipe, "__init__", _init_with_old_names),
]:
    setattr(_owner, _name, _member)
