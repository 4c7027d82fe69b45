"""The Newton model of a loss over several classes, with the curvature between classes included.

A row with the probabilities q has the Hessian diag(q) − qqᵀ/Σq = Σ_{k<l} q_k·q_l/Σq·(e_k − e_l)(e_k − e_l)ᵀ.
So the model is a sum, over pairs of classes, of least-squares problems in w_k − w_l. The diagonal alone
would crawl wherever some classes should move together, and all of them can at no cost in loss.
"""

import numpy as np

from kinlasso.plugin import Floats, Matrix, Penalty
from kinlasso_plugins.solvers.cd.gram_path import gram_path
from kinlasso_plugins.solvers.cd.squares import PathArguments
from kinlasso_plugins.solvers.linalg.moments import accumulate
from kinlasso_plugins.solvers.linalg.rows import Sample, rows_of

MOST_SIDE, MOST_NUMBERS = 1500, 2**23
"""These limit one model's Hessian, and all models' together. Beyond them, diagonal steps are cheaper."""


def suits_pairs(models: int, classes: int, features: int) -> bool:
    side = classes * (features + 1)
    return 1 < classes <= 30 and side <= MOST_SIDE and models * side**2 <= MOST_NUMBERS


def solve_pairs(
    penalty: Penalty, X: Matrix, sample: Sample, arguments: PathArguments
) -> tuple[Floats, Floats]:
    """Return coefficients, fits × features, and intercepts, strata × classes. `sample.weight` is q."""
    q, strata, p = sample.weight, len(sample.bounds) - 1, X.shape[1]
    classes, models = len(q), strata // sample.strata
    first, second = np.triu_indices(classes, 1)
    signs = np.eye(classes)[first] - np.eye(classes)[second]
    pairs = sample._replace(weight=q[first] * q[second] / q.sum(axis=0), response=signs @ sample.response)
    means, products = np.zeros((strata, len(signs), p + 1)), np.zeros((models * len(signs), p + 1, p + 1))
    accumulate(rows_of(X), pairs, means, products)
    products = products.reshape(models, len(signs), p + 1, p + 1)

    gram = np.empty((models, classes * p + 1, classes * p + 1))
    blocks = np.einsum("ak,al,maij->mkilj", signs, signs, products[..., :p, :p], optimize=True)
    gram[:, :-1, :-1] = blocks.reshape(models, classes * p, -1)
    gram[:, -1, :-1] = gram[:, :-1, -1] = (signs.T @ products[:, :, p, :p]).reshape(models, -1)
    gram[:, -1, -1] = products[:, :, p, p].sum(axis=1)

    # Each pair was centred by its own means, but a stratum has an intercept for each class, not each pair.
    stratum = np.repeat(np.arange(strata), np.diff(sample.bounds))
    root = np.sqrt([np.bincount(stratum, weight, strata) for weight in pairs.weight]).T[:, :, None]
    spread = (signs[:, :, None] * means[:, :, None, :p]).reshape(strata, len(signs), -1)
    levels = root * np.concatenate([spread, means[:, :, p:]], axis=2)
    absorbed = np.linalg.pinv(root * signs, rcond=1e-12) @ levels
    left = (levels - (root * signs) @ absorbed).reshape(models, -1, classes * p + 1)
    gram += left.transpose(0, 2, 1) @ left

    coef, errors = np.empty((1, models, classes * p)), np.empty((1, models))
    arguments = arguments._replace(
        reg=arguments.reg.by_subproblem(models), start=arguments.start.reshape(models, -1)
    )
    gram_path(penalty, gram, *arguments, coef, errors)
    own = np.repeat(coef[0], sample.strata, axis=0)
    return coef.reshape(-1, p), absorbed[:, :, -1] - np.einsum("skj,sj->sk", absorbed[:, :, :-1], own)
