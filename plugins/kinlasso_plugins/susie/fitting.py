"""Iterative Bayesian stepwise selection: each effect in turn is fitted to what the others leave."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from kinlasso.plugin import (
    Floats,
    Ints,
    Setup,
    Tasks,
    bare_predictor,
    best_intercepts,
    dense,
    losses,
    task_losses,
    traits,
)
from kinlasso_plugins.susie.background import Precision, principal_axes
from kinlasso_plugins.susie.dispersion import Dispersion, gain_of_heavy_tails
from kinlasso_plugins.susie.single_effect import Effect, single_effect

ENTRY = np.log(1.5)
"""An effect enters at this log Bayes factor, and leaves below 0, so that none comes and goes for ever."""
MANY = 50
"""With no more features than this, each can have an effect of its own, and there are no small ones."""
SMALL = 1
"""The variance of the small effects is at most this many squared standard errors."""
OWN_COMPONENTS = 16
"""A task's own small effects act through this many principal components."""
ROWS_PER_EFFECT = 5
"""More effects than this allows could fit any noise exactly."""


class Design(NamedTuple):
    """What the fit must know beyond the rows."""

    columns: Ints
    """The input column of each feature."""
    units: Ints | None
    """For each row of X, a label that rows whose errors are correlated have in common."""
    counts: bool
    max_effects: int


