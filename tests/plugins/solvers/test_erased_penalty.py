"""Penalties behind function pointers: each gets its own methods and fields, and no driver of its own."""

from typing import NamedTuple

import numpy as np
from numba.core import event

from kinlasso import regularization_path
from kinlasso.plugin import declare, prox, value


@declare(convex=True, separable=True)
class Tilted(NamedTuple):
    flipped: bool
    factor: float


@value.register(Tilted)
def _value(penalty, w, lam):
    return lam * abs(w) * (1 / penalty.factor if penalty.flipped else penalty.factor)


@prox.register(Tilted)
def _prox(penalty, x, step, lam):
    level = step * value(penalty, 1.0, lam)
    return x - min(max(x, -level), level)


def test_a_new_penalty_is_solved_with_its_own_fields_and_without_compiling_the_driver():
    y = np.array([3.0, -2.0, 0.5, 1.0])
    X = 2 * np.eye(4)  # XᵀX/n is the identity, so the solution is Xᵀy/n, soft-thresholded.
    regularization_path(X, y, [0.2], fit_intercept=False)
    with event.install_recorder("numba:compile") as compiles:
        for penalty, level in (Tilted(False, 2.0), 0.4), (Tilted(True, 2.0), 0.1):
            path = regularization_path(X, y, [0.2], penalty=penalty, fit_intercept=False)
            np.testing.assert_allclose(path.coef.ravel(), y / 2 - np.clip(y / 2, -level, level), atol=1e-6)
    assert not [e for _, e in compiles.buffer if e.data["dispatcher"].__name__ == "follow_path"]
