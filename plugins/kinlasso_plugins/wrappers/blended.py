"""The blend of several pretrained models, with a weight for each that is learnt from the rows."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from kinlasso.plugin import (
    Fit,
    Floats,
    Ints,
    Job,
    Knowledge,
    Setup,
    Smooth,
    Stage,
    Strategy,
    Tasks,
    Tuner,
    Wrapper,
    profile,
    traits,
)

SPREAD = 0.5
"""The scale of each weight's half-normal prior. It makes lenders that the rows cannot tell apart share."""


class Blended(Wrapper):
    """Blend a list of pretrained models into one, and report their weights as `pretrained_weights`."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if job.lenders is None:
            return super().prepare(job)
        blend = Blend(job.lenders, job.targets)
        weights = blend.weights(job.data, job.setup)
        job = job.changed(pretrained=np.tensordot(weights, job.lenders, 1), lender=blend)
        strategy, job = super().prepare(job)
        return _Reporting(strategy, weights), job


@dataclass(frozen=True, eq=False)
class _Reporting(Wrapper):
    weights: Floats

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        fit = super().fit(job, tuner)
        return fit.changed(extras={**fit.extras, "pretrained_weights": self.weights})


@dataclass(frozen=True, eq=False)
class Blend(Stage):
    """Give the pooled model Σ a_k·u_k, with the weights a ≥ 0 that are likeliest on the rows of `tasks`.

    The weights are learnt from each fold's training rows, so that validation does not overrate them.
    """

    lenders: Floats
    """The coefficients u_k, as lenders × outputs × features."""
    tasks: Ints

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        return known.changed(pooled=np.tensordot(self.weights(data, setup), self.lenders, 1))

    def weights(self, data: Tasks, setup: Setup) -> Floats:
        return data.cached(_weights, setup, self.lenders, self.tasks)


def _weights(data: Tasks, setup: Setup, lenders: Floats, tasks: Ints) -> Floats:
    smooth, rows = Smooth.of(setup.problem(data, tasks, shared=True)), data.sizes[tasks].sum()
    null = float(profile(smooth, 0 * lenders[:1]).value[0])
    if not null > 0:
        return np.zeros(len(lenders))

    def cost(weights: Floats) -> tuple[float, Floats]:
        point = profile(smooth, np.tensordot(weights, lenders, 1)[None])
        loss, slope = float(point.value[0]), np.tensordot(lenders, point.gradient[0], 2)
        if traits(setup.loss).has_dispersion:  # The dispersion is profiled out.
            loss, slope = np.log(loss / null + 1e-12) / 2, slope / (2 * (loss + 1e-12 * null))
        return rows * loss + weights @ weights / (2 * SPREAD**2), rows * slope + weights / SPREAD**2

    start, bounds = np.zeros(len(lenders)), [(0, None)] * len(lenders)
    return np.asarray(optimize.minimize(cost, start, jac=True, bounds=bounds, tol=1e-12).x)
