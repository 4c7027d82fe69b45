"""The hierarchical model under any loss, by Laplace's method: iteratively reweighted least squares."""

from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Floats,
    Ints,
    Loss,
    Setup,
    Smooth,
    Tasks,
    best_intercepts,
    losses,
    means_by,
    traits,
)
from kinlasso_plugins.stages.hierarchical.evidence import Layout, fit_variances, learn_relevance
from kinlasso_plugins.stages.hierarchical.posterior import Gaussian, LinearModel, Variances
from kinlasso_plugins.stages.hierarchical.rows import Products, Scatter, batches, reduce

LINEARISATIONS = 10
"""The most least-squares models of the loss from which the variances are learnt in a round.

A round that only leads to the next one takes a single model.
"""
LONGEST_STEP = 3
"""No step changes a linear predictor on a log scale by more than this, so that none overshoots."""
VAGUE = 100
"""The prior variance of a forced feature's shared effect, in units of the outcome's variance."""


class Solution(NamedTuple):
    """The posterior mode, for the tasks that were asked for."""

    coef: Floats
    intercept: Floats
    shared: Floats
    """The shared effects u, outputs × features."""
    prior: Variances
    gap: float
    """The next step's expected fall in the loss, relative to the loss with intercepts alone."""


def solve(
    data: Tasks,
    setup: Setup,
    tasks: Ints,
    pretrained: Floats | None,
    rounds: tuple[int, ...],
    layout: Layout | None = None,
) -> dict[int, Solution]:
    """Learn the variances, and return the posterior mode after each number of `rounds` of learning relevance.

    Without a `layout`, each feature is a term, and all are of one kind.
    """
    model, solutions = _Iterate(data, setup, tasks, pretrained), {}
    term, kind = layout or (np.arange(data.n_features), np.zeros(data.n_features, np.intp))
    layout = Layout(term[model.features], kind[model.features])
    tol = setup.tol if traits(setup.loss).in_units_of_y else setup.tolerance(data)
    ahead = model.prior
    for done in count():
        rough = data.for_tuning or done not in rounds
        for _ in range(LINEARISATIONS if done in rounds else 1):
            posteriors, ahead = fit_variances(
                model.linear_models(), ahead, model.dof, model.least_noise, rough
            )
            if (gap := model.step(posteriors)) < 1e-2:
                break
        for _ in range(min(setup.max_iter, 200)):
            if gap <= tol or done not in rounds:
                break
            gap = model.step(
                posteriors := [Gaussian(linear, model.prior) for linear in model.linear_models()]
            )
        if done in rounds:
            intercept = model.intercept[tasks]
            solutions[done] = Solution(model.coef.copy(), intercept, model.shared.copy(), model.prior, gap)
        if done == max(rounds):
            break
        model.begin(ahead := learn_relevance(posteriors, ahead, model.base, model.shared_base, layout))
    return solutions


def _total_loss(loss: Loss, data: Tasks, eta: Floats) -> float:
    """Sum the loss. A proportion counts as its trials, so that the steps end alike if those are rows."""
    parts = [data]
    if traits(loss).outcome == "binary":
        shares = {1.0: data.y[:, 0], 0.0: 1 - data.y[:, 0]}
        parts = [replace(data, y=0 * data.y + label, weight=data.weight * s) for label, s in shares.items()]
    return float(sum(losses(loss, part, eta).total.sum() for part in parts))


