"""Anderson acceleration of Newton steps whose model has only the Hessian's diagonal.

Where rows or classes are coupled, as in a Cox model's risk sets, such steps fall short in a few directions.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats

MEMORY = 6


class Target(NamedTuple):
    """Where a step leads, shaped as in a `Point`."""

    coef: Floats
    intercept: Floats
    eta: Floats


class Mixer:
    """The last few steps at one λ."""

    def __init__(self, centre: Floats) -> None:
        self._centre = centre
        """Teams × coordinates."""
        self.targets: deque[Target] = deque(maxlen=MEMORY)
        self._steps: deque[Floats] = deque(maxlen=MEMORY)

    def shares(self, coef: Floats, target: Target) -> Floats:
        """Note a step from `coef`. Returns each earlier target's share in the mix, targets × teams.

        It is the mix whose steps cancel best, of the targets with the newest one's zeros and signs. A team
        gets none if that would turn back or change a sign.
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
