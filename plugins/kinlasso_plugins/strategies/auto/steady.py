"""A second pooled stage to try where features are many: the Lasso picks erratically among correlated ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Job, Setup, Tasks, Trial, traits
from kinlasso_plugins.strategies.auto.noise import Noise

MANY = 0.2
"""Features per row, below which a ridge term changes too little to be worth a path."""
QUIET = 0.1
"""If the Lasso leaves less than this share of the loss, a ridge would add more bias than there is noise."""


def steady_setup(job: Job, setup: Setup, plain: Trial) -> Setup | None:
    """With a ridge term, and each feature weighted by its spread within tasks. None if it does not apply."""
    data, kind = job.data, traits(setup.penalty)
    sizes = data.sizes[job.pool]
    crowding = data.n_features / sizes.sum()
    if crowding < MANY or plain.curve.min() < QUIET * plain.curve[0]:
        return None
    if not (kind.convex and kind.separable) or kind.hyperparameters or setup.relax:
        return None
    within, variance = data.memo("spread", lambda: _variances(data))
    curvature = np.average(Noise.at_null(job, setup).curvature[job.pool], weights=sizes)
    # A shift between tasks inflates a feature's deviation, and with it the penalty, but informs no slope.
    weights = np.sqrt(np.maximum(within / np.where(variance > 0, variance, 1), 0.01))
    if setup.penalty_weights is not None:
        if not setup.penalty_weights.all():  # A forced feature is never penalised, by a ridge either.
            return None
        weights = weights * setup.penalty_weights
    ridge = min(crowding / 4, 1) * curvature * variance.mean()
    return replace(setup, ridge=float(ridge), penalty_weights=weights)


def _variances(data: Tasks) -> tuple[Floats, Floats]:
    """Each feature's variance within tasks, and overall."""
    X, share = data.X, data.sizes / data.sizes.sum()
    shape = data.n_tasks, X.shape[0]
    averaging = sparse.csr_array((data.weight / data.sizes[data.task], (data.task, data.rows)), shape)
    means, by_row = averaging @ X, share @ averaging
    squares = by_row @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", by_row, X, X)
    return squares - share @ (means * means), squares - (share @ means) ** 2
