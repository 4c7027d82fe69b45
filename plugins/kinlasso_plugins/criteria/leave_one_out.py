"""Approximate leave-one-out: the leave-one-out loss from a single fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Floats,
    Fold,
    InputError,
    Path,
    Tasks,
    linear_predictors,
    losses,
    task_losses,
    traits,
    varies,
)
from kinlasso_plugins.criteria.held_out import CrossValidation
from kinlasso_plugins.criteria.influence import shifts


class ApproximateLeaveOneOut(CrossValidation):
    """Score by approximate leave-one-out where a fit is one problem, and by `cv` elsewhere.

    One Newton step from the fit to all rows estimates each row's prediction without it. That cannot follow
    the pooled support into a second stage, so such candidates are cross-validated instead. So are grouped
    rows, since the rest of its group would give a row away, and splits that keep further rows out of
    training, as those of a time series do, and a piecewise linear loss, on which the step has no curvature.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.criteria import ApproximateLeaveOneOut
    >>> model = TransferRegressor("pooled", criterion=ApproximateLeaveOneOut())
    """

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        if not direct or any(_needs_refitting(split, data) for split in splits):
            return splits
        # The splits only deal the rows into parts, whose spread gives the error bar.
        return [replace(split, train=data) for split in splits]

    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        if fold.train.whole is not None:  # It is an ordinary fold.
            return super().score(candidate, fold, lambdas, start)
        eta, path = fold.train.cached(_left_out, candidate, lambdas, start)
        return task_losses(fold.loss, fold.valid, np.ascontiguousarray(eta[:, :, fold.valid.kept])), path


def _needs_refitting(split: Fold, data: Tasks) -> bool:
    return split.grouped or traits(split.loss).piecewise_linear or _withholds(split, data)


def _withholds(split: Fold, data: Tasks) -> bool:
    """Tell whether a task that a split trains on has rows on neither side of it."""
    train, valid, every = (np.diff(part.bounds) for part in (split.train, split.valid, data))
    return bool(np.any((train > 0) & (train + valid < every)))


def _left_out(data: Tasks, candidate: Candidate, lambdas: Floats, start: Path | None) -> tuple[Floats, Path]:
    """Return the path, and each observation's linear predictor as if it had been left out."""
    problem = candidate.problem(data)
    if not (traits(problem.loss).separable and traits(problem.penalty).separable) or candidate.setup.relax:
        raise InputError(
            "The criterion 'alo' needs a loss that is a sum over rows with one linear predictor, a penalty"
            " that is a sum over features, and no relaxed fit. Use 'cv'."
        )
    if candidate.setup.bounds is not None or varies(problem.penalty):
        raise InputError("The criterion 'alo' takes no bounds, and no parameters per coefficient. Use 'cv'.")
    path = candidate.fit(data, lambdas, start)
    eta = linear_predictors(data, path, problem.tasks)
    members = [problem.tasks] if problem.shared else problem.tasks[:, None]
    for step, lam in enumerate(lambdas):
        _, (gradient,), (curvature,) = losses(problem.loss, data, eta[step])
        for model, tasks in enumerate(members):
            own = np.flatnonzero(np.isin(data.task, tasks))
            w = path.coef[step, model, 0]
            eta[step, 0, own] += shifts(problem, model, own, gradient[own], curvature[own], w, lam)
    return eta, path
