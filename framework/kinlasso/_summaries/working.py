"""A round's quadratic approximation as a problem of least squares, and the way back to the family's model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.labels import Label
from kinlasso._model.model import Model
from kinlasso._summaries.encoding import overall, sample
from kinlasso._summaries.moments import BASE, RESPONSE, Moments
from kinlasso._summaries.reduction import OUTCOMES, Reduction
from kinlasso._summaries.stand_ins import Sample, explained

SETTLED = 0.1
"""Another round is advised until the linear predictor changes by less than this, as a root mean square."""
MOST_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Round:
    found: Reduction
    family: str
    plain: Moments
    working: Moments
    """Both are of the tasks that are fitted, in the model's features, and have their weights' final scale."""

    def sample(self, task: int, fold: int | None = None) -> Sample:
        """Return the moments of rows whose mean squared residual is the approximate mean deviance.

        Each row is multiplied by the root of its curvature, so penalties mean what they do in the family.
        """
        plain, own = sample(self.plain, task, fold or 0), sample(self.working, task, fold or 0)
        mean = own.mean[:BASE] * np.sqrt(own.mass / (plain.mass or 1)) * (self._outcome != "survival")
        found = Sample(plain.rows, plain.mass, mean, own.scatter[:BASE, :BASE])
        if fold is not None:
            return found
        return self._with_known_noise(self.found.as_independent(self.plain.tasks[task], found))

    def _with_known_noise(self, task: Sample) -> Sample:
        """Give the residuals the variance that the family implies, on which the simulated folds then rest.

        The working residuals shrink as a task's own fit improves, and tuning by them would diverge.
        """
        features = Sample(task.rows, task.mass, task.mean[:-1], task.scatter[:-1, :-1])
        fitted, rank = explained(features, task.scatter[-1, :-1])
        dof, weight = task.rows - 1 - rank, task.mass / task.rows
        residual = dof * weight  # A fold holds a row out whole, whatever its weight.
        if self._outcome in ("count", "proportion"):
            # Only the residuals tell trials from copies, or overdispersion.
            residual = max(dof * min(weight, 1), task.scatter[-1, -1] - fitted)
        scatter = task.scatter.copy()
        scatter[-1, -1] = fitted + residual
        return task._replace(scatter=scatter)

    def model(self, fitted: Model, samples: list[Sample], number: int, intercepts: bool) -> Model:
        """Return the family's model, from the least squares of the tasks' samples."""
        tasks = [self.working.tasks.index(task) for task in fitted.tasks]
        own, coef = self.working.over_folds().select(tasks), fitted.coef[:, 0]
        level = own.mean[:, 0, RESPONSE] - (own.mean[:, 0, :RESPONSE] * coef).sum(axis=1)
        total = overall(self.working)
        pooled = np.atleast_1d(total.mean[RESPONSE] - total.mean[:RESPONSE] @ fitted.pooled_coef[0])
        step = np.c_[coef, np.zeros(len(coef)), -np.ones(len(coef))]
        shift = (step * own.mean[:, 0]).sum(axis=1) + level if intercepts else 0
        squares = np.einsum("ti,tij,tj->", step, own.scatter[:, 0], step) + (own.mass[:, 0] * shift**2).sum()
        change = float(np.sqrt(max(squares, 0) / own.mass.sum()))
        progress = {
            "round": number,
            "change": change,
            "another_round": change >= SETTLED and number < MOST_ROUNDS,
        }
        return replace(
            _anchored(fitted, self._deviance_less_squares(tasks, samples)),
            outcome=self._outcome,
            family=self.family,
            intercept=intercepts * level[:, None],
            pooled_intercept=intercepts * pooled,
            baselines=self._baselines(own, coef, fitted.pooled_coef[0])
            if self._outcome == "survival"
            else None,
            durations_in_days=self._outcome == "survival",
            extras=(fitted.extras or {}) | progress,
        )

    @property
    def _outcome(self) -> Any:
        return OUTCOMES[self.family]

    def _deviance_less_squares(self, tasks: list[int], samples: list[Sample]) -> float:
        """Return the constant, for one row, that turns the samples' squared residuals into deviances."""
        working, plain = self.working.over_folds(), self.plain.over_folds()
        scale = plain.mass.sum() / sum(
            self.found.plain.mass[self.found.plain.tasks.index(t)].sum() for t in plain.tasks
        )
        total = 0.0
        for t in tasks:
            scatter = working.scatter[t, 0]
            squares = samples[t].scatter[-1, -1] - 2 * scatter[RESPONSE, BASE] + scatter[BASE, BASE]
            step = working.mean[t, 0, RESPONSE] - working.mean[t, 0, BASE]
            total += scale * self.found.deviance[plain.tasks[t]] - squares - working.mass[t, 0] * step**2
        return float(total / plain.mass[tasks].sum())

    def _baselines(self, own: Moments, coef: Floats, pooled: Floats) -> tuple[Floats, ...]:
        """Move each baseline from its task's mean row to x = 0. The pool's is their mean, by events."""

        def at_origin(task: Label, coef: Floats) -> Floats:
            times, level = self.found.baselines.get(task, np.empty((2, 0)))
            return np.array(
                [times, level - self.working.mean[self.working.tasks.index(task), 0, :RESPONSE] @ coef]
            )

        curves = [at_origin(task, pooled) for task in self.working.tasks]
        times = np.unique(np.concatenate([curve[0] for curve in curves]))
        levels = np.array(
            [np.r_[-np.inf, level][np.searchsorted(at, times, "right")] for at, level in curves]
        )
        # A task counts only until its last point, past which it knows nothing.
        weight = self.working.mass * np.array([times <= at.max(initial=-np.inf) for at, _ in curves])
        top = levels.max()
        steps = (weight * np.diff(np.exp(levels - top), prepend=0)).sum(axis=0) / weight.sum(axis=0)
        return (*map(at_origin, own.tasks, coef), np.array([times, np.log(steps.cumsum()) + top]))


def check_informative(found: Reduction, family: str) -> None:
    """Refuse an outcome that has no event at any site, or nothing else."""
    mean = overall(found.plain).mean[RESPONSE]
    if family != "gaussian" and (mean == 0 or (mean == 1 and OUTCOMES[family] in ("binary", "proportion"))):
        raise InputError(f"The outcome is {mean:g} in every row of every task, so there is nothing to fit.")


def _anchored(model: Model, shift: float) -> Model:
    return replace(
        model,
        results=model.results | {"loss": [loss + shift for loss in model.results["loss"]]},
        members=tuple(member._replace(loss=member.loss + shift) for member in model.members),
        panels=model.panels and model.panels._replace(loss=model.panels.loss + shift),
    )
