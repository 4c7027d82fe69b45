"""The measures of two classes, of a proportion, and of several classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from kinlasso.plugin import (
    Bools,
    CalibrationCurve,
    Estimate,
    Floats,
    HeldOut,
    Ints,
    Measures,
    StoredFamily,
    partition,
)
from kinlasso_plugins.families.likelihoods import BinomialLikelihood, logistic_intercept
from kinlasso_plugins.families.measures import curve, on_usual_scale, ranks, share_in_order, slope

_WORST = -np.log(1e-15)
"""No row's log loss counts as more than this."""
_MOST_CURVES = 6


@dataclass
class BinaryMeasures(Measures):
    """The log loss, the AUC, the Brier score and logistic calibration. y may be a share of successes."""

    stored: StoredFamily
    error = "log loss"

    def predictions(self, rows: HeldOut) -> Floats:
        return np.asarray(special.expit(self._about_event(rows).eta[:, 0]))

    def errors(self, rows: HeldOut) -> Floats:
        failure, success = np.minimum(-self.stored.log_probabilities(rows.eta), _WORST).T
        return np.asarray(rows.y[:, 0] * success + (1 - rows.y[:, 0]) * failure)

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        event, chance = self._about_event(rows), self.predictions(rows)
        y = event.y[:, 0]
        return {
            "log_loss": rows.average(self.errors(rows), "log"),
            "auc": _auc(event),
            "brier": rows.average(y * (1 - chance) ** 2 + (1 - y) * chance**2, "log"),
            "calibration_intercept": _intercept(event),
            "calibration_slope": _slope(event),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        quantity = "probability" if rows.event is None else f"probability of {rows.event}"
        return [_curve(self._about_event(rows), quantity)]

    def scores(self, rows: HeldOut) -> dict[str, float]:
        return {"AUC": _auc(self._about_event(rows)).value}

    def cases(self, rows: HeldOut) -> list[Bools]:
        return [rows.y[:, 0] > 0, rows.y[:, 0] < 1]

    def _about_event(self, rows: HeldOut) -> HeldOut:
        """Return the rows with y the share of the event, and η its log odds."""
        rows = on_usual_scale(rows, self.stored)
        if rows.classes and rows.event == rows.classes[0]:
            return replace(rows, y=1 - rows.y, eta=-rows.eta, offset=-rows.offset)
        return rows


@dataclass
class ClassMeasures(Measures):
    """The log loss, the Brier score and the accuracy, and the mean AUC and slope of some dichotomies."""

    stored: StoredFamily
    error = "log loss"

    def dichotomies(self, rows: HeldOut) -> dict[str, Bools]:
        """Return the sets of classes to judge against the rest, as masks by their titles: here each class."""
        return dict(zip(map(str, rows.classes), np.eye(len(rows.classes), dtype=bool), strict=True))

    def predictions(self, rows: HeldOut) -> Floats:
        return np.exp(self._log_probabilities(rows))

    def errors(self, rows: HeldOut) -> Floats:
        own = np.take_along_axis(self._log_probabilities(rows), _codes(rows)[:, None], axis=1)
        return np.asarray(np.minimum(-own[:, 0], _WORST))

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        chance, sides = self.predictions(rows), [side for _, side in self._as_binary(rows)]
        own = chance[np.arange(len(chance)), _codes(rows)]
        return {
            "log_loss": rows.average(self.errors(rows), "log"),
            "auc": _mean_of(_auc, sides),
            "brier": rows.average(1 - 2 * own + (chance**2).sum(axis=1), "log"),
            "accuracy": self._accuracy(rows),
            "calibration_slope": _mean_of(_slope, sides),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        sides = list(self._as_binary(rows))
        commonest = np.argsort([-rows.weight @ side.y[:, 0] for _, side in sides], kind="stable")
        shown = (sides[k] for k in sorted(commonest[:_MOST_CURVES]))
        return [_curve(side, "probability", title) for title, side in shown]

    def scores(self, rows: HeldOut) -> dict[str, float]:
        return {"accuracy": self._accuracy(rows).value}

    def cases(self, rows: HeldOut) -> list[Bools]:
        is_commonest = _codes(rows) == np.bincount(_codes(rows), rows.weight).argmax()
        return [is_commonest, ~is_commonest]

    def _log_probabilities(self, rows: HeldOut) -> Floats:
        return self.stored.log_probabilities(rows.eta, rows.baselines, rows.baseline)

    def _accuracy(self, rows: HeldOut) -> Estimate:
        return rows.average(1.0 * (self.predictions(rows).argmax(axis=1) == _codes(rows)), "logit")

    def _as_binary(self, rows: HeldOut) -> Iterator[tuple[str, HeldOut]]:
        """Yield each dichotomy as a binary outcome with its log odds."""
        both = self._log_probabilities(rows), self._log_probabilities(replace(rows, eta=rows.offset))
        for title, inside in self.dichotomies(rows).items():
            eta, offset = (_log_sum(logs[:, inside]) - _log_sum(logs[:, ~inside]) for logs in both)
            yield title, replace(rows, y=inside[_codes(rows), None].astype(float), eta=eta, offset=offset)


def _codes(rows: HeldOut) -> Ints:
    return rows.y[:, 0].astype(np.intp)


def _log_sum(logs: Floats) -> Floats:
    return np.asarray(special.logsumexp(logs, axis=1, keepdims=True))


def _mean_of(measure: Callable[[HeldOut], Estimate], sides: list[HeldOut]) -> Estimate:
    """Average a measure over the dichotomies for which it is defined."""
    if not (defined := [one for one in map(measure, sides) if not np.isnan(one.value)]):
        return sides[0].undefined
    values, influences, links = zip(*defined, strict=True)
    return Estimate(float(np.mean(values)), np.mean(influences, axis=0), links[0])


def _auc(rows: HeldOut) -> Estimate:
    """Return the AUC. A pair is a success and a failure of one stratum, and a tie counts half."""
    right, pairs = np.zeros((2, len(rows.y)))
    for own in partition(rows.stratum):
        rank, share = ranks(rows.eta[own, 0]), rows.y[own, 0]
        successes, failures = (np.bincount(rank, rows.weight[own] * side) for side in (share, 1 - share))
        below, above = np.cumsum(failures) - failures / 2, np.cumsum(successes[::-1])[::-1] - successes / 2
        right[own] = share * below[rank] + (1 - share) * above[rank]
        pairs[own] = share * failures.sum() + (1 - share) * successes.sum()
    return share_in_order(rows, right, pairs)


def _intercept(rows: HeldOut) -> Estimate:
    y, eta = rows.y[:, 0], rows.eta[:, 0]
    if not 0 < np.average(y, weights=rows.weight) < 1:
        return rows.undefined
    shift = logistic_intercept(y, eta, rows.weight)
    chance = special.expit(eta + shift)
    return Estimate(shift, (y - chance) / (rows.weight @ (chance * (1 - chance))))


def _slope(rows: HeldOut) -> Estimate:
    return slope(rows, BinomialLikelihood, rows.task)


def _curve(rows: HeldOut, quantity: str, label: str = "") -> CalibrationCurve:
    return curve(quantity, rows, special.expit(rows.eta[:, 0]), "logit")._replace(label=label)
