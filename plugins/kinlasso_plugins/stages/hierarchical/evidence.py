"""Empirical Bayes: MacKay's fixed-point steps, which raise the marginal likelihood of the variances.

Each sets a variance to the sum of its effects' squared posterior means, over their effective number. The
linear predictors of several classes share their variances, so their sums are added.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints
from kinlasso_plugins.stages.hierarchical.posterior import Gaussian, LinearModel, Variances

MOST_STEPS = 12
CONVERGED = 0.05
"""The steps end once the effective numbers of effects change by less than this share."""
NOISE_PRIOR, OWN_PRIOR = 10, 50
"""The degrees of freedom with which a task's noise and its own effects' variance shrink to the typical."""
RELEVANCE_PRIOR = 0.5
"""A feature's relevance starts from this share of the average feature's evidence, so that none dies early."""
_TINY = 1e-300


class Layout(NamedTuple):
    """For each feature: the term whose features share a relevance, and the kind of terms that it is among."""

    term: Ints
    kind: Ints


def fit_variances(
    linear_models: Sequence[LinearModel], prior: Variances, dof: Floats | None, least_noise: float
) -> list[Gaussian]:
    """Learn the scalar variances. `dof` is each task's degrees of freedom, or None if the noise is known."""
    before = np.full(2, np.inf)
    for _ in range(MOST_STEPS):
        posteriors = [Gaussian(linear, prior) for linear in linear_models]
        shared, shared_dof, own, own_dof, level, level_dof, noise, noise_dof = (
            np.sum(parts, axis=0) for parts in zip(*map(_sums, posteriors), strict=True)
        )
        now = np.array([shared_dof, own_dof.sum()])
        if abs(now - before).sum() < CONVERGED * (now.sum() + 1):
            break
        before, sampling = now, np.mean(prior.noise / linear_models[0].rows.mass)
        prior = replace(
            prior,
            shared=shared / shared_dof if shared_dof > 1e-6 else prior.shared,
            own=_moderated(own, own_dof, OWN_PRIOR) if own_dof.sum() > 1e-6 else prior.own,
            level=(level + sampling / 2) / (level_dof + 1 / 2),
        )
        if dof is not None and (noise_dof + dof).sum() > 1e-6:
            prior = replace(
                prior, noise=np.maximum(_moderated(noise, noise_dof + dof, NOISE_PRIOR), least_noise)
            )
    return posteriors


def learn_relevance(
    posteriors: Sequence[Gaussian], base: Floats, shared_base: Floats, layout: Layout
) -> Variances:
    """Take one step of automatic relevance determination. The variances stay multiples of the bases."""
    prior = posteriors[0].prior
    d, e, a, b = prior.shared_relevance, prior.own_relevance, prior.shared, prior.own
    shared, own = map(sum, zip(*(posterior.information() for posterior in posteriors), strict=True))
    squares = sum(posterior.score**2 for posterior in posteriors)
    own_squares = sum(posterior.own_scores() ** 2 for posterior in posteriors)
    return replace(
        prior,
        shared_relevance=shared_base * _ratio(a * d * squares, a * d * shared, shared_base, d, layout),
        own_relevance=base * _ratio(e**2 * (b @ own_squares), e * (b @ own), base, e, layout),
    )


def _ratio(squares: Floats, dof: Floats, base: Floats, before: Floats, layout: Layout) -> Floats:
    """Return each term's squares over its degrees of freedom, both padded with its kind's average."""
    free, (term, kind) = base > 0, layout
    base, share = np.where(free, base, 1), free / np.bincount(term)[term]

    def padded(values: Floats) -> Floats:
        average = np.bincount(kind, values * free) / np.bincount(kind, share).clip(1)
        return np.asarray(np.bincount(term, values)[term] + RELEVANCE_PRIOR * average[kind])

    squares, dof = padded(squares / base), padded(dof)
    return np.asarray(np.divide(squares, dof, out=before / base, where=(squares > 0) & (dof > 0)))


def _sums(posterior: Gaussian) -> tuple[float, float, Floats, Floats, float, float, Floats, Floats]:
    """Return the sums of squares and their degrees of freedom for u, v, the levels and the noise."""
    rows, prior = posterior.linear.rows, posterior.prior
    split, tasks = len(rows.task), len(prior.own)
    squares, diagonal = posterior.alpha**2, posterior.diagonal

    def by_task(values: Floats) -> Floats:
        return np.bincount(rows.task, values, tasks).astype(np.float64)

    return (
        prior.shared**2 * float(posterior.score @ posterior.score),
        posterior.shared_dof,
        prior.own**2 * by_task(rows.eigenvalues * squares[:split]),
        prior.own * by_task(rows.eigenvalues * diagonal[:split]),
        prior.level**2 * squares[split:].sum(),
        prior.level * diagonal[split:].sum(),
        prior.noise**2 * by_task(squares[:split]) + rows.residual,
        prior.noise * by_task(diagonal[:split]) - by_task(np.ones(split)),
    )


def _moderated(squares: Floats, dof: Floats, prior_dof: float) -> Floats:
    """Return each task's variance, shrunk toward a typical one that no single task can carry away."""
    dof = np.maximum(dof, 0)
    own = squares / (dof + _TINY)
    order = np.argsort(own)
    weight = np.cumsum(np.minimum(dof, prior_dof)[order])
    median = own[order][np.searchsorted(weight, weight[-1] / 2)]
    typical = np.minimum(squares, 10 * median * dof).sum() / dof.sum()
    return np.asarray((squares + prior_dof * typical) / (dof + prior_dof))
