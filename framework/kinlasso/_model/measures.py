"""How well predictions match outcomes, in each family's own terms."""

import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.traits import Outcome

ERRORS: dict[Outcome, str] = {
    "real": "mean squared error",
    "count": "deviance",
    "binary": "log loss",
    "classes": "log loss",
    "survival": "deviance",
}


def row_errors(outcome: Outcome, y: Floats, predicted: Floats, weight: Floats, stratum: Ints) -> Floats:
    """Return each observation's term of the error in `ERRORS`. Risk sets lie within strata."""
    if outcome == "real":
        return np.asarray((y[:, 0] - predicted) ** 2)
    if outcome == "count":
        return np.asarray(2 * special.kl_div(y[:, 0], predicted))
    if outcome != "survival":
        return np.asarray(-np.log(np.maximum(predicted[np.arange(len(y)), y[:, 0].astype(np.intp)], 1e-15)))
    errors = np.empty(len(y))
    for rows in _by_stratum(stratum, y[:, 0]):
        time, event = y[rows].T
        log_risk = np.logaddexp.accumulate((predicted[rows] + np.log(weight[rows]))[::-1])[::-1]
        _, first, tie = np.unique(time, return_index=True, return_inverse=True)
        tied = np.bincount(tie, weight[rows] * event)[tie]
        errors[rows] = 2 * (event * (log_risk[first][tie] - predicted[rows]) - special.xlogy(event, tied))
    return errors


def scores(outcome: Outcome, y: Floats, predicted: Floats, weight: Floats, stratum: Ints) -> dict[str, float]:
    """Return the family's other measures, for which higher is better, or NaN where they are undefined."""
    if outcome == "binary":
        defined = np.ptp(y) > 0
        return {"AUC": roc_auc_score(y[:, 0], predicted[:, 1], sample_weight=weight) if defined else np.nan}
    if outcome == "classes":
        return {"accuracy": float(np.average(predicted.argmax(axis=1) == y[:, 0], weights=weight))}
    return {"concordance": concordance(y, predicted, weight, stratum)} if outcome == "survival" else {}


def concordance(y: Floats, risk: Floats, weight: Floats, stratum: Ints) -> float:
    """Return Harrell's C, the proportion of comparable pairs within strata that `risk` orders rightly."""
    right = pairs = 0.0
    for rows in _by_stratum(stratum, y[:, 0]):
        time, event = y[rows].T
        failed = np.flatnonzero(event)
        for part in np.array_split(failed, 1 + len(failed) * len(rows) // 2**22):
            later = (time > time[part, None]) | ((time == time[part, None]) & (event == 0))
            mass = later * weight[rows] * weight[rows[part], None]
            right += np.sum(mass * (np.sign(risk[rows[part], None] - risk[rows]) + 1)) / 2
            pairs += mass.sum()
    return float(right / pairs) if pairs else np.nan


def _by_stratum(stratum: Ints, time: Floats) -> list[Ints]:
    order = np.lexsort((time, stratum))
    return np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
