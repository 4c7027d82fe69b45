"""Curves and pairs around a linear strategy: a hierarchical additive model, if the data wants one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Job,
    Member,
    Members,
    Recipe,
    Strategy,
    Tuner,
    Wrapper,
    mean_fit,
    traits,
)
from kinlasso_plugins.curves.additive import widen
from kinlasso_plugins.curves.offers import Offers
from kinlasso_plugins.projection.evidence import held_out_gain
from kinlasso_plugins.selectors.shares import posterior_shares
from kinlasso_plugins.stages.hierarchical import linear_candidate

HELD_OUT_ODDS = 3
"""Curves and pairs are kept if the held-out rows are this many times likelier with them."""


@dataclass(frozen=True, eq=False)
class Curved(Wrapper):
    """Average a strategy's linear models with a hierarchical model that has curves and pairs.

    Score tests on the residuals of the linear hierarchical model choose the terms, in each fold from its own
    training rows. If they find nothing, or held-out rows do not bear them out, the linear models stay.

    Parameters
    ----------
    most_work : float, default 1e9
        As in `Hierarchical`. Larger data stays linear.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.wrappers import Curved
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> print(*TransferRegressor(Curved("pooled")).fit(x, np.cos(3 * x[:, 0])).coef_names_[:2])
    x0 x0 (curve 1)
    """

    most_work: float = 1e9

    chooses_terms = True

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        inputs = job.inputs
        strategy, job = super().prepare(job.changed(inputs=None))
        # A lone task's Lasso needs no hierarchical model, which on wide data would cost more than it does.
        is_alone = len(job.pool) == 1 and job.pretrained is None
        if inputs is None or (is_alone and not inputs.most and len(job.data.y) < 5 * job.data.n_features):
            return strategy, job
        try:
            linear = self._linear_candidate(job)
        except InputError as refusal:
            if inputs.most:
                raise InputError(f"terms={inputs.most!r} needs the hierarchical model. {refusal}") from None
            return strategy, job
        if (found := widen(job.changed(inputs=inputs), Offers(job, inputs), linear)) is None:
            return strategy, job
        wide, stage = found
        additive, _ = Wrapper(Recipe(stages=[stage], space={"lambda_task": 0})).prepare(
            _for_hierarchical(wide)
        )
        return _Mixed(strategy, job, additive), wide

    def _linear_candidate(self, job: Job) -> Candidate:
        if job.in_study or job.fixed.keys() - {"relevance_rounds", *job.setup.fields}:
            raise InputError("That has no place in a study, and cannot heed the two-stage params.")
        if not (job.setup.fit_intercept or traits(job.setup.loss).has_baseline):
            raise InputError("Its curves and pairs need an intercept.")
        return linear_candidate(job, self.most_work)


def _for_hierarchical(job: Job) -> Job:
    return job.changed(stages=(), fixed_by_group=())


@dataclass(frozen=True, eq=False)
class _Mixed(Wrapper):
    """The mean of a linear strategy on its own job, and of the additive model on the widened one."""

    narrow: Job
    additive: Strategy

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        job = job.changed(with_folds=True, has_rivals=True)
        narrow = self.narrow.changed(with_folds=True, has_rivals=True)
        linear = super().fit(narrow, tuner).widened(job.data.n_features)
        fits = linear, self.additive.fit(_for_hierarchical(job), tuner)
        shares = posterior_shares(job, fits)
        mean = mean_fit(shares, fits)
        if held_out_gain(job, linear, mean) < np.log(HELD_OUT_ODDS):
            return linear
        pooled = [
            np.average(fit.coef, 0, job.data.sizes[job.targets]) if fit.pooled is None else fit.pooled
            for fit in fits
        ]
        mean = mean.changed(pooled=np.tensordot(shares, pooled, 1))
        return mean.changed(parts=mean.parts.adding(_members(job, shares, fits)))


def _members(job: Job, shares: Floats, fits: Sequence[Fit]) -> Members:
    """List the linear fit's members, with their shares of the whole, and the additive model."""
    linear, additive = (fit.held_out_deviance(job) for fit in fits)
    before = fits[0].parts[Members].members if Members in fits[0].parts else [Member("lines", 1.0, linear)]
    scaled = (member._replace(share=member.share * float(shares[0])) for member in before)
    return Members((*scaled, Member("curves", float(shares[1]), additive)))
