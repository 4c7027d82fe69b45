"""The hierarchical additive model, in which each set of training rows has the terms that it chose itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from kinlasso.plugin import Candidate, Floats, Job, Range, Stage, Tasks
from kinlasso_plugins.curves.offers import Offer, Offers
from kinlasso_plugins.curves.screening import Screening
from kinlasso_plugins.stages.hierarchical import Hierarchical
from kinlasso_plugins.stages.hierarchical.evidence import Layout
from kinlasso_plugins.stages.hierarchical.laplace import Solution

SCREENING_ODDS = 3
"""Curves and pairs are fitted if their Bayes factor against the linear model exceeds this."""
MOST_FEATURES, MOST_CELLS = 80, 2**26
"""The most features that one set of training rows adds, and the most cells that those take in all rows."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Additive(Hierarchical):
    """The hierarchical model with a relevance for each term, and with lines, curves and pairs as kinds."""

    weights: Mapping[str, Floats]
    """The features' penalty weights, by the key of the training rows. They are infinite for others' terms."""
    layout: Layout

    # Most of its terms are doubtful, so it always takes both rounds, which shrink those away.
    _rounds: ClassVar[tuple[int, ...]] = (2,)
    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"relevance_rounds": Range(_rounds)}

    def _solution(self, candidate: Candidate, data: Tasks) -> Solution:
        setup = replace(candidate.setup, penalty_weights=self.weights.get(data.key.hex(), self.weights[""]))
        return self._solve(data, setup, candidate, self.layout)


def widen(job: Job, offers: Offers, linear: Candidate) -> tuple[Job, Stage] | None:
    """Add the terms that all rows or any fold choose, and make their stage. None means that lines will do."""

    def screened(data: Tasks) -> Screening:
        return Screening(job, data, linear.fit(data, linear.lambdas), offers)

    room, whole = min(MOST_FEATURES, MOST_CELLS // len(job.data.y)), screened(job.data)
    if whole.evidence() < np.log(SCREENING_ODDS) or not (selected := whole.select(room)):
        return None
    folds = {fold.train.key.hex(): screened(fold.train).select(room) for fold in job.scorer.folds[False]}
    return _with_terms(job, folds | {"": selected})


def _with_terms(job: Job, chosen: Mapping[str, list[tuple[Offer, float]]]) -> tuple[Job, Stage]:
    terms = sorted({one.bases for own in chosen.values() for one, _ in own}, key=lambda one: one[0].names)
    wide, p = job.widened([basis for bases in terms for basis in bases]), job.data.n_features
    if wide.lender:
        wide = wide.changed(lender=replace(cast(Any, wide.lender), lenders=wide.lenders))
    widths = [sum(len(basis.names) for basis in bases) for bases in terms]
    term = np.arange(p + len(terms)).repeat([1] * p + widths)
    kind = np.array([0] * p + [len(bases[0].columns) for bases in terms])
    lines = np.ones(p) if job.setup.penalty_weights is None else job.setup.penalty_weights
    weights = {}
    for key, own in chosen.items():
        found = {offer.bases: weight for offer, weight in own}
        weights[key] = np.r_[lines, [found.get(bases, np.inf) for bases in terms]][term]
    return wide, Additive(most_work=np.inf, weights=weights, layout=Layout(term, kind[term]))
