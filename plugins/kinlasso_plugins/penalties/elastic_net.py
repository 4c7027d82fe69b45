"""The elastic net of Zou and Hastie."""

import math
from typing import NamedTuple

from kinlasso.plugin import (
    Bounds,
    Range,
    conjugate,
    declare,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)


@declare(
    convex=True,
    separable=True,
    hyperparameters={"l1_ratio": Range((0.5, 0.9), 0.05, 1)},
    bounds={"l1_ratio": Bounds(0, 1)},
)
class ElasticNet(NamedTuple):
    """The Lasso mixed with ridge, which keeps correlated features together.

    Its registered name is "elastic-net". For each coefficient,

        P(w; λ) = λ·(l1_ratio·|w| + (1 − l1_ratio)·w²/(2·y_scale))

    Parameters
    ----------
    l1_ratio : float, default 0.5
        The weight of the Lasso term, from 0 (ridge) to 1 (the Lasso).
    y_scale : float, default 1.0
        The unit of y. The estimators set it to a robust standard deviation of y.

    Examples
    --------
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import ElasticNet
    >>> value(ElasticNet(l1_ratio=0.5), 4.0, 1.0)
    6.0
    """

    l1_ratio: float = 0.5
    y_scale: float = 1.0


@value.register(ElasticNet)
def _value(penalty: ElasticNet, w: float, lam: float) -> float:
    return lam * (penalty.l1_ratio * abs(w) + (1 - penalty.l1_ratio) * w * w / (2 * penalty.y_scale))


@prox.register(ElasticNet)
def _prox(penalty: ElasticNet, x: float, step: float, lam: float) -> float:
    l1, ridge = lam * penalty.l1_ratio, lam * (1 - penalty.l1_ratio) / penalty.y_scale
    return (x - min(max(x, -step * l1), step * l1)) / (1 + step * ridge)


@subdifferential_distance.register(ElasticNet)
def _distance(penalty: ElasticNet, w: float, gradient: float, lam: float) -> float:
    l1, ridge = lam * penalty.l1_ratio, lam * (1 - penalty.l1_ratio) / penalty.y_scale
    return max(abs(gradient) - l1, 0.0) if w == 0 else abs(gradient + math.copysign(l1, w) + ridge * w)


@conjugate.register(ElasticNet)
def _conjugate(penalty: ElasticNet, z: float, lam: float) -> float:
    l1, ridge = lam * penalty.l1_ratio, lam * (1 - penalty.l1_ratio) / penalty.y_scale
    if abs(z) <= l1:
        return 0.0
    return (abs(z) - l1) ** 2 / (2 * ridge) if ridge > 0 else math.inf


@dual_norm.register(ElasticNet)
def _dual_norm(penalty: ElasticNet, z: float) -> float:
    if z == 0:
        return 0.0
    return abs(z) / penalty.l1_ratio if penalty.l1_ratio > 0 else math.inf
