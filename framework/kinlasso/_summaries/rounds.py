"""A round of Newton's method: where it starts, the least squares that it poses, and its model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinlasso._data.arrays import Floats, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError
from kinlasso._input.labels import places
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Extras, Members, Panels
from kinlasso._interfaces.rounds import Approximation, Rounds
from kinlasso._interfaces.traits import traits
from kinlasso._model.model import Model
from kinlasso._model.released import with_evident_ends
from kinlasso._summaries.reduction import ReducedTask, Reduction, total
from kinlasso._summaries.variables import BASE, RESPONSE, Variables

_SETTLED = 0.1
"""Another round is advised until the linear predictor changes by less than this, as a root mean square."""
MOST_ROUNDS = 10


def rounds_of(family: Family) -> Rounds | None:
    """Return a family's rounds, or None for least squares. Refuse a family that moments cannot serve."""
    if traits(family.loss).least_squares:
        return None
    if (rounds := family.rounds) is None:
        raise InputError(
            f"The family {family.name!r} needs the rows. Moments serve for least squares, for Cox's model,"
            " and for the Poisson, gamma, Tweedie and binomial deviances."
        )
    return rounds


@dataclass(frozen=True, eq=False)
class Start:
    """The coefficients at which a round is made: a row for each task, and a last that serves any other."""

    variables: Variables
    tasks: tuple[Label, ...]
    coef: Floats
    intercept: Floats

    @classmethod
    def of(cls, model: Model) -> Self:
        coef = np.vstack([model.coef[:, 0], model.pooled_coef])
        intercept = np.r_[model.intercept[:, 0], model.pooled_intercept]
        return cls(Variables.of(model.schema), model.tasks, coef, intercept)

    def expressed(self, variables: Variables, tasks: tuple[Label, ...]) -> tuple[Floats, Floats]:
        """Return some tasks' coefficients and intercepts in other variables."""
        A, b = variables.spelt_as(self.variables).map_to(self.variables)
        own = [-1 if t is None else t for t in places(tasks, self.tasks)]
        return self.coef[own] @ A, self.coef[own] @ b + self.intercept[own]


def least_squares(task: ReducedTask, centred: bool) -> list[Sample]:
    """Return each fold's moments of the features and the response.

    In a round, each row is multiplied by the root of its curvature, so that penalties keep their meaning.
    """
    A = np.eye(len(task.whole.mean))[:BASE]
    if not task.working:
        A[-1, BASE] = -1
        return [fold.mapped(A) for fold in task.plain]
    folds = []
    for plain, own in zip(task.plain, task.working, strict=True):
        mean = own.mean[:BASE] * np.sqrt(own.mass / (plain.mass or 1)) * (not centred)
        folds.append(Sample(plain.rows, plain.mass, mean, own.scatter[:BASE, :BASE]))
    return folds


def for_simulation(task: ReducedTask, whole: Sample, rounds: Rounds | None) -> Sample:
    """Adjust a task's least squares, so that folds which are simulated from it vary as real ones would."""
    if task.independent_rows is not None:  # Fewer and heavier rows vary as whole people do.
        whole = replace(whole, rows=max(task.independent_rows, len(whole.spectrum()[0]) + 1))
    if rounds is None:
        return whole
    # The working residuals shrink as a task's own fit improves, and tuning by them would diverge. So they get
    # the variance that the family implies.
    features = replace(whole, mean=whole.mean[:-1], scatter=whole.scatter[:-1, :-1])
    fitted, rank = features.explained(whole.scatter[-1, :-1])
    dof, weight = whole.rows - 1 - rank, whole.mass / whole.rows
    residual = dof * weight  # A fold holds a row out whole, whatever its weight.
    if rounds.least_dispersion is not None:  # Only the residuals tell trials from copies, or overdispersion.
        residual = max(rounds.least_dispersion * dof * min(weight, 1), whole.scatter[-1, -1] - fitted)
    scatter = whole.scatter.copy()
    scatter[-1, -1] = fitted + residual
    return replace(whole, scatter=scatter)


def as_family_model(
    fitted: Model, found: Reduction, squares: dict[Label, Sample], family: Family, has_intercept: bool
) -> Model:
    """Turn the fit to a round's `squares` into the family's model. `found` is in the model's features."""
    sent = {label: _approximation(task) for label, task in found.tasks.items()}
    working, coef = [sent[label].working for label in fitted.tasks], fitted.coef[:, 0]
    intercept = np.array(list(map(_intercept, working, coef)))
    pooled = _intercept(total(own.working for own in sent.values()), fitted.pooled_coef[0])
    moved = 0.0
    for own, step, level in zip(working, np.c_[coef, [[0, -1]] * len(coef)], intercept, strict=True):
        moved += step @ own.scatter @ step + has_intercept * own.mass * (step @ own.mean + level) ** 2
    change = float(np.sqrt(max(moved, 0) / sum(own.mass for own in working)))
    another = change >= _SETTLED and found.round < MOST_ROUNDS
    excess = sum(_deviance_less_squares(sent[label], squares[label]) for label in fitted.tasks)
    model = replace(
        _with_losses_raised(fitted, excess / sum(squares[label].mass for label in fitted.tasks)),
        link=family.stored,
        intercept=has_intercept * intercept[:, None],
        pooled_intercept=has_intercept * np.array([pooled]),
    ).with_parts(Extras(fitted.extras | {"round": found.round, "change": change, "another_round": another}))
    if not (family.has_baseline and (rounds := family.rounds)):
        return model
    baselines = [rounds.baseline([sent[label]], own) for label, own in zip(model.tasks, coef, strict=True)]
    baselines.append(rounds.baseline(list(sent.values()), model.pooled_coef[0]))
    if any(own.follow_up is None for own in sent.values()):
        baselines = with_evident_ends(baselines)
    return model.with_parts(Baselines(tuple(baselines), found.late_entry))


def _approximation(task: ReducedTask) -> Approximation:
    baseline = None if task.baseline is None else np.array(task.baseline)
    return Approximation(total(task.working), task.deviance or 0.0, baseline, task.follow_up)


def _intercept(working: Sample, coef: Floats) -> float:
    return float(working.mean[RESPONSE] - working.mean[:RESPONSE] @ coef)


def _deviance_less_squares(sent: Approximation, squares: Sample) -> float:
    """Return the constant that turns a task's sum of squared residuals into its deviance."""
    mean, scatter = sent.working.mean, sent.working.scatter
    at_start = squares.scatter[-1, -1] - 2 * scatter[RESPONSE, BASE] + scatter[BASE, BASE]
    return float(sent.deviance - at_start - sent.working.mass * (mean[RESPONSE] - mean[BASE]) ** 2)


def _with_losses_raised(model: Model, shift: float) -> Model:
    members, panels = model.parts.get(Members), model.parts.get(Panels)
    results = model.results | {"loss": [loss + shift for loss in model.results["loss"]]}
    return replace(model, results=results).with_parts(
        members and Members(tuple(one._replace(loss=one.loss + shift) for one in members.members)),
        panels and replace(panels, loss=panels.loss + shift),
    )
