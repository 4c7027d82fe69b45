"""How well predictions match outcomes, in each family's own terms."""

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.risk_sets import RiskSets, at_risk

ERRORS: dict[Outcome, str] = {
    "real": "mean squared error",
    "count": "deviance",
    "binary": "log loss",
    "classes": "log loss",
    "survival": "deviance",
    "proportion": "log loss",
}
TIED = 1e-9
"""Predictions that differ by no more than this share of their size are equal but for rounding."""


def row_errors(
    outcome: Outcome, y: Floats, predicted: Floats, weight: Floats, stratum: Ints, efron: bool = False
) -> Floats:
    """Return each observation's term of the error in `ERRORS`. Risk sets lie within strata."""
    if outcome == "real":
        return np.asarray((y[:, 0] - predicted) ** 2)
    if outcome == "count":
        return np.asarray(2 * special.kl_div(y[:, 0], predicted))
    if outcome == "proportion":
        failure, success = np.log(np.maximum([1 - predicted, predicted], 1e-15))
        return np.asarray(-y[:, 0] * success - (1 - y[:, 0]) * failure)
    if outcome != "survival":
        return np.asarray(-np.log(np.maximum(predicted[np.arange(len(y)), y[:, 0].astype(np.intp)], 1e-15)))
    errors = np.zeros(len(y))
    for rows in partition(stratum):
        risk_sets, failed = RiskSets.of(y[rows], predicted[rows], weight[rows]), rows[y[rows, 1] > 0]
        level = risk_sets.levels(efron)[np.searchsorted(risk_sets.times, y[failed, 0])]
        errors[failed] = 2 * (level - predicted[failed])
    return errors


def scores(outcome: Outcome, y: Floats, predicted: Floats, weight: Floats, stratum: Ints) -> dict[str, float]:
    """Return the family's other measures, for which higher is better, or NaN where they are undefined."""
    if outcome in ("binary", "proportion"):
        # Near 1, a lone probability has too few digits left to tell its log odds.
        sides = predicted.T if outcome == "binary" else np.array([(1 - predicted).clip(1e-6), predicted])
        failure, success = np.log(sides.clip(1e-300))
        return {"AUC": _share(weight, *ranked_classes(y[:, 0], success - failure, weight, stratum))}
    if outcome == "classes":
        return {"accuracy": float(np.average(predicted.argmax(axis=1) == y[:, 0], weights=weight))}
    return {"concordance": concordance(y, predicted, weight, stratum)} if outcome == "survival" else {}


def concordance(y: Floats, risk: Floats, weight: Floats, stratum: Ints) -> float:
    """Return Harrell's C, the proportion of comparable pairs within strata that `risk` orders rightly."""
    return _share(weight, *ranked_times(y, risk, weight, stratum))


def ranked_classes(y: Floats, risk: Floats, weight: Floats, stratum: Ints) -> tuple[Floats, Floats]:
    """Return, for each row, the weight of its partners that `risk` orders rightly, and of all its partners.

    A pair is a success and a failure of one stratum, and a tie counts half. y is the share of successes.
    """
    right, pairs = np.zeros((2, len(y)))
    for rows in partition(stratum):
        rank, share = ranks(risk[rows]), y[rows]
        successes, failures = (np.bincount(rank, weight[rows] * side) for side in (share, 1 - share))
        below, above = np.cumsum(failures) - failures / 2, np.cumsum(successes[::-1])[::-1] - successes / 2
        right[rows] = share * below[rank] + (1 - share) * above[rank]
        pairs[rows] = share * failures.sum() + (1 - share) * successes.sum()
    return right, pairs


def ranked_times(y: Floats, risk: Floats, weight: Floats, stratum: Ints) -> tuple[Floats, Floats]:
    """Return the same as `ranked_classes`, for pairs of an event and a row at risk that outlives it."""
    right, pairs = np.zeros((2, len(y)))
    for rows in partition(stratum):
        rows = rows[np.lexsort((-y[rows, 1], y[rows, 0]))]
        rank, failed = ranks(risk[rows]), y[rows, 1] > 0
        times, (low, high) = y[rows[failed], 0], at_risk(y[rows], y[rows[failed], 0])
        high[failed] = np.searchsorted(times, times)  # Events at one time are no pair.
        lower, total = _weight_below(rank[failed], weight[rows[failed]], low, high, rank)
        right[rows], pairs[rows] = total - lower, total
        # An event's partners are the rows whose slice ends after it, less those whose slice starts after it.
        place, later = np.arange(len(times)), np.zeros((2, len(times)))
        for edge, sign in [(high, 1), (low, -1)][: 1 + low.any()]:
            order = np.argsort(edge, kind="stable")
            first, last = np.searchsorted(edge[order], place, side="right"), np.full(len(times), len(rows))
            later += sign * _weight_below(rank[order], weight[rows[order]], first, last, rank[failed])
        right[rows[failed]] += later[0]
        pairs[rows[failed]] += later[1]
    return right, pairs


def ranks(predicted: Floats, unit: float = 1.0) -> Ints:
    """Number predictions from the lowest, and give those that differ only by rounding the same number.

    A prediction near 0 may be the difference of large terms, so its size counts as at least `unit`.
    """
    values, place = np.unique(predicted, return_inverse=True)
    size = np.minimum(abs(values[:-1]), abs(values[1:])).clip(unit)
    return np.asarray(np.r_[0, np.cumsum(np.diff(values) > TIED * size)][place])


def partition(labels: Ints) -> list[Ints]:
    """Return the positions of each distinct label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _share(weight: Floats, right: Floats, pairs: Floats) -> float:
    return float(weight @ right / total) if (total := weight @ pairs) > 0 else np.nan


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
