"""Zhang's minimax concave penalty."""

import math
from typing import NamedTuple

from kinlasso.plugin import Bounds, Range, declare, dual_norm, prox, subdifferential_distance, value


@declare(
    separable=True,
    hyperparameters={"mcp_gamma": Range((3.0, 10.0), 1.5, 30, log=True)},
    bounds={"mcp_gamma": Bounds(1, strict=True)},
)
class MCP(NamedTuple):
    """The minimax concave penalty, which does not shrink large coefficients.

    Its registered name is "mcp". Its slope falls linearly from λ at 0 to zero at |w| = γλ:

        P(w; λ) = λ·|w| − w²/(2γ)    if |w| ≤ γλ
                  γλ²/2              otherwise

    Parameters
    ----------
    mcp_gamma : float, default 3.0
        γ, which must be above 1. As it grows, the penalty approaches the Lasso.

    Examples
    --------
    >>> from kinlasso.plugin import prox
    >>> from kinlasso_plugins.penalties import MCP
    >>> [prox(MCP(mcp_gamma=2.0), x, 1.0, 1.0) for x in (0.5, 1.5, 3.0)]
    [0.0, 1.0, 3.0]
    """

    mcp_gamma: float = 3.0


@value.register(MCP)
def _value(penalty: MCP, w: float, lam: float) -> float:
    size = min(abs(w), penalty.mcp_gamma * lam)
    return size * (lam - size / (2 * penalty.mcp_gamma))


@prox.register(MCP)
def _prox(penalty: MCP, x: float, step: float, lam: float) -> float:
    gamma = penalty.mcp_gamma
    if step >= gamma:  # Concave up to γλ, so the minimum is at 0 or on the flat part.
        return x if abs(x) > lam * math.sqrt(step * gamma) else 0.0
    if abs(x) >= gamma * lam:
        return x
    return (x - min(max(x, -step * lam), step * lam)) / (1 - step / gamma)


@subdifferential_distance.register(MCP)
def _distance(penalty: MCP, w: float, gradient: float, lam: float) -> float:
    slope = max(lam - abs(w) / penalty.mcp_gamma, 0.0)
    return max(abs(gradient) - lam, 0.0) if w == 0 else abs(gradient + math.copysign(slope, w))


@dual_norm.register(MCP)
def _dual_norm(penalty: MCP, z: float) -> float:
    return abs(z)