class _Iterate:
    """The present coefficients and variances, and the least-squares model of the loss around them."""

    def __init__(self, data: Tasks, setup: Setup, tasks: Ints, pretrained: Floats | None) -> None:
        smooth, self.loss = Smooth.of(setup.problem(data, tasks)), setup.loss
        self.data = data = smooth.data
        kind, self.intercepts = traits(self.loss), setup.fit_intercept
        self.centred = self.intercepts or kind.has_baseline  # A baseline absorbs a shift too.
        self.tasks, self.present = tasks, tasks[data.sizes[tasks] > 0]
        self.coef = np.zeros(smooth.problem.centre.shape)
        self.shared, self.intercept = self.coef[0].copy(), np.zeros((data.n_tasks, data.n_outputs))
        if self.intercepts:
            self.intercept = best_intercepts(self.loss, data, np.zeros(data.offset.shape))
        self.eta = self.intercept[data.task].T + data.offset
        null = _total_loss(self.loss, data, self.eta)
        # A task of one class has no loss left, so none for a gap to be relative to.
        self.null = max(null, 1e-3 * data.weight.sum() * (not kind.in_units_of_y), 1e-70)
        self.scatters: list[list[Scatter]] = []
        self.rate = 1.0
        """The ratio of the last two steps' sizes."""

        weights = np.ones(data.n_features) if setup.penalty_weights is None else setup.penalty_weights
        X = data.X
        in_use = np.bincount(X.indices, minlength=len(weights)) > 0 if sparse.issparse(X) else X.any(axis=0)
        self.features = np.flatnonzero(in_use & (weights < np.inf))
        # If no feature is usable, the first stands in, as a column of zeros.
        usable = float(len(self.features) > 0)
        self.features = self.features if len(self.features) else np.arange(1)
        if len(self.features) < data.n_features or not usable:
            X = X[:, self.features] * usable
        self.batches = list(batches(data, self.present, X, self.centred))
        weights, spread = weights[self.features], data.cached(Tasks.variances)[0 if self.centred else 1]
        spread = spread[self.features]
        spread = np.where(spread > 1e-12 * spread.max(), spread, max(spread.max(), 0) or 1)
        self.base = np.where((weights > 0) & (weights < np.inf), weights, 1) ** -2.0
        self.shared_base = self.base * (weights > 0)

        # The first guess gives the features half of y's variance, most of it through shared effects.
        sizes = data.sizes[self.present]
        typical = 2 * self.null / sizes.sum()
        self.dof = sizes - self.centred if kind.has_dispersion else None
        self.least_noise, unit = 1e-9 * typical, typical if kind.in_units_of_y else 1.0
        noise = np.full(len(sizes), 1.0 if self.dof is None else typical / 2)
        shared = unit / 2 / float(self.base @ spread or 1)
        self.begin(
            Variances(shared, self.shared_base, np.full(len(sizes), shared / 4), self.base, unit, noise)
        )

        forced = np.flatnonzero(weights == 0)
        directions = np.zeros((data.n_outputs, len(weights), len(forced)))
        directions[:, forced, np.arange(len(forced))] = 1
        self.directions, self.precision = directions, spread[forced] / (VAGUE * unit)
        if pretrained is not None:  # Its share, kappa, is standard normal.
            self.directions = np.concatenate([directions, pretrained[:, self.features, None]], axis=2)
            self.precision = np.r_[self.precision, 1]

    def begin(self, prior: Variances) -> None:
        """Begin a round, during which the relevance stays the same."""
        self.prior, self.last_size = prior, 0.0
        self.products = Products(self.batches, prior.shared_relevance, prior.own_relevance)

    def linear_models(self) -> list[LinearModel]:
        """Return the least-squares model of the loss at the present coefficients, for each output."""
        if not (self.scatters and traits(self.loss).least_squares):
            self.scatters = [
                [Scatter(batch, response, weight, self.centred) for batch in self.batches]
                for response, weight in zip(*self._working_response(), strict=True)
            ]
        rows = (reduce(own, self.products, self.intercepts) for own in self.scatters)
        return [
            LinearModel(own, self.prior.shared_relevance, directions, self.precision)
            for own, directions in zip(rows, self.directions, strict=True)
        ]

    def step(self, posteriors: list[Gaussian]) -> float:
        """Move toward the posterior means, and return the relative size that the next step should have."""
        self.prior = prior = posteriors[0].prior
        coef, shared, intercept = np.zeros_like(self.coef), np.zeros_like(self.shared), 0 * self.intercept
        places = np.searchsorted(self.tasks, self.present)
        for k, posterior in enumerate(posteriors):
            u = prior.shared * np.sqrt(prior.shared_relevance) * posterior.score
            u += self.directions[k] @ posterior.fixed[: len(self.precision)]
            v = prior.own[:, None] * prior.own_relevance * posterior.own_scores
            shared[k, self.features] = u
            coef[:, k] = shared[k]
            coef[places[:, None], k, self.features] += v
            if self.intercepts:
                levels = posterior.fixed[-1] + prior.level * posterior.alpha[-len(v) :]
                intercept[:, k] = posterior.fixed[-1]
                intercept[self.present, k] = levels - np.vecdot(posterior.linear.rows.X[-len(v) :], v)
        if len(posteriors) > 1:  # A shift of all classes changes no probability, and the prior prefers none.
            coef, shared = coef - coef.mean(axis=1, keepdims=True), shared - shared.mean(axis=0)
            intercept -= intercept.mean(axis=1, keepdims=True)
        if traits(self.loss).least_squares:
            self.coef, self.shared, self.intercept = coef, shared, intercept
            return 0.0

        data = self.data
        change, used = intercept[data.task].T + data.offset - self.eta, coef[places][..., self.features]
        for batch in self.batches:
            change[:, batch.observations] += batch.predictor(used)
        moved = change
        if self.centred and not self.intercepts:
            moved = change - means_by(data.task, change[0], data.weight)[data.task]
        length = 1.0 if traits(self.loss).in_units_of_y else min(LONGEST_STEP / (self._reach(moved) or 1), 1)
        for old, new in (self.coef, coef), (self.shared, shared), (self.intercept, intercept):
            old += length * (new - old)
        self.eta = self.eta + length * change
        size = float(np.sum(self.weight * moved**2) / 2 / self.null)
        if self.last_size:
            self.rate = min(size / self.last_size, 1.0)
        self.last_size = size
        return size * self.rate

    def _reach(self, moved: Floats) -> float:
        """Return the largest change of a predictor, except where a row that fits well is to fit better."""
        harmless = (moved * self.gradient <= 0) & (abs(self.gradient) < 0.01 * self.data.weight)
        return float(np.abs(moved[~harmless]).max(initial=0))

    def _working_response(self) -> tuple[Floats, Floats]:
        data, kind = self.data, traits(self.loss)
        _, self.gradient, curvature = losses(self.loss, data, self.eta)
        if kind.in_units_of_y and not kind.least_squares:  # The secant, which majorises a robust loss.
            residual = self.eta - data.y[:, 0]
            curvature = np.divide(self.gradient, residual, out=curvature, where=residual != 0)
        if kind.has_risk_sets:  # A row's expected events, which majorise the Hessian of a Cox model.
            curvature = np.maximum(curvature, self.gradient + data.weight * data.y[:, 1])
        if data.n_outputs > 1:  # The diagonal of the Hessian understates it along the contrasts of classes.
            curvature = curvature * data.n_outputs / (data.n_outputs - 1)
        floor = 1e-9 * data.weight + (not kind.in_units_of_y) * 1e-2 * abs(self.gradient)
        self.weight = np.maximum(curvature, floor)
        return self.eta - data.offset - self.gradient / self.weight, self.weight
