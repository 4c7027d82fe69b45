"""Score tests that each term's effect is constant, which in Cox's model is to say proportional hazards.

The alternative lets a term's coefficients drift, as β + θ·g. The family says what g is. Each task keeps its
own β, since effects that only differ between tasks would otherwise pass for a drift.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from kinlasso._analysis.effects.across import inner_products
from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.within import Estimates, likelihood_of
from kinlasso._data.arrays import Bools, Floats, Ints, sums_by
from kinlasso._input.observations import Observations
from kinlasso._interfaces.likelihood import Likelihood

_TINY = 1e-10


class _Scores(NamedTuple):
    """One task's efficient score for each feature's θ at 0, and what its covariance is made from."""

    score: Floats
    tested: Bools
    information: Floats | None
    """The covariance, or None if the sandwich must stand in."""
    units: Ints
    influence: Floats
    """Each unit's part in the scores."""


def constancy(seen: Observations, contrasts: Contrasts, found: dict[int, Estimates]) -> tuple[Floats, Floats]:
    """Return the p-value of each feature's term: in each task, as tasks × features, and over all tasks.

    Over all, Bonferroni's rule joins the test against a drift that the tasks share with that against any.
    """
    pooled = likelihood_of(seen, slice(None))
    tasks = {t: _scores(seen, contrasts, t, own, pooled) for t, own in found.items()}
    by_task, overall = np.full(contrasts.notes.shape, np.nan), np.full(contrasts.X.shape[1], np.nan)
    for features in contrasts.terms.values():
        tested = {t: kept for t, own in tasks.items() if len(kept := features[own.tested[features]])}
        if not tested:
            continue
        score = np.concatenate([tasks[t].score[kept] for t, kept in tested.items()])
        covariance = _covariance([(tasks[t], kept) for t, kept in tested.items()])
        task = np.repeat([*tested], [*map(len, tested.values())])
        for t in tested:
            by_task[t, features] = _p(score[task == t], covariance[np.ix_(task == t, task == t)])
        sums = 1.0 * (features[:, None] == np.concatenate([*tested.values()]))
        shared = _p(sums @ score, sums @ covariance @ sums.T)
        overall[features] = min(2 * shared, 2 * _p(score, covariance), 1) if len(tested) > 1 else shared
    return by_task, overall


def _scores(
    seen: Observations, contrasts: Contrasts, task: int, own: Estimates, pooled: Likelihood
) -> _Scores:
    """Take from each drift's score what errors in β explain: all of β or, in a wide task, its term's."""
    rows, maximum = contrasts.parts[task], own.method == "maximum likelihood"
    likelihood, X = likelihood_of(seen, rows), contrasts.X[rows]
    at, (once, twice) = likelihood.around(own.predictor), likelihood.drifting(own.predictor, pooled)
    plain, parts = at.scores(X), once.scores(X)
    HX, once_HX, twice_HX = (one.information(X) for one in (at, once, twice))
    modelled, weight = np.zeros(X.shape[1]), np.average(likelihood.sampling_weight, weights=at.curvature)
    for block in [np.arange(X.shape[1])] if maximum else contrasts.terms.values():
        crossed = X[:, block].T @ once_HX[:, block]
        slopes = linalg.pinvh(X[:, block].T @ HX[:, block], rtol=_TINY) @ crossed
        parts[:, block] -= plain[:, block] @ slopes
        information = weight * (X[:, block].T @ twice_HX[:, block] - crossed.T @ slopes)
        modelled[block] = np.diag(information)
    # If all events are at one time, there is no drift to see.
    tested = ((parts**2).sum(axis=0) > _TINY * (plain**2).sum(axis=0)) & ~own.separating
    units, unit = np.unique(seen.unit[rows], return_inverse=True)
    influence = sums_by(unit, parts / np.sqrt(likelihood.copies[:, None]) if seen.groups is None else parts)
    if not maximum:  # Few events make the sandwich too small.
        influence *= np.sqrt((modelled / (influence**2).sum(axis=0).clip(_TINY)).clip(1))
    independent = seen.groups is None and seen.layout != "wide"
    exact = maximum and independent and not np.ptp(likelihood.sampling_weight)
    return _Scores(parts.sum(axis=0), tested, information if exact else None, units, influence)


def _covariance(tasks: list[tuple[_Scores, Ints]]) -> Floats:
    """Return the covariance of some scores of each task. Tasks may share units."""
    columns = [(own, j) for own, features in tasks for j in features]
    covariance = inner_products(
        [own.units for own, _ in columns], [own.influence[:, j] for own, j in columns]
    )
    ends = np.cumsum([len(features) for _, features in tasks])
    for (own, features), end in zip(tasks, ends, strict=True):
        if own.information is not None:
            block = slice(end - len(features), end)
            covariance[block, block] = own.information[np.ix_(features, features)]
    return covariance


def _p(score: Floats, covariance: Floats) -> float:
    """Return the tail of χ², with as many degrees of freedom as the covariance has rank."""
    deviation = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.inf))
    values, vectors = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    kept = values > 1e-8
    return float(special.chdtrc(kept.sum(), (score / deviation @ vectors[:, kept]) ** 2 @ (1 / values[kept])))
