"""The search for the best of the fit's local optima, from two starts."""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Ints, Path, Setup, Tasks, best_intercepts
from kinlasso_plugins.susie.fitting import Design, Iterate
from kinlasso_plugins.susie.single_effect import Effect

GREEDY_SWEEPS = 5
"""Each of these takes in one effect on trial, since correlated features with opposite effects hide."""
PLAIN_SWEEPS = 7
"""The small effects join after these, or else they would take in large ones that have yet to settle."""
TRIAL_SWEEPS = 4
"""The two starts are compared after so many sweeps with both kinds of effects."""
ALIKE = 0.5
"""Two effects whose fits correlate by more than this may be one."""
DECISIVE = 5
"""From this log Bayes factor, Kass and Raftery call evidence very strong."""
LINEARISATIONS, SWEEPS = 24, 500
"""The working response and the variances are renewed before so many further sweeps, and then stay."""


class Solution(NamedTuple):
    """The single effects, and the posterior mean of the whole model for every task of the data."""

    effects: list[Effect]
    candidates: Ints
    """The features that could carry an effect."""
    is_full: bool
    """Whether there was no room for a further effect."""
    path: Path


def solve(data: Tasks, setup: Setup, tasks: Ints, design: Design) -> Solution:
    """Fit the sum of single effects and the background to some tasks.

    Large effects can mimic many small ones and the other way round, so each kind gets the first turn once.
    """
    fit = Iterate(data.subset(np.isin(data.task, tasks)), setup, design)
    # On noise, an effect on trial explains about 2·log(choices) rows. Together they must leave most rows.
    has_room = fit.dispersion.rows > 8 * GREEDY_SWEEPS * math.log(data.n_features * len(tasks))
    for sweep in range(PLAIN_SWEEPS + TRIAL_SWEEPS):
        fit.linearise()
        fit.adjust(has_background=sweep >= PLAIN_SWEEPS)
        fit.sweep(greedy=has_room and sweep < GREEDY_SWEEPS)
    fit = _merged(fit)
    rival = copy(fit)
    rival.effects, rival.fits, rival.shared = [], [], None
    for _ in range(TRIAL_SWEEPS):
        rival.adjust()
        rival.sweep()
    fit = rival if _log_evidence(rival) > _log_evidence(fit) + DECISIVE else fit
    for sweep in range(min(setup.max_iter, SWEEPS)):
        if sweep < LINEARISATIONS:
            fit.linearise(step=1 / (1 + sweep // 6))
            fit.adjust()
        if (gap := fit.sweep(seeks=sweep < LINEARISATIONS)) <= setup.tolerance(data):
            break
    coef, intercept = fit.coef[:, None], np.zeros((data.n_tasks, 1))
    if setup.fit_intercept:
        intercept = best_intercepts(setup.loss, fit.data, fit.predictor(fit.coef)[None])
    path = Path(coef[None, tasks], intercept[None, tasks], np.array([gap]))
    return Solution(
        fit.robust_effects(), np.flatnonzero(fit.prior), len(fit.effects) >= fit.max_effects, path
    )


def _log_evidence(fit: Iterate) -> float:
    """Count all the orders in which the distinct effects can come, of which the bound has only one."""
    return fit.evidence + math.lgamma(1 + sum(effect.log_odds > DECISIVE for effect in fit.effects))


def _merged(fit: Iterate) -> Iterate:
    """Drop each effect that is like another, if the evidence is better once the rest have made up for it.

    A greedy start can split one effect between two of its neighbours, where they hold each other in place.
    """
    for k in reversed(range(1, len(fit.fits))):
        if k >= len(fit.fits):  # A sweep has dropped further effects.
            continue
        fits = np.array(fit.fits).T
        products = fits.T @ (fit.precision @ fits)
        if (products[k, :k] > ALIKE * np.sqrt(abs(products[k, k] * products.diagonal()[:k]))).any():
            fewer = copy(fit)
            fewer.fits = [*fit.fits[:k], *fit.fits[k + 1 :]]
            for _ in range(2):
                fewer.sweep(seeks=False)
            fit = max(fit, fewer, key=lambda one: one.evidence)
    return fit