class Iterate:
    """The present effects, and the least-squares model of the loss to which they are fitted."""

    def __init__(self, data: Tasks, setup: Setup, design: Design) -> None:
        self.data, self.loss = data, setup.loss
        kind, n = traits(setup.loss), len(data.y)
        self.centred = setup.fit_intercept or kind.has_baseline  # A baseline absorbs a shift too.
        self.null = data.offset[0]
        if setup.fit_intercept:
            self.null = self.null + best_intercepts(self.loss, data, np.zeros((1, n)))[data.task, 0]
        self.unit = 1.0
        if kind.in_units_of_y:
            self.unit = float(np.average((data.y[:, 0] - self.null) ** 2, weights=data.weight)) or 1.0
        self.dispersion = Dispersion(data, self.loss, design.units, design.counts, self.unit)
        self.max_effects = min(design.max_effects, self.dispersion.rows // ROWS_PER_EFFECT)

        squares = np.bincount(data.rows, data.weight / data.weight.sum(), data.X.shape[0]) @ (data.X * data.X)
        self.spread = data.variances()[0] if self.centred else squares
        weights = np.ones(data.n_features) if setup.penalty_weights is None else setup.penalty_weights
        varies = self.spread > 1e-10 * squares
        is_candidate = varies & (weights > 0) & (weights < np.inf)
        self.spread = np.where(varies, self.spread, 1)
        # The levels of a text column share the chance of one column.
        shares = weights * np.bincount(design.columns, is_candidate)[design.columns].clip(1)
        self.prior = np.divide(1, shares, out=np.zeros(len(shares)), where=is_candidate)
        self.prior /= self.prior.sum() or 1

        forced = np.flatnonzero(varies & (weights == 0))
        self.forced_axes = np.zeros((data.n_features, len(forced)))
        self.forced_axes[forced, np.arange(len(forced))] = self.spread[forced] ** -0.5
        self.axes = np.zeros((data.n_features, 0))
        if np.count_nonzero(is_candidate) > MANY:
            self.axes = principal_axes(data, is_candidate / np.sqrt(self.spread), self.centred)
        self.forced, self.components = ((data.X @ axes)[data.rows] for axes in (self.forced_axes, self.axes))
        # Each task has its own forced lines and levels. Its own curves would use up a small task's rows.
        is_first = np.diff(design.columns[forced], prepend=-1) != 0
        self.by_task = is_first | np.array([len(np.unique(x)) <= 2 for x in self.forced.T], bool)

        self.effects, self.fits = list[Effect](), list[Floats]()
        self.around, self.fitted = np.zeros((2, n))
        # Where a feature separates the classes, the curvature would vanish, and the evidence with it.
        self.least_curvature = 0.05 * self._derivatives(self.around)[1].clip(0) + 1e-12 * data.weight
        self.shared: Floats | None = None
        """The fit of the small effects that the tasks share, once there are such."""
        self.evidence = -np.inf
        """The lower bound on the log marginal likelihood of the working response, up to a constant."""
        self.spent = np.full(data.n_tasks, float(self.centred))

    def predictor(self, coef: Floats) -> Floats:
        """Return X·w for each observation, given coefficients as tasks × features."""
        return np.asarray(bare_predictor(self.data, coef[:, None], np.arange(len(coef)))[0])

    def linearise(self, step: float = 1) -> None:
        """Renew the working response and its weights, after a `step` toward the present fit."""
        data, kind = self.data, traits(self.loss)
        self.around = self.around + (self.fitted - self.around) * (1 if kind.least_squares else step)
        gradient, curvature = self._derivatives(self.around)
        if not kind.least_squares:
            curvature = np.maximum(curvature, self.least_curvature + 1e-3 * abs(gradient))
        self.response = self.around - gradient / curvature
        self.noise = self.dispersion(gradient, curvature, self.spent)
        self.weight = curvature / self.noise[data.task]

    def adjust(self, has_background: bool = True) -> None:
        """Integrate out the intercepts, the forced features and the small effects, whose sizes are learnt."""
        self.precision = precision = Precision(self.data, self.weight)
        residual, small = self.response - sum(self.fits), SMALL / self.weight.sum()
        precision.add(np.ones((len(residual), int(self.centred))), None, np.inf, shared=False)
        precision.add(
            self.forced[:, self.by_task], self.forced_axes[:, self.by_task], self.unit, shared=False
        )
        # The tasks' own small effects are learnt from what the shared ones have left.
        if self.shared is not None and (tasks := np.count_nonzero(self.data.sizes)) > 1:
            leading = self.components[:, :OWN_COMPONENTS], self.axes[:, :OWN_COMPONENTS]
            precision.add(*leading, small * tasks, shared=False, residual=residual - self.shared)
        precision.add(self.forced, self.forced_axes, 1e4 * self.unit, shared=True)
        if has_background:
            precision.add(self.components, self.axes, small, shared=True, residual=residual)
        self.information, self.has_background = precision.information(self.spread), has_background

    def sweep(self, seeks: bool = True, greedy: bool = False) -> float:
        """Fit each effect again, seek more, and return the mean squared change in units of the noise."""
        residual, coef = self.response - sum(self.fits), np.zeros_like(self.information.own)
        earlier, self.effects, self.fits = [*self.fits], [], []
        self.evidence, prior = -self.precision.log_determinant / 2, self.prior.copy()
        while earlier or (seeks and self.prior.any() and len(self.effects) < self.max_effects):
            is_new = not earlier
            residual = residual if is_new else residual + earlier.pop(0)
            weighted = self.precision @ residual
            effect, own, gain = self._next_effect(weighted, prior, greedy)
            is_supported = effect.log_odds > (ENTRY if is_new else 0)
            seeks = seeks and (is_supported or not is_new)
            if is_supported or greedy:
                self.effects.append(effect)
                self.fits.append(fit := self.predictor(own))
                self.evidence += gain
                residual, coef = residual - fit, coef + own
        background, fitted, shared = self.precision.fit(residual)
        self.evidence -= float(residual @ (self.precision @ residual)) / 2
        self.coef, before = coef + background, self.fitted
        self.fitted, self.shared = fitted + sum(self.fits), shared if self.has_background else None
        self.spent = self.precision.spent() + sum(effect.spent for effect in self.effects)
        return float(self.weight @ (self.fitted - before) ** 2 / self.data.weight.sum())

    def _next_effect(self, weighted: Floats, prior: Floats, greedy: bool) -> tuple[Effect, Floats, float]:
        """Fit one effect, and return it with its coefficients and its term of the evidence.

        `weighted` is the precision times the residual. A feature that leads only because least squares
        overstates its gain has that taken from its `prior`, in place, so that it hides no other.
        """
        scores = self._scores(weighted)
        while True:
            effect, coef = single_effect(scores, self.information, prior, greedy), np.zeros_like(scores)
            coef[:, effect.features] = effect.coef
            explained = self.precision @ (fit := self.predictor(coef))
            gains = self.data.sum_by_task(explained * (weighted - explained / 2) / self.weight)
            excess, step = self._overstatement(weighted / self.weight, explained / self.weight, gains.sum())
            lead = effect.features[effect.probability.argmax()]
            if prior[lead] < self.prior[lead] or excess < 2 or not 0 < effect.log_odds < excess + ENTRY:
                break
            prior[lead] *= np.exp(-min(excess, 500))
        excess = max(excess + np.log(prior[lead] / self.prior[lead]), 0)
        dof, gains = self.dispersion.dof, gains.clip(0)  # The dispersion is estimated, as in Student's t.
        excess += np.sum(gains - dof / 2 * np.log1p(2 * gains / dof))
        gain = effect.log_evidence - fit @ (weighted - explained / 2)
        return effect.discounted(excess, step), step * coef, float(gain)

    def robust_effects(self) -> list[Effect]:
        """Return the effects, without the evidence that only normal errors would give them.

        Least squares is sure of a rare feature as soon as one of its rows has an outlier.
        """
        if not traits(self.loss).least_squares:
            return self.effects
        weight, scale = self.data.weight, self.weight * np.sqrt(self.noise[self.data.task])
        errors = self.precision @ (self.response - sum(self.fits)) / scale
        variance = np.average(errors**2, weights=weight) + 1e-12  # It is below 1 if rows are dependent.

        def gain(errors: Floats) -> float:
            return gain_of_heavy_tails(errors**2 / variance, weight * variance)

        with_all = gain(errors)
        return [
            effect.discounted(max(gain(errors + self.precision @ fit / scale) - with_all, 0), 1)
            for effect, fit in zip(self.effects, self.fits, strict=True)
        ]

    def _overstatement(self, residual: Floats, change: Floats, gain: float) -> tuple[float, float]:
        """Return by how much least squares overstates a change's `gain`, and the best part of it to take.

        The difference is vast for a rare feature whose few rows happen to have a rare outcome.
        """
        if traits(self.loss).least_squares:
            return 0, 1
        without = self.null + self.response - residual

        def loss(step: float) -> float:
            total = task_losses(self.loss, self.data, (without + step * change)[None, None])[0]
            return float(np.nan_to_num(np.sum(total / self.noise), nan=1e100, posinf=1e100))

        best = optimize.minimize_scalar(loss, bounds=(0, 1), method="bounded")
        return max(gain - (loss(0) - best.fun), 0), best.x

    def _derivatives(self, fitted: Floats) -> tuple[Floats, Floats]:
        _, (gradient,), (curvature,) = losses(self.loss, self.data, (self.null + fitted)[None])
        if traits(self.loss).has_risk_sets:  # A row's expected events majorise the Hessian of a Cox model.
            return gradient, gradient + self.data.weight * self.data.y[:, 1]
        return gradient, curvature

    def _scores(self, weighted: Floats) -> Floats:
        data = self.data
        shape = data.n_tasks, data.X.shape[0]
        return dense(sparse.csr_array((weighted, data.rows, data.bounds), shape) @ data.X)
