"""Harrell's concordance, in O(n log n) time, with weights and late entry."""

import numpy as np

from kinlasso.plugin import Estimate, Floats, HeldOut, Ints, partition
from kinlasso_plugins.families.measures import ranks, share_in_order
from kinlasso_plugins.families.survival.risk_sets import at_risk


def concordance(rows: HeldOut) -> Estimate:
    """Return Harrell's C. A pair is an event and a row of its stratum that is at risk and outlives it."""
    right, pairs = np.zeros((2, len(rows.y)))
    for own in partition(rows.stratum):
        own = own[np.lexsort((-rows.y[own, 1], rows.y[own, 0]))]
        right[own], pairs[own] = _partners(rows.y[own], ranks(rows.eta[own, 0]), rows.weight[own])
    return share_in_order(rows, right, pairs)


def _partners(y: Floats, rank: Ints, weight: Floats) -> Floats:
    """Return the weight of each row's partners that are ranked rightly, with ties halved, and of all of them.

    The rows are sorted by time, with the events of each time first.
    """
    failed = y[:, 1] > 0
    times = y[failed, 0]
    low, high = at_risk(y, times)
    high[failed] = np.searchsorted(times, times)  # Events at one time are no pair.
    lower, total = _weight_below(rank[failed], weight[failed], low, high, rank)
    partners = np.array([total - lower, total])
    # An event's partners are the rows whose slice ends after it, less those whose slice starts after it.
    place, last = np.arange(len(times)), np.full(len(times), len(y))
    for edge, sign in [(high, 1), (low, -1)][: 1 + low.any()]:
        order = np.argsort(edge, kind="stable")
        first = np.searchsorted(edge[order], place, side="right")
        partners[:, failed] += sign * _weight_below(rank[order], weight[order], first, last, rank[failed])
    return partners


def _weight_below(rank: Ints, weight: Floats, low: Ints, high: Ints, bound: Ints) -> Floats:
    """Return the weight in each slice `low:high` that ranks below its bound, with ties halved, and all of it.

    This is a wavelet matrix, which takes O(n log n): each bit of the ranks splits the items in two, and every
    slice follows the items that agree with its bound so far.
    """

    def between(values: Floats) -> Floats:
        running = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(running[high] - running[low])

    below, total = np.zeros(len(bound)), between(weight)
    for bit in reversed(range(int(max(rank.max(initial=0), bound.max(initial=0))).bit_length())):
        clear, over = (rank & 1 << bit) == 0, (bound & 1 << bit) > 0
        below += over * between(weight * clear)
        count = np.concatenate([[0], np.cumsum(clear)])
        low, high = (np.where(over, count[-1] + end - count[end], count[end]) for end in (low, high))
        order = np.argsort(~clear, kind="stable")
        rank, weight = rank[order], weight[order]
    return np.array([below + between(weight) / 2, total])
