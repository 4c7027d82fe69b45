"""The order of predictions, and the share of pairs that they put in the right order."""

import numpy as np

from kinlasso.plugin import Estimate, Floats, HeldOut, Ints

TIED = 1e-9
"""Predictions that differ by no more than this share of their size are equal but for rounding."""
LEAST_MEAN = 1e-3
"""A probability or a count that is smaller than this is rounded as if it were this large."""


def ranks(predicted: Floats, unit: float = 1.0) -> Ints:
    """Number predictions from the lowest, and give those that differ only by rounding the same number.

    A prediction near 0 may be the difference of large terms, so its size counts as at least `unit`.
    """
    values, place = np.unique(predicted, return_inverse=True)
    size = np.minimum(abs(values[:-1]), abs(values[1:])).clip(unit)
    return np.asarray(np.r_[0, np.cumsum(np.diff(values) > TIED * size)][place])


def share_in_order(rows: HeldOut, right: Floats, pairs: Floats) -> Estimate:
    """Return the share of pairs that are in the right order.

    Each row gives the weight of its partners that are ordered rightly, and of all its partners. So each pair
    is counted by both of its rows.
    """
    if not (total := rows.weight @ pairs) > 0:
        return rows.undefined
    value = float(np.clip(rows.weight @ right / total, 0, 1))
    return Estimate(value, 2 * (right - value * pairs) / total, "logit")
