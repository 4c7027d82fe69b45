"""Anderson acceleration of Newton steps whose model has only the Hessian's diagonal.

Where rows or classes are coupled, as in a Cox model's risk sets, such steps fall short in a few directions.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats

MEMORY = 6


class Target(NamedTuple):
    """The end of a Newton step, with fields shaped as in an `Iterate`."""

    coef: Floats
    intercept: Floats
    eta: Floats


class Anderson:
    """Anderson acceleration over the last few steps at one λ."""

    def __init__(self, centre: Floats) -> None:
        self._centre = centre
        """The centre is subproblems × coordinates."""
        self.targets: deque[Target] = deque(maxlen=MEMORY)
        self._steps: deque[Floats] = deque(maxlen=MEMORY)

    def shares(self, coef: Floats, target: Target) -> Floats:
        """Record a step from `coef`, and return the earlier targets' shares, targets × subproblems.

        The mix is the one whose steps cancel best, among targets with the newest one's zeros and signs.
        A subproblem gets none if that would turn back or change a sign.
        """
        self.targets.append(target)
        self._steps.append((target.coef - coef).reshape(self._centre.shape))
        apart = np.array([known.coef.reshape(self._centre.shape) for known in self.targets]) - self._centre
        signs = np.sign(apart)
        usable = (signs == signs[-1]).all(axis=2).T
        steps = np.stack(self._steps, axis=1) * usable[:, :, None]
        products = steps @ steps.transpose(0, 2, 1)
        products += (1e-10 * products + 1e-200) * np.eye(len(signs))
        shares = np.linalg.solve(products, 1.0 * usable[:, :, None])[:, :, 0].T
        shares /= shares.sum(axis=0)
        change = np.einsum("it,itj->tj", shares, apart - apart[-1])
        onward = np.einsum("tj,tj->t", steps[:, -1] + change, steps[:, -1]) > 0
        return np.where(onward & (np.sign(apart[-1] + change) == signs[-1]).all(axis=1), shares, 0)[:-1]
