"""The prox of any penalty as a problem applies it: around a centre, and under w ≥ 0."""

import math
from typing import Any

import numpy as np

from kinlasso.plugin import Floats, Generic, Penalty, prox, sliced, traits, value


@Generic
def shifted_prox(penalty: Penalty, x: Any, centre: Any, step: float, lam: float, nonnegative: bool) -> Any:
    """Return the w that minimises ½‖w − x‖² + step·P(w − centre; λ), among w ≥ 0 if `nonnegative`.

    `x` and `centre` are numbers if the penalty is separable, and blocks otherwise. λ may be infinite.
    """


@Generic
def block_prox(
    penalty: Penalty, x: Floats, centre: Floats, step: float, lam: float, nonnegative: bool
) -> Any:
    """Apply `shifted_prox` to a block, whether or not the penalty is separable."""


@shifted_prox.when(lambda kind: traits(kind).separable and traits(kind).convex)
def _clipped(penalty: Penalty, x: float, centre: float, step: float, lam: float, nonnegative: bool) -> Any:
    w = centre if lam == math.inf else centre + prox(penalty, x - centre, step, lam)
    return max(w, 0.0) if nonnegative else w


@shifted_prox.when(lambda kind: traits(kind).separable)
def _best_feasible(
    penalty: Penalty, x: float, centre: float, step: float, lam: float, nonnegative: bool
) -> Any:
    if lam == math.inf:
        return max(centre, 0.0) if nonnegative else centre
    w = centre + prox(penalty, x - centre, step, lam)
    if w >= 0 or not nonnegative:
        return w
    # The bound competes with the other local minima of a folded concave penalty: on its steep part,
    # which starts at the centre, and on its flat part.
    steep = x - min(max(x - centre, -step * lam), step * lam)
    best, least = 0.0, math.inf
    for w in (0.0, max(centre, 0.0), max(steep, 0.0), max(x, 0.0)):
        objective = 0.5 * (w - x) ** 2 + step * value(penalty, w - centre, lam)
        if objective < least:
            best, least = w, objective
    return best


@block_prox.when(lambda kind: not traits(kind).separable)
@shifted_prox.when(lambda kind: True)
def _by_multipliers(
    penalty: Penalty, x: Floats, centre: Floats, step: float, lam: float, nonnegative: bool
) -> Floats:
    """Clipping a block's prox is wrong, so find the constraint's multipliers by accelerated ascent.

    The first guess is exact where the centre is 0 and the penalty ignores signs.
    """
    rows, columns = x.shape
    w, point = np.empty((rows, columns)), np.empty((rows, columns))
    push, ahead = np.zeros((rows, columns)), np.zeros((rows, columns))
    size = 0.0
    for i in range(rows):
        for j in range(columns):
            size = max(size, abs(x[i, j]), abs(centre[i, j]))
            if nonnegative and centre[i, j] == 0:
                push[i, j] = ahead[i, j] = max(-x[i, j], 0.0)
            point[i, j] = x[i, j] - centre[i, j] + ahead[i, j]
            w[i, j] = max(centre[i, j], 0.0) if nonnegative else centre[i, j]
    if lam == math.inf:
        return w

    run = 0
    for _ in range(20_000):
        moved = prox(penalty, point, step, lam)
        change = progress = 0.0
        for i in range(rows):
            for j in range(columns):
                w[i, j] = centre[i, j] + moved[i, j]
                if nonnegative:
                    new = max(ahead[i, j] - w[i, j], 0.0)
                    change = max(change, abs(new - ahead[i, j]))
                    progress += (new - ahead[i, j]) * (new - push[i, j])
                    ahead[i, j], push[i, j] = new + run / (run + 3) * (new - push[i, j]), new
                    point[i, j] = x[i, j] - centre[i, j] + ahead[i, j]
                    w[i, j] = 0.0 if new > 0 else max(w[i, j], 0.0)
        if change <= 1e-13 * size:
            break
        run = run + 1 if progress > 0 else 0
    return w


@block_prox.when(lambda kind: traits(kind).separable)
def _prox_by_entry(
    penalty: Penalty, x: Floats, centre: Floats, step: float, lam: float, nonnegative: bool
) -> Floats:
    w = np.empty(x.shape)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            w[i, j] = shifted_prox(sliced(penalty, (i, j)), x[i, j], centre[i, j], step, lam, nonnegative)
    return w
