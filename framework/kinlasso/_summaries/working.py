"""The problem of least squares that moments pose, and in a round the way back to the family's model."""

from dataclasses import dataclass, replace

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.sample import Sample, mapped, spectrum
from kinlasso._errors import InputError
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Extras, Members, Panels
from kinlasso._interfaces.rounds import Approximation, Rounds
from kinlasso._interfaces.traits import traits
from kinlasso._model.model import Model
from kinlasso._model.released import with_evident_ends
from kinlasso._summaries.moments import BASE, RESPONSE, Moments
from kinlasso._summaries.reduction import Reduction

SETTLED = 0.1
"""Another round is advised until the linear predictor changes by less than this, as a root mean square."""
MOST_ROUNDS = 10


def rounds_of(family: Family) -> Rounds | None:
    """Return a family's rounds, or None for least squares. Refuse a family that moments cannot serve."""
    if traits(family.loss).least_squares:
        return None
    if (rounds := family.rounds) is None:
        raise InputError(
            f"The family {family.name!r} needs the rows. Moments serve for least squares, for Cox's model,"
            " and for the deviances of counts, amounts, proportions and two classes."
        )
    return rounds


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The samples of the features and the response, for which stand-in rows are drawn."""

    found: Reduction
    """Its moments are in the model's features, and its weights have their final scale."""

    def folds(self, task: int) -> list[Sample]:
        return [self._sample(self.found, task, fold) for fold in range(self.found.plain.rows.shape[1])]

    def wholes(self) -> list[Sample]:
        """Return each task's sample, from which its folds can be simulated."""
        whole = self.found.over_folds()
        return [self._as_independent(t, self._sample(whole, t)) for t in range(len(whole.plain.tasks))]

    def _sample(self, found: Reduction, task: int, fold: int = 0) -> Sample:
        less_offset = np.eye(len(found.plain.variables) + 2)[:BASE]
        less_offset[-1, BASE] = -1
        return mapped(found.plain.sample(task, fold), less_offset)

    def _as_independent(self, task: int, sample: Sample) -> Sample:
        """Take moments as those of fewer and heavier rows, so that simulated folds keep people whole."""
        if (rows := self.found.notes[self.found.plain.tasks[task]].independent_rows) is None:
            return sample
        return sample._replace(rows=max(rows, len(spectrum(sample, sample.rows - 1)[1]) + 1))


