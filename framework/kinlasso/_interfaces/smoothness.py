"""The test that a loss has a continuous gradient, on which every solver relies."""

from functools import lru_cache

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits

_INTERVALS, _HALVINGS = 150, 30


def roughness(loss: Loss) -> str | None:
    """Say where the gradient of a loss on single rows jumps, or return None if no jump is found."""
    kind = traits(loss)
    plain = all(np.isscalar(field) for field in loss)
    cls: type = type(loss)
    return _find_jump(cls, loss) if kind.separable and plain and not kind.least_squares else None


@lru_cache(maxsize=256)
def _find_jump(kind: type, loss: Loss) -> str | None:
    """Halve many intervals of η toward their steeper side. A smooth gradient's rise then vanishes."""
    domain = traits(kind).domain
    unit = getattr(loss, "y_scale", 1.0) if traits(kind).in_units_of_y else 1.0
    values = [0.0, 1.0] if traits(kind).outcome == "binary" else [0.0, 0.7 * unit, 2.0 * unit]
    if not (values := [y for y in values if domain is None or y in domain]):
        return None
    edges = unit * (np.linspace(-6, 8, _INTERVALS + 1) + 0.0123)
    y = np.repeat(values, _INTERVALS)
    low, high, n = np.resize(edges[:-1], len(y)), np.resize(edges[1:], len(y)), len(y)
    X, rows, bounds = np.zeros((n, 1)), np.arange(n), np.array([0, n])
    data = Tasks(X, rows, bounds, y[:, None].copy(), np.ones(n), np.zeros((1, n)), np.arange(2))

    def slope(eta: Floats) -> Floats:
        return np.asarray(losses(loss, data, eta[None]).gradient[0])

    with np.errstate(invalid="ignore"):
        left, right = slope(low), slope(high)
        size = abs(left) + abs(right)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            at = slope(middle)
            lower = abs(at - left) > abs(right - at)
            low, left = np.where(lower, [low, left], [middle, at])
            high, right = np.where(lower, [middle, at], [high, right])
        # Where the gradient has died away, all that is left of it is the rounding of larger terms.
        rounding = 1e-12 * size.max(initial=0, where=np.isfinite(size))
        jumps = np.flatnonzero(abs(right - left) > 1e-3 * size + rounding)
    if not len(jumps):
        return None
    k = jumps[0]
    return (
        f"the loss {kind.__name__} is not smooth: at y = {y[k]:.3g} and η = {round(low[k], 9) + 0:.3g} its"
        f" derivative jumps from {left[k]:.3g} to {right[k]:.3g}. Round off the kink, as Huber's loss does"
    )
