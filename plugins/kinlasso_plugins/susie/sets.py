"""From the single effects to credible sets of input columns."""

import numpy as np

from kinlasso.plugin import CredibleSet, Floats, Ints, SingleEffects, Tasks, dense, means_by
from kinlasso_plugins.susie.fitting import Design
from kinlasso_plugins.susie.search import Solution
from kinlasso_plugins.susie.single_effect import Effect

COVERAGE = 0.95
LEAST_CORRELATION, MOST_MEMBERS = 0.5, 100
"""A set of less related columns, or of more, does not locate its effect."""


def summarise(solution: Solution, data: Tasks, design: Design) -> SingleEffects:
    """Collect the sets, the strongest first, and each column's probability of carrying any effect."""
    candidates = np.unique(design.columns[solution.candidates])
    missed, sets = np.ones(design.columns.max() + 1), dict[frozenset[int], CredibleSet]()
    for effect in sorted(solution.effects, key=lambda effect: -effect.log_odds):
        probability = np.bincount(design.columns[effect.features], effect.probability, len(missed)).clip(0, 1)
        missed *= 1 - probability
        if found := _credible_set(effect, probability, data, design.columns):
            # Several levels of a text column, or a shared effect and one task's departure, make one set.
            first = sets.setdefault(key := frozenset(found.columns), found)
            if first is not found:
                task = first.task if first.task == found.task else None
                sets[key] = first._replace(differs=max(first.differs, found.differs), task=task)
    return SingleEffects(tuple(sets.values()), candidates, 1 - missed[candidates], solution.is_full)


def _credible_set(effect: Effect, probability: Floats, data: Tasks, columns: Ints) -> CredibleSet | None:
    """Return the fewest columns that hold the effect, if there are such. Ties are all in or all out."""
    ranked = np.argsort(-probability, kind="stable")[: MOST_MEMBERS + 1]
    if not (enough := np.cumsum(probability[ranked]) >= COVERAGE).any():
        return None
    members = ranked[probability[ranked] >= (1 - 1e-6) * probability[ranked[enough.argmax()]]]
    by_member = columns[effect.features] == members[:, None]
    leading = effect.features[(by_member * effect.probability).argmax(axis=1)]
    if len(members) > MOST_MEMBERS or _least_correlation(data, leading) < LEAST_CORRELATION:
        return None
    differs, task = np.nan, None
    if np.count_nonzero(data.sizes) > 1:
        inside = by_member.any(axis=0)
        differs = 1 - effect.same[inside].sum() / effect.probability[inside].sum()
        task = data.labels[effect.alone.argmax()] if effect.alone.max() > 0.9 else None
    return CredibleSet(tuple(members.tolist()), tuple(probability[members].tolist()), float(differs), task)


def _least_correlation(data: Tasks, features: Ints) -> float:
    """Return the least size of a correlation between some features, within the tasks."""
    X = dense(data.X[:, features][data.rows])
    X = (X - means_by(data.task, X, data.weight)[data.task]) * np.sqrt(data.weight)[:, None]
    X /= np.linalg.norm(X, axis=0).clip(1e-150)
    return float(abs(X.T @ X).min())
