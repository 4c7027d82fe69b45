"""The sum of single effects (SuSiE; Wang, Sarkar, Carbonetto and Stephens, 2020), across tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Job,
    JointStage,
    Path,
    Range,
    Recipe,
    Tasks,
    Trial,
    traits,
)
from kinlasso_plugins.stages.requirements import own_penalty, require_count, untransformed
from kinlasso_plugins.susie.fitting import Design
from kinlasso_plugins.susie.search import Solution, solve
from kinlasso_plugins.susie.sets import summarise

MOST_TASKS, MOST_COEFFICIENTS = 2000, 10_000_000
LEAST_UNITS = 10
"""Dependent rows need this many more groups than tasks, from which to learn how much they tell."""


@dataclass(frozen=True, eq=False)
class _SingleEffects(JointStage):
    """Fit a few large effects, each of one feature and shared by the tasks or not, and many small ones."""

    max_effects: float = 50
    design: Design | None = field(default=None, repr=False)
    makes_sets: bool = True
    """Moments do not tell which rows err together, and so would make the sets too sure."""

    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"max_effects": None}

    def prepare(self, job: Job) -> Job:
        data, kind = job.data, traits(job.setup.loss)
        if data.n_outputs > 1 or kind.outcome == "ordered":
            raise InputError("susie needs two classes at most. Compare one class with all the rest.")
        if not kind.convex or kind.in_units_of_y != kind.least_squares:
            raise InputError("susie needs a likelihood, such as the Gaussian, logistic, Poisson or Cox one.")
        unheeded = {
            "bounds": job.setup.bounds is not None,
            "relax": job.setup.relax,
            "one_se": job.one_se,
            "a study": job.in_study,
            "pairs of columns": np.ptp(job.columns_of(np.arange(data.n_features)), axis=1).any(),
        }
        if given := [name for name, is_given in unheeded.items() if is_given]:
            raise InputError(
                f"susie gives each column a prior and tunes nothing, so it cannot heed {given[0]}."
            )
        if data.n_tasks > MOST_TASKS or data.n_tasks * data.n_features > MOST_COEFFICIENTS:
            raise InputError(
                f"susie takes at most {MOST_TASKS:,} tasks and {MOST_COEFFICIENTS:,} tasks × features, not"
                f" {data.n_tasks:,} × {data.n_features:,}."
            )
        units = None if job.from_moments else job.units
        if units is not None and len(np.unique([units, data.task], axis=1).T) < data.n_tasks + LEAST_UNITS:
            raise InputError(
                f"susie needs at least {LEAST_UNITS} more groups than tasks, to tell how much their rows have"
                " in common. Groups that are the tasks need not be given."
            )
        require_count(job, "max_effects")
        return untransformed(own_penalty(job))

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        data, units = job.data, None
        if job.units is not None and not job.from_moments:
            units = np.zeros(data.X.shape[0], np.intp)
            units[data.rows] = job.units
        columns = job.columns_of(np.arange(data.n_features))[:, 0]
        design = Design(columns, units, job.weights_count, int(self.max_effects))
        return job.changed(
            stages=(*job.stages, replace(self, design=design, makes_sets=not job.from_moments))
        )

    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        return self._solution(candidate, data).path

    def report(self, fit: Fit, candidate: Candidate, data: Tasks, coef: Floats) -> Fit:
        assert self.design is not None
        own = data.subset(np.isin(data.task, candidate.tasks))
        sets = summarise(self._solution(candidate, data), own, self.design) if self.makes_sets else None
        params = [{"max_effects": self.max_effects}] * len(fit.params)
        return fit.changed(params=params, parts=fit.parts.adding(sets))

    def _solution(self, candidate: Candidate, data: Tasks) -> Solution:
        return data.cached(solve, candidate.setup, candidate.tasks, self.design)


SUSIE = Recipe(
    "A few single effects, shared or not, with credible sets of the columns that carry them.",
    [_SingleEffects()],
    space={"lambda_task": 0},
)
