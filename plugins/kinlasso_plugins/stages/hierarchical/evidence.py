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

PRECISE, ROUGH = (12, 0.5), (3, 3.0)
"""The most steps, and the fall in the deviance that the next one must promise."""
LEAST_CHANGE = 0.1
"""The steps also end once the next would change the log variances by less."""
DAMPING = 0.15
"""The weight of MacKay's step against Newton's, which would run off where the likelihood is flat."""
NOISE_PRIOR, OWN_PRIOR = 10, 50
"""The degrees of freedom with which a task's noise and its own effects' variance shrink to the typical."""
RELEVANCE_PRIOR = 0.5
"""A feature's relevance starts from this share of the average feature's evidence, so that none dies early."""
_TINY = 1e-300


class Layout(NamedTuple):
    """For each feature: the term whose features share a relevance, and the kind of terms that it is among."""

    term: Ints
    kind: Ints


class _Sums(NamedTuple):
    """The sums of squares, and their degrees of freedom, of u, of each v_t, of the levels and of noise."""

    shared: float
    shared_dof: float
    own: Floats
    own_dof: Floats
    level: float
    level_dof: float
    noise: Floats
    noise_dof: Floats


def fit_variances(
    linear_models: Sequence[LinearModel],
    prior: Variances,
    dof: Floats | None,
    least_noise: float,
    rough: bool,
) -> tuple[list[Gaussian], Variances]:
    """Learn the scalar variances. Return the last posteriors, and the variances one small step beyond theirs.

    `dof` is each task's degrees of freedom, or None if the noise is known. `rough` variances predict as well
    as precise ones, and so serve wherever they are not reported.
    """
    most_steps, least_gain = ROUGH if rough else PRECISE
    for _ in range(most_steps):
        posteriors = [Gaussian(linear, prior) for linear in linear_models]
        sums = _Sums._make(map(sum, zip(*map(_sums, posteriors), strict=True)))
        sampling = np.mean(prior.noise / linear_models[0].rows.mass)
        stepped = replace(
            prior,
            shared=sums.shared / sums.shared_dof if sums.shared_dof > 1e-6 else prior.shared,
            own=_moderated(sums.own, sums.own_dof, OWN_PRIOR) if sums.own_dof.sum() > 1e-6 else prior.own,
            level=(sums.level + sampling / 2) / (sums.level_dof + 1 / 2),
        )
        noise_dof = np.zeros(len(prior.noise)) if dof is None else sums.noise_dof + dof
        if noise_dof.sum() > 1e-6:
            noise = _moderated(sums.noise, noise_dof, NOISE_PRIOR)
            stepped = replace(stepped, noise=np.maximum(noise, least_noise))
        prior, gain = _lengthened(posteriors, sums._replace(noise_dof=noise_dof), stepped)
        if gain < max(least_gain, LEAST_CHANGE**2 * (sums.shared_dof + sums.own_dof.sum()) / 2):
            break
    return posteriors, prior


def _lengthened(posteriors: Sequence[Gaussian], sums: _Sums, new: Variances) -> tuple[Variances, float]:
    """Lengthen MacKay's step by Newton's method, and estimate how much it lowers the deviance.

    Newton's step is in the logarithms of a and of a common factor of the b_t. Its Hessian is the average
    information (Gilmour, Thompson and Cullis, 1995), which in the units used here is the identity if the rows
    determine every effect. The two steps then agree.
    """
    old = posteriors[0].prior
    pairs = (new.shared, old.shared), (new.own, old.own), (new.level, old.level), (new.noise, old.noise)
    steps = [np.log((after + _TINY) / (before + _TINY)) for after, before in pairs]
    dofs = sums.shared_dof, sums.own_dof, sums.level_dof, np.maximum(sums.noise_dof, 0)
    gain = sum(np.sum(dof * step**2) for dof, step in zip(dofs, steps, strict=True))

    gradient = np.array([sums.shared_dof * steps[0], sums.own_dof @ steps[1]])
    dof = np.array([sums.shared_dof, sums.own_dof.sum()])
    squares = np.array([sums.shared / (old.shared + _TINY), np.sum(sums.own / (old.own + _TINY))])
    is_free, root = (dof > 1e-6) & (squares > 1e-12), np.sqrt(dof + _TINY)
    scale = is_free / np.sqrt(squares + _TINY)
    hessian = sum(posterior.average_information() for posterior in posteriors) * np.outer(scale, scale)
    mackay = is_free * gradient / root
    newton = np.linalg.solve((1 - DAMPING) * hessian + DAMPING * np.eye(2), mackay)
    extra = ((newton - mackay) / root).clip(-1, 1)
    a, b = np.exp(extra)
    return replace(new, shared=new.shared * a, own=new.own * b), float(gain + gradient @ extra) / 2


def learn_relevance(
    posteriors: Sequence[Gaussian], ahead: Variances, base: Floats, shared_base: Floats, layout: Layout
) -> Variances:
    """Take one step of automatic relevance determination. The variances stay multiples of the bases."""
    prior = posteriors[0].prior
    d, e, a, b = prior.shared_relevance, prior.own_relevance, prior.shared, prior.own
    shared, own = map(sum, zip(*(posterior.information() for posterior in posteriors), strict=True))
    squares = sum(posterior.score**2 for posterior in posteriors)
    own_squares = sum(posterior.own_scores**2 for posterior in posteriors)
    return replace(
        ahead,
        shared_relevance=shared_base * _ratio(a * d * squares, a * d * shared, shared_base, d, layout),
        own_relevance=base * _ratio(e**2 * (b @ own_squares), e * own, base, e, layout),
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


def _sums(posterior: Gaussian) -> _Sums:
    rows, prior = posterior.linear.rows, posterior.prior
    split, tasks = len(rows.task), len(prior.own)
    squares, diagonal = posterior.alpha**2, posterior.diagonal

    def by_task(values: Floats) -> Floats:
        return np.bincount(rows.task, values, tasks).astype(np.float64)

    return _Sums(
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
