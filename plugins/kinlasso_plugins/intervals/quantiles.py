"""The distribution of standard scores as a short table, whose tails hold no single row's score."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from kinlasso.plugin import Floats, InputError

IN_TAIL = 10
"""Beyond each end of the table lie this many rows, or a third of them if that is fewer."""
MOST_KNOTS = 41


class Quantiles(NamedTuple):
    """The `values` of the scores at the probabilities Φ(`knots`), from `size` independent rows.

    Of each tail only the mean `excess` over the table's end is kept. A quantile in it is the farther of two:
    a normal tail's, and an exponential one's. As that mean is estimated from k rows, the latter predicts a
    Lomax distribution of shape k.
    """

    knots: Floats
    values: Floats
    excess: tuple[float, float]
    size: float

    @classmethod
    def of(cls, scores: Floats, weight: Floats, size: float) -> "Quantiles":
        order = np.argsort(scores)
        scores, weight, count = scores[order], weight[order], int(_in_tail(size))
        # As in conformal prediction, a new row falls below the i-th of n with the probability i/(n + 1).
        below = ((weight.cumsum() - weight / 2) / weight.sum() * size + 0.5) / (size + 1)
        inward = below[count - 1 : count + 1].mean(), 1 - below[::-1][count - 1 : count + 1].mean()
        edge = -special.ndtri(min(max((count + 0.5) / (size + 1), *inward), 0.45))
        knots = np.linspace(-edge, edge, int(np.clip(size // 4, 3, MOST_KNOTS)))
        values = np.interp(special.ndtr(knots), below, scores)
        excess = _mean_excess(values[0] - scores, weight), _mean_excess(scores - values[-1], weight)
        return cls(knots, values.round(3), excess, size)

    def of_level(self, level: float) -> Floats:
        """Return the lower end of the central interval of a level, the median, and the upper end."""
        if (1 - level) * (self.size + 1) < 1:
            raise InputError(
                f"A level of {level:g} is more than this model's {self.size:,.0f} independent held-out rows"
                " can show. Ask for a lower one, or fit more rows."
            )
        tail, shape = (1 - level) / 2, _in_tail(self.size)
        edge, outside = self.knots[-1], special.ndtr(self.knots[0])
        lomax = shape * ((outside / tail) ** (1 / shape) - 1)
        normal = (-special.ndtri(tail) - edge) / (stats.norm.pdf(edge) / outside - edge)
        beyond = max(lomax, normal, 0)
        inside = np.interp(special.ndtri([tail, 0.5, 1 - tail]), self.knots, self.values)
        return np.asarray(inside + beyond * np.array([-self.excess[0], 0, self.excess[1]]))


def _in_tail(size: float) -> float:
    return min(IN_TAIL, size // 3)


def _mean_excess(excess: Floats, weight: Floats) -> float:
    """Average the positive excesses. One that dwarfs the others is cut, or the mean would give it away."""
    if (beyond := excess > 0).sum() < 2:
        return 0.0
    capped = np.minimum(excess[beyond], 3 * np.sort(excess[beyond])[-2])
    return round(float(np.average(capped, weights=weight[beyond])), 3)
