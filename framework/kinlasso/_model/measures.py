"""How well predictions match outcomes, in each family's own terms."""

import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.risk_sets import RiskSets

ERRORS: dict[Outcome, str] = {
    "real": "mean squared error",
    "count": "deviance",
    "binary": "log loss",
    "classes": "log loss",
    "survival": "deviance",
    "proportion": "log loss",
}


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
    for rows in _by_stratum(stratum, y[:, 0]):
        risk_sets, failed = RiskSets.of(y[rows], predicted[rows], weight[rows]), rows[y[rows, 1] > 0]
        level = risk_sets.levels(efron)[np.searchsorted(risk_sets.times, y[failed, 0])]
        errors[failed] = 2 * (level - predicted[failed])
    return errors


def scores(outcome: Outcome, y: Floats, predicted: Floats, weight: Floats, stratum: Ints) -> dict[str, float]:
    """Return the family's other measures, for which higher is better, or NaN where they are undefined."""
    if outcome == "binary":
        defined = np.ptp(y) > 0
        return {"AUC": roc_auc_score(y[:, 0], predicted[:, 1], sample_weight=weight) if defined else np.nan}
    if outcome == "proportion":  # Each row is its failures and its successes.
        labels, shares = np.repeat([[0.0], [1.0]], len(y), axis=0), np.r_[1 - y[:, 0], y[:, 0]]
        both = np.tile(np.c_[1 - predicted, predicted], (2, 1))
        return scores(
            "binary", labels[shares > 0], both[shares > 0], (shares * np.tile(weight, 2))[shares > 0], stratum
        )
    if outcome == "classes":
        return {"accuracy": float(np.average(predicted.argmax(axis=1) == y[:, 0], weights=weight))}
    return {"concordance": concordance(y, predicted, weight, stratum)} if outcome == "survival" else {}


def concordance(y: Floats, risk: Floats, weight: Floats, stratum: Ints) -> float:
    """Return Harrell's C, the proportion of comparable pairs within strata that `risk` orders rightly."""
    right = pairs = 0.0
    for rows in _by_stratum(stratum, y[:, 0]):
        time, event, *start = y[rows].T
        failed = np.flatnonzero(event)
        for part in np.array_split(failed, 1 + len(failed) * len(rows) // 2**22):
            later = (time > time[part, None]) | ((time == time[part, None]) & (event == 0))
            if start:
                later &= start[0] < time[part, None]
            mass = later * weight[rows] * weight[rows[part], None]
            right += np.sum(mass * (np.sign(risk[rows[part], None] - risk[rows]) + 1)) / 2
            pairs += mass.sum()
    return float(right / pairs) if pairs else np.nan


def _by_stratum(stratum: Ints, time: Floats) -> list[Ints]:
    order = np.lexsort((time, stratum))
    return np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
