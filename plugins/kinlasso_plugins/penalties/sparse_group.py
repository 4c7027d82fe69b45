"""The sparse-group Lasso of Simon, Friedman, Hastie and Tibshirani."""

import math
from typing import NamedTuple

from kinlasso.plugin import (
    Bounds,
    Floats,
    Range,
    compiled,
    conjugate,
    declare,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)
from kinlasso_plugins.penalties.rows import norm_conjugate, row_distance, row_dual_norm, row_prox, row_value


@declare(
    convex=True,
    couples_features=False,
    hyperparameters={"l1_ratio": Range((0.5, 0.9), 0.05, 1)},
    bounds={"l1_ratio": Bounds(0, 1)},
)
class SparseGroup(NamedTuple):
    """The sparse-group Lasso, which selects groups, and features within them.

    Its registered name is "sparse-group". For one task's or class's coefficients w on a group of p features,

        P(w; λ) = λ·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·√p·‖w‖₂)

    Parameters
    ----------
    l1_ratio : float, default 0.5
        The weight of the Lasso term, from 0 (the group Lasso) to 1 (the Lasso).

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import SparseGroup
    >>> value(SparseGroup(l1_ratio=0.5), np.array([[3.0, 4.0, 0.0, 0.0]]), 1.0)
    8.5
    """

    l1_ratio: float = 0.5


@compiled
def _parts(penalty: SparseGroup, size: int, lam: float) -> tuple[float, float]:
    return lam * penalty.l1_ratio, lam * (1 - penalty.l1_ratio) * math.sqrt(size)


@value.register(SparseGroup)
def _value(penalty: SparseGroup, w: Floats, lam: float) -> float:
    return row_value(w, *_parts(penalty, w.shape[1], lam))


@prox.register(SparseGroup)
def _prox(penalty: SparseGroup, x: Floats, step: float, lam: float) -> Floats:
    return row_prox(x, *_parts(penalty, x.shape[1], step * lam))


@subdifferential_distance.register(SparseGroup)
def _distance(penalty: SparseGroup, w: Floats, gradient: Floats, lam: float) -> float:
    return row_distance(w, gradient, *_parts(penalty, w.shape[1], lam))


@dual_norm.register(SparseGroup)
def _dual_norm(penalty: SparseGroup, z: Floats) -> float:
    return row_dual_norm(z, *_parts(penalty, z.shape[1], 1.0))


conjugate.register(SparseGroup)(norm_conjugate)
