"""Curves and pairs around a linear strategy: a hierarchical additive model, if the data wants one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Inputs,
    Job,
    Member,
    Members,
    Path,
    Recipe,
    Stage,
    Strategy,
    Tasks,
    Tuner,
    Wrapper,
    mean_fit,
    traits,
)
from kinlasso_plugins.curves.offers import Offers
from kinlasso_plugins.curves.screening import Screening
from kinlasso_plugins.projection.evidence import held_out_gain
from kinlasso_plugins.selectors.shares import posterior_shares
from kinlasso_plugins.stages.hierarchical import Hierarchical
from kinlasso_plugins.stages.hierarchical.evidence import Layout
from kinlasso_plugins.stages.hierarchical.laplace import Solution

SCREENING_ODDS, HELD_OUT_ODDS = 3, 3
"""Curves and pairs are fitted above this Bayes factor, and kept above this held-out likelihood ratio."""
MOST_FEATURES, MOST_CELLS = 100, 2**26
"""The most features that one set of training rows adds, and the most cells that those take in all rows."""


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
    >>> from kinlasso_plugins.curves import Curved
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> print(*TransferRegressor(Curved("pooled")).fit(x, np.cos(3 * x[:, 0])).coef_names_[:2])
    x0 x0 (curve 1)
    """

    most_work: float = 1e9

    chooses_terms = True

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        inputs = job.inputs
        strategy, job = super().prepare(job.changed(inputs=None))
        if inputs is None:
            return strategy, job
        try:
            linear = self._linear_candidate(job)
        except InputError as refusal:
            if inputs.most:
                raise InputError(f"terms={inputs.most!r} needs the hierarchical model. {refusal}") from None
            return strategy, job
        if (found := _widened(job.changed(inputs=inputs), inputs, linear)) is None:
            return strategy, job
        wide, stage = found
        additive, _ = Wrapper(_recipe(stage)).prepare(_for_hierarchical(wide))
        return _Mixed(strategy, job, additive), wide

    def _linear_candidate(self, job: Job) -> Candidate:
        """Describe the linear hierarchical model, whose solutions `auto` needs anyway, or refuse the job."""
        if job.in_study or job.fixed.keys() - {"relevance_rounds", *job.setup.fields}:
            raise InputError("That has no place in a study, and cannot heed the two-stage params.")
        if not (job.setup.fit_intercept or traits(job.setup.loss).has_baseline):
            raise InputError("Its curves and pairs need an intercept.")
        recipe, job = _recipe(Hierarchical(most_work=self.most_work)).prepare(_for_hierarchical(job))
        return recipe.candidate(job, {**job.fixed, "relevance_rounds": 1, "lambda_task": 0})


def _recipe(stage: Stage) -> Recipe:
    return Recipe(stages=[stage], space={"lambda_task": 0})


def _for_hierarchical(job: Job) -> Job:
    return job.changed(stages=(), fixed_by_group=())


def _widened(job: Job, inputs: Inputs, linear: Candidate) -> tuple[Job, Stage] | None:
    """Add the terms that all rows or any fold choose, with a stage that gives each of those only its own."""
    data, offers = job.data, Offers(job, inputs)
    weights = np.ones(data.n_features) if job.setup.penalty_weights is None else job.setup.penalty_weights
    columns = job.columns_of(np.arange(data.n_features))[:, 0]
    open_columns = np.setdiff1d(np.intersect1d(inputs.open, columns), columns[np.isinf(weights)])

    def screened(rows: Tasks) -> tuple[Screening, Path]:
        model = linear.fit(rows, linear.lambdas, None)
        return Screening(job, rows, model, offers, open_columns), model

    if (whole := screened(data))[0].evidence() < np.log(SCREENING_ODDS):
        return None
    room, bases, chosen = min(MOST_FEATURES, MOST_CELLS // len(data.y)), {}, {}
    for rows in data, *(fold.train for fold in job.scorer.folds[False]):
        screening, model = whole if rows is data else screened(rows)
        # The stage takes variances in multiples of a line's, as penalty weights.
        line = np.square(model.coef).mean() + screening.unit / rows.sizes.sum()
        own = {screening.offers[k].columns: (k, variance) for k, variance in screening.select(room).items()}
        bases |= {key: screening.offers[k].basis for key, (k, _) in own.items()}
        chosen[rows.key.hex()] = {key: np.sqrt(line / variance) for key, (_, variance) in own.items()}
    if not chosen[""]:
        return None
    keys = sorted(bases)
    wide, widths = job.widened([bases[key] for key in keys]), [len(bases[key].names) for key in keys]
    if wide.lender:
        wide = wide.changed(lender=replace(cast(Any, wide.lender), lenders=wide.lenders))
    widths = [1] * data.n_features + widths
    layout = Layout(
        np.arange(len(widths)).repeat(widths), np.repeat([0] * data.n_features + [*map(len, keys)], widths)
    )
    by_rows = {
        name: np.r_[weights, [own.get(key, np.inf) for key in keys]].repeat(widths)
        for name, own in chosen.items()
    }
    return wide, _Additive(most_work=np.inf, weights=by_rows, layout=layout)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Additive(Hierarchical):
    """The hierarchical model with the terms that its training rows have chosen."""

    weights: Mapping[str, Floats]
    """The features' penalty weights, by the key of the training rows. They are infinite for other terms."""
    layout: Layout

    def _solution(self, candidate: Candidate, data: Tasks) -> Solution:
        setup = replace(candidate.setup, penalty_weights=self.weights.get(data.key.hex(), self.weights[""]))
        return self._solve(data, setup, candidate, self.layout)


@dataclass(frozen=True, eq=False)
class _Mixed(Wrapper):
    """The mean of a linear strategy on its own job, and of the additive model on the widened one."""

    narrow: Job
    additive: Strategy

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        job = job.changed(with_folds=True, has_rivals=True)
        narrow = self.narrow.changed(with_folds=True, has_rivals=True)
        linear = _padded(super().fit(narrow, tuner), job.data.n_features)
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


def _padded(fit: Fit, width: int) -> Fit:
    """Give a fit coefficients of 0 for the added features."""

    def padded(coef: Floats) -> Floats:
        return np.pad(coef, [(0, 0)] * (coef.ndim - 1) + [(0, width - coef.shape[-1])])

    folds = [replace(path, coef=padded(path.coef)) for path in fit.folds]
    pooled = None if fit.pooled is None else padded(fit.pooled)
    return fit.changed(coef=padded(fit.coef), pooled=pooled, folds=folds)


def _members(job: Job, shares: Floats, fits: Sequence[Fit]) -> Members:
    """List the linear fit's members, with their shares of the whole, and the additive model."""
    totals = (fit.held_out_losses(job) for fit in fits)
    linear, additive = (float(2 * loss.sum() / rows.sum()) for loss, rows in totals)
    before = fits[0].parts[Members].members if Members in fits[0].parts else [Member("lines", 1.0, linear)]
    scaled = (member._replace(share=member.share * float(shares[0])) for member in before)
    return Members((*scaled, Member("curves", float(shares[1]), additive)))
