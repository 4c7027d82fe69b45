"""The measures of each family, on the rows of one task or within several."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from kinlasso._analysis.evaluate import calibration, survival
from kinlasso._analysis.evaluate.held_out import Estimate, HeldOut
from kinlasso._data.arrays import Floats
from kinlasso._model.measures import ranked_classes, ranked_times
from kinlasso._model.prediction import mean


def measures(rows: HeldOut, time: float) -> dict[str, Estimate]:
    """Return each measure by its name. `time` is the horizon of a survival outcome."""
    with np.errstate(all="ignore"):  # What the rows leave undefined is NaN.
        found = dict(_accuracy(rows, time))
        if rows.outcome == "classes":
            return found | {"calibration_slope": _over_classes(rows, calibration.slope)}
        return found | {
            "calibration_intercept": calibration.intercept(rows, time),
            "calibration_slope": calibration.slope(rows),
        }


def one_against_rest(rows: HeldOut, k: int) -> HeldOut:
    """Return the binary outcome of being in class k."""

    def log_odds(eta: Floats) -> Floats:
        return np.asarray(eta[:, [k]] - special.logsumexp(np.delete(eta, k, axis=1), axis=1, keepdims=True))

    y, eta = (rows.y == k).astype(np.float64), log_odds(rows.eta)
    return replace(rows, outcome="binary", y=y, eta=eta, offset=log_odds(rows.offset))


def _accuracy(rows: HeldOut, time: float) -> Iterator[tuple[str, Estimate]]:
    if rows.outcome == "survival":
        yield "concordance", _share(rows, *ranked_times(rows.y, rows.eta[:, 0], rows.weight, rows.stratum))
        if not rows.y[:, 2:].any():  # A row that starts late is not a person followed from time 0.
            yield "brier", survival.brier(rows, time)
        return
    y, predicted = rows.y[:, 0], mean(rows.outcome, rows.eta)
    usual = {"real": "mse", "count": "deviance"}.get(rows.outcome, "log_loss")
    name = {"squared": "mse", "absolute": "mae"}.get(rows.response.error or "", usual)
    yield name, _positive(rows, rows.errors(rows.task))
    if rows.outcome in ("real", "count") and name != "mse":
        yield "mse", _positive(rows, (y - predicted) ** 2)
    if rows.outcome == "real":
        errors = ((y - predicted) / rows.scale) ** 2
        yield "r2", _explained(rows, errors, (rows.centred(y, rows.task) / rows.scale) ** 2)
    elif rows.outcome == "classes":
        yield "auc", _over_classes(rows, _auc)
        own = predicted[np.arange(len(y)), y.astype(np.intp)]
        yield "brier", _positive(rows, 1 - 2 * own + (predicted**2).sum(axis=1))
        yield "accuracy", rows.average(1.0 * (predicted.argmax(axis=1) == y))._replace(link="logit")
    elif rows.outcome != "count":
        yield "auc", _auc(rows)
        chance = special.expit(rows.eta[:, 0])
        yield "brier", _positive(rows, y * (1 - chance) ** 2 + (1 - y) * chance**2)


def _positive(rows: HeldOut, errors: Floats) -> Estimate:
    return rows.average(errors)._replace(link="log")


def _explained(rows: HeldOut, errors: Floats, spread: Floats) -> Estimate:
    total = rows.weight @ spread
    if not total > 1e-24 * rows.weight @ (rows.y[:, 0] / rows.scale) ** 2:
        return rows.undefined()
    left = float(rows.weight @ errors / total)
    return Estimate(1 - left, (left * spread - errors) / total, "r2")


def _auc(rows: HeldOut) -> Estimate:
    return _share(rows, *ranked_classes(rows.y[:, 0], rows.eta[:, 0], rows.weight, rows.stratum))


def _share(rows: HeldOut, right: Floats, pairs: Floats) -> Estimate:
    """Return the share of pairs that are in the right order. Each pair is counted by both of its rows."""
    if not (total := rows.weight @ pairs) > 0:
        return rows.undefined()
    value = float(np.clip(rows.weight @ right / total, 0, 1))
    return Estimate(value, 2 * (right - value * pairs) / total, "logit")


def _over_classes(rows: HeldOut, measure: Callable[[HeldOut], Estimate]) -> Estimate:
    """Average a measure of each class against the rest, over the classes for which it is defined."""
    each = (measure(one_against_rest(rows, k)) for k in range(rows.eta.shape[1]))
    if not (defined := [one for one in each if not np.isnan(one.value)]):
        return rows.undefined()
    values, influences, links = zip(*defined, strict=True)
    return Estimate(float(np.mean(values)), np.mean(influences, axis=0), links[0])