@dataclass(frozen=True, eq=False)
class Round(LeastSquares):
    """Least squares whose mean squared residual approximates a family's mean deviance."""

    family: Family
    rounds: Rounds
    simulated: bool
    """Whether the folds are to be simulated, and are not the rows' own."""

    def folds(self, task: int) -> list[Sample]:
        return [] if self.simulated else super().folds(task)

    def wholes(self) -> list[Sample]:
        return [self._with_known_noise(own) if self.simulated else own for own in super().wholes()]

    def model(self, fitted: Model, number: int, intercepts: bool) -> Model:
        """Return the family's model, from the fit to the stand-ins in round `number`."""
        whole = self.found.over_folds()
        assert whole.working
        tasks = [whole.working.tasks.index(task) for task in fitted.tasks]
        own, coef = whole.working.select(tasks), fitted.coef[:, 0]
        level, pooled = _levels(own, coef), _levels(whole.working.overall(), fitted.pooled_coef)
        change = _change(own, coef, level if intercepts else None)
        progress = {
            "round": number,
            "change": change,
            "another_round": change >= SETTLED and number < MOST_ROUNDS,
        }
        model = replace(
            _with_losses_raised(fitted, self._deviance_less_squares(whole.working, tasks)),
            link=self.family.stored,
            intercept=intercepts * level[:, None],
            pooled_intercept=intercepts * pooled,
        )
        baselines = self._baselines(whole.working, model) if self.family.has_baseline else None
        return model.with_parts(baselines, Extras(model.extras | progress))

    def _sample(self, found: Reduction, task: int, fold: int = 0) -> Sample:
        """Multiply each row by the root of its curvature, so that penalties keep their meaning."""
        assert found.working
        plain, own = found.plain.sample(task, fold), found.working.sample(task, fold)
        mean = own.mean[:BASE] * np.sqrt(own.mass / (plain.mass or 1)) * (not self.family.has_baseline)
        return Sample(plain.rows, plain.mass, mean, own.scatter[:BASE, :BASE])

    def _with_known_noise(self, task: Sample) -> Sample:
        """Give the residuals the variance that the family implies, on which the simulated folds then rest.

        The working residuals shrink as a task's own fit improves, and tuning by them would diverge.
        """
        features = Sample(task.rows, task.mass, task.mean[:-1], task.scatter[:-1, :-1])
        fitted, rank = features.explained(task.scatter[-1, :-1])
        dof, weight = task.rows - 1 - rank, task.mass / task.rows
        residual = dof * weight  # A fold holds a row out whole, whatever its weight.
        if (least := self.rounds.least_dispersion) is not None:
            # Only the residuals tell trials from copies, or overdispersion.
            residual = max(least * dof * min(weight, 1), task.scatter[-1, -1] - fitted)
        scatter = task.scatter.copy()
        scatter[-1, -1] = fitted + residual
        return task._replace(scatter=scatter)

    def _deviance_less_squares(self, working: Moments, tasks: list[int]) -> float:
        """Return the constant, for one row, that turns the samples' squared residuals into deviances."""
        samples, total = self.wholes(), 0.0
        for t in tasks:
            _, mass, mean, scatter = working.sample(t)
            squares = samples[t].scatter[-1, -1] - 2 * scatter[RESPONSE, BASE] + scatter[BASE, BASE]
            squares += mass * (mean[RESPONSE] - mean[BASE]) ** 2
            total += self.found.notes[working.tasks[t]].deviance - squares
        return float(total / self.found.plain.mass[tasks].sum())

    def _baselines(self, working: Moments, model: Model) -> Baselines:
        sent = {}
        for t, task in enumerate(working.tasks):
            own = self.found.notes[task]
            baseline = None if own.baseline is None else np.array(own.baseline)
            sent[task] = Approximation(working.sample(t), own.deviance, baseline, own.follow_up)
        by_task = [
            self.rounds.baseline([sent[t]], coef[0]) for t, coef in zip(model.tasks, model.coef, strict=True)
        ]
        by_task.append(self.rounds.baseline(list(sent.values()), model.pooled_coef[0]))
        is_of_format_1 = any(own.follow_up is None for own in sent.values())
        return Baselines(tuple(with_evident_ends(by_task) if is_of_format_1 else by_task))


def _levels(working: Moments, coef: Floats) -> Floats:
    """Return each task's intercept."""
    return np.asarray(working.mean[:, 0, RESPONSE] - (working.mean[:, 0, :RESPONSE] * coef).sum(axis=1))


def _change(working: Moments, coef: Floats, intercept: Floats | None) -> float:
    """Return the root mean square by which new coefficients move the linear predictor."""
    step = np.c_[coef, np.zeros(len(coef)), -np.ones(len(coef))]
    squares = np.einsum("ti,tij,tj->", step, working.scatter[:, 0], step)
    if intercept is not None:
        squares += working.mass[:, 0] @ ((step * working.mean[:, 0]).sum(axis=1) + intercept) ** 2
    return float(np.sqrt(max(squares, 0) / working.mass.sum()))


def _with_losses_raised(model: Model, shift: float) -> Model:
    members, panels = model.parts.get(Members), model.parts.get(Panels)
    raised = replace(
        model, results=model.results | {"loss": [loss + shift for loss in model.results["loss"]]}
    )
    return raised.with_parts(
        members and Members(tuple(one._replace(loss=one.loss + shift) for one in members.members)),
        panels and replace(panels, loss=panels.loss + shift),
    )
