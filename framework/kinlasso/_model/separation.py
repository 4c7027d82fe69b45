"""Unpenalised coefficients that have no finite estimate.

An estimate is infinite exactly if the coefficients have a direction d along which no row's loss rises and
some row's falls. That is separation for classes, a set of zero counts that features single out, and a
monotone likelihood for survival. Each means A·d ≥ 0 with A·d ≠ 0, which a linear program decides.
"""

from collections import defaultdict

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._errors import first_few, warn_about_data
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Transfers
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.setup import Setup
from kinlasso._search.pooled import not_pretrained
from kinlasso._search.staged import StagedCandidate


def warn_of_separation(training: TrainingSet, job: Job, fit: Fit) -> None:
    """Issue one warning that names each column without a finite coefficient, and where that is so."""
    data, setup, family = training.data, job.setup, training.seen.family
    if not family.separation:
        return
    origins = training.schema.origins[training.standardized.source]

    def columns(tasks: Ints, free: Bools) -> list[str]:
        found = np.unique(origins[_unbounded(family, data, setup, tasks, free)])
        return [training.schema.columns[j] for j in found]

    weights = np.ones(data.n_features) if setup.penalty_weights is None else setup.penalty_weights
    everywhere = columns(job.pool, weights == 0 if job.pretrained is None else not_pretrained(job))
    tasks = defaultdict(list)
    for task, free in zip(job.targets, _unpenalised(job, fit, weights), strict=True):
        for column in columns(np.array([task]), free):
            tasks[column].append(repr(training.seen.tasks[task]))
    places = {column: f"task{'s' * (len(own) > 1)} {first_few(own)}" for column, own in tasks.items()}
    lone = f"task {training.seen.tasks[job.pool[0]]!r}"
    places |= dict.fromkeys(everywhere, "all tasks together" if len(job.pool) > 1 else lone)
    if not places:
        return
    advice = "Give such a feature a positive penalty weight, in place of 0 or `forced`."
    if data.n_tasks > 1 and places.keys() - everywhere:
        advice = (
            "Name a feature in `forced`, under a strategy with a pooled model such as 'auto', and each task"
            " borrows its coefficient from the others. Or give it a positive penalty weight."
        )
    warn_about_data(
        f"No finite coefficient exists for {first_few(f'{name!r} (in {at})' for name, at in places.items())}:"
        f" unpenalised features {family.separation}, so their coefficients are arbitrary and the predictions"
        f" too sure. {advice}"
    )


def _unbounded(family: Family, data: Tasks, setup: Setup, tasks: Ints, free: Bools) -> Ints:
    """Find features among `free` whose coefficients run to infinity in one model for some tasks."""
    if not free.any():
        return np.zeros(0, np.intp)
    data, features = data.subset(np.isin(data.task, tasks)), np.flatnonzero(free)
    X = sparse.csr_array(data.X[:, features][data.rows])
    X = X @ sparse.diags_array(1 / abs(X).max(axis=0).toarray().ravel().clip(1e-300))
    levels = sparse.eye_array(data.n_tasks, format="csr")[:, tasks][data.task]
    # Each unknown is the difference of two that are at least 0. Only those of features have a cost.
    parts = [X, *[-X] * (not setup.nonnegative), *[levels, -levels] * setup.fit_intercept]
    design = sparse.hstack(parts)
    costly = np.tile(np.arange(design.shape[1]) < X.shape[1] * (2 - setup.nonnegative), data.n_outputs)
    feature = np.tile(np.resize(features, design.shape[1]), data.n_outputs)
    contrasts = family.contrasts(data.y, data.bounds)
    found = _directions(contrasts, sparse.block_diag([design] * data.n_outputs), costly)
    return np.unique(feature[found & costly])


def separate_together(X: Floats, y: Floats, family: Family) -> Bools:
    """Mark few columns of one task, with an intercept, whose coefficients run to infinity together."""
    signed = sparse.csr_array(np.c_[X, np.ones(len(X))])
    costly = np.tile(np.arange(signed.shape[1]) < X.shape[1], 2)
    found = _directions(family.contrasts(y, np.array([0, len(y)])), sparse.hstack([signed, -signed]), costly)
    return np.asarray(found.reshape(2, -1)[:, :-1].any(axis=0))


def _directions(contrasts: Matrix, design: Matrix, costly: Bools) -> Bools:
    """Mark the parts of directions d ≥ 0 for which A·d ≥ 0 and A·d ≠ 0, where A = contrasts·design.

    The direction of least ℓ₁ norm in the `costly` parts names few features. The rows that it settles are then
    set aside, and the search goes on among the others.
    """
    from scipy.optimize import linprog

    own, baselines = contrasts[:, : design.shape[0]], contrasts[:, design.shape[0] :]
    A = sparse.hstack([own @ design, baselines, -baselines], "csr")
    cost, found = np.pad(costly, (0, 2 * baselines.shape[1])), np.zeros(A.shape[1], bool)
    while A.shape[0]:
        best = linprog(cost, -A, np.zeros(A.shape[0]), A.sum(axis=0)[None], [A.shape[0]])
        if not best.success:
            break
        found |= best.x > 1e-6 * best.x.max()
        A = A[A @ best.x < 1e-6]
    return found[: len(costly)]


def _unpenalised(job: Job, fit: Fit, weights: Floats) -> list[Bools]:
    """Mark, for each target, the features whose coefficients only its own rows determine."""
    nothing, shared = np.zeros(len(weights), dtype=bool), fit.pooled is not None
    forced = nothing if job.setup.forced is None else job.setup.forced
    if fit.mixture and all(isinstance(one, StagedCandidate) and one.joint for one, _ in fit.mixture):
        return [nothing if shared or Transfers in fit.parts else weights == 0] * len(job.targets)
    own = (weights == 0) & ~(forced & shared)
    by_lambda = {0.0: weights < np.inf, np.inf: own & forced}
    return [by_lambda.get(params.get("lambda_task", np.nan), own) for params in fit.params]
